from itertools import product

import pytest

from tests.conversation.driver import brief, call, ids
from tests.conversation.team import Team
from turnwire_generator.conversation import hooks
from turnwire_generator.conversation.inputs import ApplyFailed
from turnwire_generator.values import replace
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.requests import Append, Cancel, Erase, Settle

READ, NOTIFY = call("hours", branch="west"), call("notify", to="ann")
WORDS = ["deferral", "ok", "error", "timeout", "outcome_unknown"]
BROKEN = Error.of(ErrorCode.INTERNAL, "It broke.")
PAST = [
    {"role": "user", "content": "SECRET"},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "hours"}}]},
    {"role": "tool", "content": "SECRET too"},
]


def hooked(**kinds):
    return Team(a={"hooks": kinds, "tools": ["lib.*"]})


def seen(hook_call):
    return [(each["source"], each["text"]) for each in hook_call.arguments["texts"]]


def test_a_message_passes_its_hooks_in_order_before_its_turn_starts():
    team = hooked(message=["other.mask", "other.check"])
    assert team.say("My SECRET") == []
    assert team.verdict() == []
    assert (team.open_hooks[0].tool, seen(team.open_hooks[0])) == ("check", [("message", "My ***")])
    assert team.verdict()[0].content == team.prompt().messages[0].content == "My ***"
    assert not team.leaks()


def test_a_hook_gets_only_the_context_that_its_executor_is_granted():
    team = hooked(message=["lib.mask"])
    team.say(context={"member": 7, "card": 1})
    assert team.open_hooks[0].context == {"member": 7}


def test_a_refused_message_fails_as_blocked_and_the_next_one_goes_on():
    team = hooked(message=["other.mask"])
    team.say("SECRET"), team.say("fine")
    (failed,) = team.verdict(refusal="No cards.")
    assert (failed.error.code, failed.error.retryable) == ("blocked", False)
    assert "No cards." in failed.error.message
    assert team.verdict()[0].content == "fine"
    assert not team.leaks()


@pytest.mark.parametrize(
    "fault",
    [
        lambda team, hook: team.wait(8),
        lambda team, hook: team.result(hook, "ValueError: SECRET", "error", "other"),
        lambda team, hook: team.result(hook, "SECRET", executor="other"),
        lambda team, hook: team.result(hook, '{"texts": []}', executor="other"),
    ],
)
def test_a_text_does_not_pass_a_hook_that_cannot_answer(fault):
    team = hooked(message=["other.mask"])
    team.say("SECRET")
    assert brief(fault(team, team.open_hooks[0].call_id)) == ["turn.failed tools_unavailable"]
    assert team.state.is_idle and not team.leaks()


def test_a_hook_that_its_executor_lacks_is_named():
    team = hooked(message=["other.msak"])
    team.say()
    assert "other.msak is not among" in team.wait(40)[0].error.message


def test_only_its_own_executor_can_answer_for_a_hook():
    team = hooked(message=["other.mask"])
    team.say("SECRET")
    assert team.result(team.open_hooks[0].call_id, '{"texts": [null]}', executor="lib") == []


def test_history_and_appends_pass_the_message_hooks_and_their_results_the_result_hooks_too():
    team = hooked(message=["other.mask"], result=["other.check"])
    team.say("hi", history=PAST)
    assert [source for source, _ in seen(team.open_hooks[0])] == ["history", "result", "message"]
    team.verdict()
    assert seen(team.open_hooks[0]) == [("result", "*** too")]
    team.verdict(), team.reply()
    team.send(Append(conversation_id="c", messages=PAST))
    assert team.pass_hooks()[0].messages[0].content == "***"
    team.send(Append(conversation_id="c", messages=PAST))
    assert brief(team.verdict(refusal="No.")) == ["request.rejected blocked"]
    assert not team.leaks()


def test_a_request_with_no_text_for_a_hook_does_not_wait():
    team = hooked(result=["other.mask"])
    assert brief(team.say(history=PAST[:1])) == ["turn.started"]


def test_a_message_that_is_with_its_hook_is_what_a_cancel_means():
    team = hooked(message=["other.mask"])
    team.say("SECRET")
    hook = team.open_hooks[0]
    assert brief(team.send(Cancel(conversation_id="c"))) == ["turn.cancelled cancelled"]
    assert team.state.is_idle and team.verdict(hook) == []


def test_a_scheduled_message_shows_no_text_until_it_has_passed():
    team = hooked(message=["other.mask"])
    assert team.say("SECRET", not_before=team.in_seconds(5))[0].content == ""
    team.wait(5)
    assert team.verdict()[0].content == "***"


def test_a_message_that_a_handoff_could_bring_to_a_hook_shows_no_text():
    team = Team(billing={"hooks": {"message": "other.mask"}})

    def may_show(agent):
        return hooks.may_show(team.world.config, team.state, team.ticket(agent=agent))

    assert not (may_show("a") or may_show("new"))
    team.use()
    assert may_show("a")


def test_a_message_passes_the_hooks_of_an_agent_that_it_can_be_handed_to():
    team = Team(billing={"hooks": {"message": "other.mask", "reply": "other.check"}})
    team.say("SECRET"), team.verdict()
    assert brief(team.reply()) == ["step.finished", "turn.completed"]
    assert not team.leaks()


def test_hooks_go_along_with_a_handoff_for_good():
    team = hooked(reply=["other.mask"])
    team.make(call("transfer_to_billing"))
    for _ in range(2):
        assert team.reply("SECRET") == []
        team.verdict(), team.say()
    assert not team.leaks()


def test_a_late_results_hook_gets_its_turns_context():
    team = hooked(result=["lib.mask"])
    (call_id,) = team.make(NOTIFY, context={"member": 7, "card": 1})
    team.wait(13), team.reply(), team.result(call_id)
    assert team.open_hooks[0].context == team.state.unknown_outcomes[0].context == {"member": 7}


def test_a_hook_that_lacks_its_context_fails_for_good():
    team = hooked(message=["other.mask"])
    team.say()
    events = team.result(team.open_hooks[0].call_id, "", "invalid", "other")
    assert brief(events) == ["turn.failed misconfigured"]


def test_a_refused_result_keeps_its_status():
    team = hooked(result=["other.mask"])
    first, second = team.make(NOTIFY, READ)
    assert team.result(first, "SECRET") == team.result(second, "SECRET") == []
    assert team.result(first, "again") == []
    refused, passed = team.verdict(refusal="No.")[0], team.verdict()[0]
    assert (refused.status, "withheld" in refused.content, passed.content) == ("ok", True, "***")
    assert team.prompt() and not team.leaks()


def test_a_call_that_is_cancelled_while_its_result_is_with_a_hook_still_tells_that_it_ran():
    team = hooked(result=["other.mask"])
    team.result(team.make(NOTIFY)[0], "SECRET")
    events = team.send(Cancel(conversation_id="c"))
    assert brief(events) == ["tool.finished ok", "turn.cancelled cancelled"]
    assert team.state.is_idle and not team.leaks()


def test_the_truth_overtakes_an_unknown_outcome_that_is_with_a_hook():
    team = hooked(result=["other.mask"])
    (call_id,) = team.make(NOTIFY)
    team.result(call_id, "?", "outcome_unknown"), team.result(call_id, "SECRET")
    assert brief(team.pass_hooks()) == ["tool.finished ok"]


def last_status(team, made, words, *, hook_answers_after):
    """How the call is said to have ended, once its executors have said all this."""
    (call_id,), events = team.make(made), []
    for count, word in enumerate(words, 1):
        if word == "deferral":
            events += team.defer(call_id, note="later")
        else:
            events += team.result(call_id, "?", word)
        if count in (hook_answers_after, len(words)):
            events += team.pass_hooks()
    told = [event.status for event in events if event.type in ("tool.finished", "tool.late_result")]
    return told[-1] if told else "open"


@pytest.mark.parametrize("made", [READ, NOTIFY], ids=["read_only", "side_effect"])
@pytest.mark.parametrize("first", WORDS)
def test_a_slow_hook_does_not_change_how_a_call_ends(made, first):
    for *rest, after in product(WORDS, WORDS, [2, 3]):
        plain, slow = (
            last_status(team, made, [first, *rest], hook_answers_after=after)
            for team in (hooked(), hooked(result=["other.mask"]))
        )
        assert slow == plain, (rest, after)


def test_a_clients_result_and_a_rejections_reason_pass_the_result_hooks():
    team = hooked(result=["other.mask"])
    asked, renewal = team.make(call("locate"), call("renew"), client_tools=[{"name": "locate"}])
    team.respond(asked, "SECRET"), team.decide_on(renewal, "reject", reason="SECRET", by="ann")
    assert "has its result" in team.respond(asked)[0].error.message
    events = team.pass_hooks()
    assert (brief(events), events[1].decided_by) == (
        ["tool.finished ok", "tool.finished rejected"],
        "ann",
    )
    assert not team.leaks()


def test_notes_defaults_and_late_results_pass_the_result_hooks():
    team = hooked(result=["other.mask"])
    (call_id,) = team.make(NOTIFY)
    team.progress(call_id, "old"), team.progress(call_id, "SECRET")
    team.wait(6)
    team.defer(call_id, note="SECRET", default="SECRET"), team.defer(call_id, note="again")
    assert team.verdict()[-1].note == "***"
    assert brief(team.wait(6.5)) == ["hook.delayed"]  # Past the call's own timeout.
    assert team.verdict()[-1].note == "***"
    assert team.wait(3600)[0].content == "***"
    team.result(call_id, "SECRET"), team.result(call_id, "twice")
    assert [event.content for event in team.pass_hooks()] == ["***"]
    assert not team.leaks()


def test_a_note_whose_call_has_ended_meanwhile_is_dropped():
    team = hooked(result=["other.mask"])
    (call_id,) = team.make(READ)
    team.progress(call_id, "half"), team.defer(call_id, note="later")
    team.send(Cancel(conversation_id="c"))
    assert team.pass_hooks() == []


@pytest.mark.parametrize("made", [READ, NOTIFY], ids=["read_only", "side_effect"])
@pytest.mark.parametrize("ending", ["cancel", "deadline"])
def test_a_call_that_ends_while_a_hook_has_its_deferral_gets_its_late_result(made, ending):
    team = hooked(result=["other.mask"])
    (call_id,) = team.make(made, deadline_s=2)
    team.defer(call_id, note="later")
    team.send(Cancel(conversation_id="c")) if ending == "cancel" else team.wait(3)
    team.result(call_id)
    assert brief(team.pass_hooks()) == ["tool.late_result ok"]


def test_a_persons_note_on_an_unknown_outcome_passes_the_result_hooks():
    team = hooked(result=["other.mask"])
    (call_id,) = team.make(NOTIFY)
    team.wait(13), team.reply()
    settle = Settle(conversation_id="c", call_id=call_id, happened=True, note="SECRET")
    assert (team.send(settle), brief(team.send(settle))) == (
        [],
        ["request.rejected not_applicable"],
    )
    assert brief(team.feed(ApplyFailed(BROKEN))) == ["tool.late_result ok"]
    assert not team.leaks()


def test_a_verdict_that_cannot_be_stored_fails_its_own_text_alone():
    team = hooked(result=["other.mask"])
    for call_id in team.make(READ, NOTIFY):
        team.result(call_id)
    events = team.feed(ApplyFailed(BROKEN, team.open_hooks[1].call_id))
    assert [(event.tool, event.status) for event in events] == [("notify", "ok")]
    assert brief(team.feed(ApplyFailed(BROKEN)))[-1] == "turn.failed internal"


def test_a_reply_is_not_streamed_and_is_published_once_it_has_passed():
    team = hooked(reply=["other.mask"])
    team.say(stream=True)
    assert brief(team.answer(READ))[-1] == "tool.called"  # It has no text to pass.
    team.result(team.calls[0].call_id)
    assert team.reply("A SECRET") == team.restart() == []
    assert [event.content for event in team.verdict()] == ["A ***", "A ***"]
    assert all(sent.is_private for sent in team.sent) and not team.leaks()


def test_a_refused_reply_fails_as_blocked_is_paid_for_and_runs_no_call():
    team = hooked(reply=["other.mask"])
    team.say()
    team.answer(NOTIFY, content="SECRET")
    step, failed = team.verdict(refusal="No.")
    assert (step.content, step.usage.output_tokens, failed.error.code) == ("", 5, "blocked")
    assert not team.calls and not team.leaks()


def test_a_deadline_says_that_it_passed_at_a_hook():
    team = hooked(reply=["other.mask"])
    team.say(deadline_s=2), team.reply()
    assert "waited for a hook" in team.wait(3)[0].error.message
    assert team.state.is_idle


@pytest.mark.parametrize("change", ["agent", "model"])
def test_a_reply_is_asked_for_again_if_its_agent_or_model_went_while_it_was_with_a_hook(change):
    team, spare = hooked(reply=["other.mask"]), {"url": "http://127.0.0.1/v1", "name": "m"}
    agent = {"model": ["m", "spare"], "hooks": {"reply": "other.mask"}, "tools": []}
    team.configure(agent=agent, models={"m": spare, "spare": spare})
    team.say()
    team.reply(model="spare")
    team.configure(name="b" if change == "agent" else "a")
    assert team.verdict() == []
    assert (team.state.turn.waiting_for, team.wants_model) == ("model", change == "model")


def test_a_sub_agent_inherits_the_hooks_on_results_and_replies():
    team = hooked(result=["other.mask"], reply=["other.mask"])
    (child,) = team.delegate()
    team.result(team.call_in(child, READ)[0], "SECRET")
    team.pass_hooks(), team.reply("SECRET")
    assert brief(team.pass_hooks()) == ["step.finished", "tool.finished ok"]
    assert not team.leaks()


def test_a_sub_agents_task_passes_its_own_message_hooks():
    team = Team(research={"hooks": {"message": "other.mask"}})
    team.say()
    team.answer(*[call("research", task=f"SECRET {n}") for n in range(3)])
    (called,) = team.verdict()
    assert called.arguments["task"] == team.prompt().messages[0].content == "*** 0"
    assert brief(team.verdict(refusal="No.")) == ["tool.finished error"]
    events = team.send(Erase(conversation_id="c"))
    assert "did not run" in events[1].content and team.state.is_idle


def test_a_replica_that_lacks_the_agent_still_runs_its_hooks():
    team = hooked(result=["other.mask"])
    (call_id,) = team.make(READ)
    team.configure(name="b")
    assert team.result(call_id, "SECRET") == []
    assert team.verdict()[0].content == "***"


def test_a_background_calls_result_passes_once_and_its_turn_has_no_message_hook():
    kinds = {"message": "other.check", "result": "other.mask"}
    team = Team(a={"hooks": kinds, "tools": ["lib.*"], "background_after_s": 0})
    team.say(), team.pass_hooks()
    (call_id,) = ids(team.answer(NOTIFY))
    team.defer(call_id), team.reply(), team.result(call_id, "SECRET")
    assert brief(team.verdict()) == ["tool.finished ok", "turn.started"]
    assert team.prompt() and not team.leaks()


def test_a_late_result_is_dropped_if_its_call_was_forgotten_while_it_was_with_a_hook():
    team = hooked(result=["other.mask"])
    (call_id,) = team.make(NOTIFY)
    team.wait(13), team.reply(), team.result(call_id)
    team.state = replace(team.state, unknown_outcomes=())
    assert team.verdict() == []
