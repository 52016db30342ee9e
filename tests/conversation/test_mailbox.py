import pytest

from tests.conversation.driver import Driver, brief, call
from turnwire_generator.conversation import Conversation
from turnwire_generator.conversation.inputs import ApplyFailed, RequestArrived, Resumed, TtlExpired
from turnwire_generator.prompt import (
    AssistantMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.requests import Append, Cancel, Erase, Message

NOTE = Append(conversation_id="c", messages=[{"role": "assistant", "content": "note"}])


def test_messages_and_appends_wait_their_turn():
    driver = Driver()
    driver.say("one")
    assert brief(driver.send(NOTE) + driver.say("two")) == ["message.queued"]
    assert brief(driver.reply("eins"))[1:] == [
        "turn.completed",
        "conversation.appended",
        "turn.started",
    ]
    assert [m.content for m in driver.prompt().messages] == ["one", "eins", "note", "two"]


def test_a_busy_conversation_can_reject():
    driver = Driver()
    driver.say()
    assert brief(driver.say(when_busy="reject")) == ["turn.failed busy"]


def test_a_message_can_insist_that_nothing_has_happened_since_an_event():
    driver = Driver()
    driver.say()
    seq = driver.reply()[-1].seq
    assert brief(driver.say(after_seq=seq - 1)) == ["turn.failed busy"]
    assert brief(driver.say(after_seq=seq + 1)) == ["turn.started"]


def test_an_interrupt_cancels_running_and_queued_turns_but_keeps_appends():
    driver = Driver()
    driver.say()
    driver.say()
    driver.send(NOTE)
    assert brief(driver.say(when_busy="interrupt")) == [
        "turn.cancelled interrupted",
        "turn.cancelled interrupted",
        "message.queued",
        "conversation.appended",
        "turn.started",
    ]


def test_a_full_queue_refuses_more():
    driver = Driver(generator={"max_queued": 1})
    driver.say()
    driver.say()
    refused = driver.say() + driver.send(NOTE)
    assert brief(refused) == ["turn.failed overloaded", "request.rejected overloaded"]


def test_a_repeated_request_id_starts_no_turn_and_gets_the_first_outcome():
    driver = Driver()
    driver.say(request_id="first")
    driver.say(request_id="second")
    while_open = driver.say(request_id="first") + driver.say(request_id="second")
    completed = driver.reply()[1]
    (afterwards,) = driver.say(request_id="first")
    assert [(event.outcome, event.ended) for event in while_open] == [(None, False)] * 2
    assert (afterwards.outcome, afterwards.ended) == (completed, True)


def test_an_invalid_message_fails_once():
    driver = Driver()
    message = Message(conversation_id="c", content="x")
    arrival = RequestArrived(driver.ticket(), message).refused(Error.of(ErrorCode.TOO_LARGE, ""))
    events = driver.feed(arrival) + driver.feed(arrival)
    assert brief(events) == ["turn.failed too_large", "request.repeated"]


def test_a_queued_turn_can_be_cancelled_or_time_out_on_its_own():
    driver = Driver()
    driver.say()
    driver.say(request_id="unwanted")
    driver.say(request_id="hurried", deadline_s=5)
    events = driver.send(Cancel(conversation_id="c", request_id="unwanted")) + driver.wait(5)
    assert [event.request_id for event in events] == ["unwanted", "hurried"]
    assert brief(events) == ["turn.cancelled cancelled", "turn.failed deadline_exceeded"]
    assert driver.state.turn is not None


def test_a_message_that_arrives_after_its_deadline_never_starts():
    driver = Driver()
    arrival = RequestArrived(driver.ticket(deadline_s=5), Message(conversation_id="c", content="x"))
    driver.wait(6)
    assert brief(driver.feed(arrival)) == ["turn.failed deadline_exceeded"]


def test_a_request_that_cannot_apply_brings_no_conversation_about():
    driver = Driver()
    events = driver.send(Cancel(conversation_id="c")) + driver.decide_on("call_x")
    assert [(event.type, event.seq) for event in events] == [("request.rejected", None)] * 2
    assert driver.state == Conversation()


def test_a_conversation_starts_from_a_history_only_if_it_is_empty():
    made = {"id": "1", "function": {"name": "hours", "arguments": '{"branch": "west"}'}}
    history = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "West?"},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "1", "content": "ten"},
    ]
    driver = Driver()
    driver.say(history=history)
    assert driver.prompt().messages == [
        SystemMessage("Be kind."),
        UserMessage("West?"),
        AssistantMessage("", (ToolCall("hours", {"branch": "west"}, "1"),)),
        ToolMessage("ten", "1", "hours"),
        UserMessage("hi"),
    ]
    driver.reply()
    assert brief(driver.say(history=history)) == ["turn.failed invalid_request"]


def test_erasing_leaves_only_seq_and_request_ids():
    driver = Driver()
    driver.make(call("notify", to="ann"), request_id="r")
    driver.say()
    driver.send(NOTE)
    assert brief(driver.send(Erase(conversation_id="c"))) == [
        "tool.finished outcome_unknown",
        "turn.cancelled erased",
        "turn.cancelled erased",
        "request.rejected not_applicable",
        "conversation.erased",
    ]
    assert (driver.state, driver.history) == (Conversation(seq=9), {})
    assert driver.say(request_id="r")[0].outcome is None


def test_only_an_idle_conversation_outlives_its_time():
    driver = Driver()
    driver.say()
    assert driver.feed(TtlExpired(driver.ticket())) == []
    driver.reply()
    assert brief(driver.feed(TtlExpired(driver.ticket()))) == ["conversation.erased"]


def test_a_repeated_erase_spares_what_came_since():
    driver, erase = Driver(), Erase(conversation_id="c", request_id="e1")
    driver.send(erase)
    driver.say()
    assert brief(driver.send(erase)) == ["request.repeated"]
    assert brief(driver.reply())[-1] == "turn.completed"


def test_an_erase_with_the_id_of_a_message_still_erases():
    driver = Driver()
    driver.say(request_id="r")
    driver.reply()
    assert brief(driver.send(Erase(conversation_id="c", request_id="r"))) == ["conversation.erased"]


def test_a_time_to_live_holds_until_another_is_given():
    driver = Driver()
    driver.say(ttl_s=60)
    driver.say(when_busy="interrupt")
    assert driver.state.ttl_s == 60


@pytest.mark.parametrize(("is_rolling_out", "patience_s"), [(False, 15), (True, 600)])
def test_a_message_for_an_unknown_agent_waits_and_then_leaves_no_trace(is_rolling_out, patience_s):
    driver = Driver()
    driver.is_rolling_out = is_rolling_out
    assert brief(driver.say(agent="b") + driver.say("next")) == ["message.queued"] * 2
    assert driver.wait(patience_s - 1) == []
    assert brief(driver.wait(1)) == ["turn.failed unknown_agent", "turn.started"]
    assert driver.prompt().messages == [UserMessage("next")]


def test_a_message_that_waits_for_its_agent_starts_on_a_replica_that_has_it():
    driver = Driver()
    driver.say(agent="b")
    driver.configure(name="b")
    assert brief(driver.feed(Resumed())) == ["turn.started"]


def test_a_message_that_waits_for_its_agent_is_the_running_turn_to_a_cancel():
    driver = Driver()
    driver.say(agent="b")
    assert brief(driver.send(Cancel(conversation_id="c"))) == ["turn.cancelled cancelled"]
    assert driver.state.due_at is None


def test_an_agent_that_is_not_the_clients_is_refused_at_once():
    driver = Driver()
    driver.configure(clients={"default": {"agents": []}})
    assert brief(driver.say()) == ["turn.failed unknown_agent"]


def test_what_breaks_with_no_open_turn_fails_the_first_in_the_queue():
    driver = Driver()
    driver.say(agent="b")
    driver.send(NOTE)
    events = driver.feed(ApplyFailed(Error.of(ErrorCode.INTERNAL, "")))
    assert brief(events) == ["turn.failed internal", "conversation.appended"]


def test_a_queued_message_that_is_no_longer_valid_fails_alone():
    driver = Driver()
    driver.say()
    driver.say()
    driver.shelf[0] = driver.shelf[0].refused(Error.of(ErrorCode.INVALID_REQUEST, ""))
    assert brief(driver.reply())[1:] == ["turn.completed", "turn.failed invalid_request"]


def test_an_interrupt_takes_no_place_in_the_queue_that_it_has_just_emptied():
    driver = Driver()
    driver.is_rolling_out = True
    driver.say(agent="b")
    driver.say(agent="b", when_busy="interrupt")
    assert [queued.number for queued in driver.state.queue] == [1]


def test_a_mistyped_agent_interrupts_nothing():
    driver = Driver()
    driver.say()
    assert brief(driver.say(agent="b", when_busy="interrupt")) == ["turn.failed unknown_agent"]


def test_a_retry_just_after_the_deadline_starts_no_second_turn():
    driver = Driver()
    driver.say(request_id="r", deadline_s=5)
    driver.now += 6
    events = driver.say(request_id="r", deadline_s=5) + driver.wait(0)
    assert brief(events) == ["request.repeated", "turn.failed deadline_exceeded"]


def test_a_queued_append_that_cannot_be_stored_is_rejected():
    driver = Driver()
    driver.say()
    driver.send(Append(conversation_id="c", messages=[]))
    driver.shelf[0] = RequestArrived(driver.ticket(), None).refused(
        Error.of(ErrorCode.TOO_LARGE, "")
    )
    assert brief(driver.reply())[-1] == "request.rejected too_large"
