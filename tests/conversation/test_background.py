import pytest

from tests.conversation.driver import HOURS, NOTIFY, Driver, brief, call, spec
from tests.conversation.team import Team
from turnwire_generator.conversation.inputs import ApplyFailed, TtlExpired
from turnwire_generator.prompt import Correction, UserMessage
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.limits import MAX_BACKGROUND_CALLS, MAX_UNPROMPTED_TURNS
from turnwire_schemas.requests import Cancel, Erase

RENEW, EFFECT, READ = call("renew", loan="1"), call("notify", to="ann"), call("hours")
AT_ONCE = {"background_after_s": 0}


def pending(made=EFFECT, driver=None, **fields):
    """A call in the background, whose turn has ended."""
    driver = driver or Driver(agent=AT_ONCE, executor={"context": ["member"]})
    (call_id,) = driver.make(made, **fields)
    driver.defer(call_id, note="The bank has it.")
    driver.reply("It is on its way.")
    return driver, call_id


def test_by_default_a_call_holds_its_turn():
    driver = Driver()
    driver.make(RENEW)
    assert (driver.wait(3600), driver.wants_model) == ([], False)


def test_a_call_moves_once_it_has_waited_long_enough_and_the_model_is_told():
    driver = Driver(agent={"background_after_s": 30})
    driver.make(RENEW, READ)
    assert driver.wait(11) == []
    assert brief(driver.wait(19)) == ["tool.finished timeout", "tool.backgrounded"]
    assert "has not run yet" in driver.prompt().messages[-2].content


def test_the_user_chats_on_and_the_agent_speaks_up_with_the_original_context():
    driver, call_id = pending(RENEW, context={"member": "m1"}, request_id="first", deadline_s=5)
    driver.say("Anything else?", context={"member": "m2"}), driver.reply()
    driver.restart(), driver.wait(3600)
    assert brief(driver.decide_on(call_id)) == ["tool.called"]
    finished, started = driver.result(call_id, "Renewed.")
    assert (finished.request_id, started.call_id, started.content) == ("first", call_id, "")
    told = driver.prompt().messages[-1]
    assert (type(told), told.content.endswith('its result is "Renewed."')) == (Correction, True)
    driver.answer(READ)
    assert [record.context for record in driver.calls] == [{"member": "m1"}] * 2


def test_its_turn_queues_behind_the_open_one():
    driver, call_id = pending()
    driver.say()
    assert brief(driver.result(call_id)) == ["tool.finished ok"]
    assert driver.reply()[-1].call_id == call_id


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_repeat_needs_approval_until_the_model_has_been_told(has_ended):
    driver, call_id = pending()
    driver.say()
    if has_ended:
        driver.result(call_id)
    asked = driver.answer(EFFECT, call("notify", to="bob"))[1:3]
    assert (asked[0].reason, asked[0].earlier_call_id) == ("pending", call_id)
    assert asked[1].type == "tool.called"


def test_a_reworded_repeat_in_the_same_turn_needs_approval_only_if_it_has_side_effects():
    driver = Driver(agent=AT_ONCE)
    for call_id in driver.make(EFFECT, READ):
        driver.defer(call_id)
    events = driver.answer(call("notify", to="Ann"), call("hours", branch="west"))
    assert brief(events[1:3]) == ["approval.requested", "tool.called"]


@pytest.mark.parametrize("result", ["Settled.", "s" * 5000])
def test_if_its_turn_is_interrupted_before_it_starts_the_model_still_learns_the_result(result):
    driver, call_id = pending()
    driver.say()
    driver.result(call_id, result)
    driver.say("Well?", when_busy="interrupt")
    note, last = driver.prompt().messages[-2:]
    assert (result[:8] in note.content, len(note.content) <= 2001) == (True, True)
    assert last == UserMessage("Well?")


def test_if_its_turn_is_cancelled_an_answer_on_its_way_still_cannot_repeat_it():
    driver, call_id = pending()
    driver.say(), driver.result(call_id), driver.prompt()
    driver.send(Cancel(conversation_id="c", request_id=f"after-{call_id}"))
    assert [each.call_id for each in driver.state.turn.unheard] == [call_id]


def test_a_cancel_ends_it_only_by_its_id_and_the_model_is_told():
    driver, call_id = pending()
    (running,) = driver.make(READ)
    for other in (running, "unknown"):
        events = driver.send(Cancel(conversation_id="c", call_id=other))
        assert brief(events) == ["request.rejected not_applicable"]
    driver.send(Cancel(conversation_id="c"))
    finished, started = driver.send(Cancel(conversation_id="c", call_id=call_id, request_id="x"))
    assert (finished.status, finished.decision_id) == ("outcome_unknown", "x")
    assert started.call_id == call_id


def test_a_reminder_starts_a_turn_at_its_time():
    driver = Driver(agent=AT_ONCE)
    driver.defer(*driver.make(READ), default="Call Ann.")
    driver.reply()
    assert driver.wait(3599) == []
    assert brief(driver.wait(1)) == ["tool.finished ok", "turn.started"]


def test_its_conversation_is_not_idle_and_erasure_ends_it_with_no_turn():
    driver, call_id = pending()
    assert driver.feed(TtlExpired(driver.ticket())) == []
    events = driver.send(Erase(conversation_id="c"))
    assert brief(events) == ["tool.finished outcome_unknown", "conversation.erased"]
    assert (driver.state.is_idle, driver.result(call_id), driver.history) == (True, [], {})


def test_past_the_limit_a_call_stays_in_its_turn():
    driver = Driver(agent=AT_ONCE)
    driver.make(*[call("renew", loan=str(n)) for n in range(MAX_BACKGROUND_CALLS + 1)])
    assert (len(driver.state.threads), len(driver.state.turn.calls)) == (MAX_BACKGROUND_CALLS, 1)
    assert driver.state.due_at > driver.now


def test_an_approved_call_whose_tool_has_changed_ends_and_is_told():
    driver, call_id = pending(RENEW)
    driver.announce(HOURS, NOTIFY, spec("renew", {"loan": {"type": "integer"}}))
    assert brief(driver.decide_on(call_id)) == ["tool.finished invalid", "turn.started"]


def test_one_that_cannot_be_stored_is_ended():
    driver, _ = pending()
    events = driver.feed(ApplyFailed(Error.of(ErrorCode.INTERNAL, "")))
    assert (brief(events), driver.state.is_idle) == (["tool.finished outcome_unknown"], True)


def test_a_sub_agents_call_outlives_it_and_is_told_to_the_turns_agent():
    team = Team(a=AT_ONCE, research={"max_steps": 2})
    (child,) = team.delegate()
    waiting, timer = team.call_in(child, RENEW, READ)
    team.defer(timer)
    failed = team.answer(READ)[-1]
    assert failed.content.endswith('made:\n- renew {"loan":"1"}: pending')
    team.reply()
    finished, started = team.decide_on(waiting, "reject")
    assert (finished.parent_call_id, started.agent) == (child, "a")


def test_its_turn_keeps_its_agent_after_a_handoff_and_does_not_undo_that():
    team, call_id = pending(RENEW, Team(a=AT_ONCE))
    team.make(call("transfer_to_billing")), team.reply()
    assert team.decide_on(call_id, "reject")[-1].agent == "a"
    assert brief(team.answer(call("transfer_to_billing")))[1:] == ["tool.finished ok"]
    team.reply()
    assert team.say()[0].agent == "billing"


def test_turns_that_only_tell_of_results_fit_the_window_like_any_other():
    driver = Driver()
    model = {"url": "http://127.0.0.1/v1", "name": "m", "context_tokens": 2048}
    driver.configure(agent=AT_ONCE | {"summarize": False}, models={"m": model})
    driver.announce(HOURS)
    driver.say()
    for _ in range(30):
        call_id = driver.answer(READ)[-1].call_id
        driver.defer(call_id), driver.reply(), driver.result(call_id, "r" * 20_000)
    prompt = driver.prompt()
    assert sum(len(message.content) for message in prompt.messages) < 2048 * 3
    assert (prompt.messages[0].opens_turn, "Shortened" in prompt.messages[-1].content) == (
        True,
        True,
    )


def test_after_an_outage_a_cancel_that_was_sent_in_time_still_finds_the_call_in_its_turn():
    driver = Driver(agent={"background_after_s": 60})
    driver.make(RENEW)
    driver.now += 70
    assert driver.restart() == []
    assert brief(driver.send(Cancel(conversation_id="c")))[0] == "tool.finished cancelled"


def test_the_turn_that_tells_of_an_unknown_outcome_cannot_repeat_it_in_other_words():
    driver, call_id = pending()
    driver.wait(3600)
    assert driver.answer(call("notify", to="Ann"))[1].earlier_call_id == call_id


def test_turns_that_start_one_another_come_to_an_end():
    driver = Driver(agent=AT_ONCE)
    driver.say()
    while driver.wants_model:
        call_id = driver.answer(READ)[-1].call_id
        driver.defer(call_id), driver.reply(), driver.result(call_id, "Once more.")
    assert brief(driver.events).count("turn.started") == 1 + MAX_UNPROMPTED_TURNS
    assert "Once more." in driver.history[driver.state.length - 1].content


def test_a_result_that_grows_when_quoted_is_cut_so_that_its_turn_can_be_stored():
    driver = Driver()
    driver.configure(agent=AT_ONCE, kafka={"max_record_bytes": 100_000})
    driver.announce(NOTIFY)
    driver.result(pending(driver=driver)[1], "\0" * 12_000)
    assert len(driver.shelf[0].request.encode()) < 25_000


def test_a_result_that_cannot_be_stored_ends_only_its_own_call():
    driver, call_id = pending()
    driver.say()
    events = driver.feed(ApplyFailed(Error.of(ErrorCode.INTERNAL, ""), call_id))
    assert (brief(events), driver.wants_model) == (["tool.finished outcome_unknown"], True)
