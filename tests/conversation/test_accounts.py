"""What the events say of a turn's waits, and of a turn or a call that came to nothing."""

from dataclasses import replace

from tests.conversation.driver import HOURS, Driver, brief, call
from tests.conversation.team import Team
from turnwire_generator.conversation.inputs import AttemptLost
from turnwire_generator.conversation.transition import RunningCall, moment
from turnwire_schemas.limits import MAX_EXCERPT_BYTES, MAX_UNFINISHED_BYTES, MIN_RECORD_BYTES
from turnwire_schemas.requests import Cancel, Erase

CANCEL = Cancel(conversation_id="c")


def hooked(**kinds):
    return Team(a={"hooks": kinds, "tools": ["lib.*"]})


def test_only_a_message_that_has_to_wait_is_announced_as_queued():
    driver = Driver()
    assert brief(driver.say("first")) == ["turn.started"]
    [queued] = driver.say("x" * 100_000)
    assert (queued.type, queued.content) == ("message.queued", "x" * MAX_EXCERPT_BYTES)


def test_a_refused_turn_has_its_message_agent_and_time():
    driver = Driver()
    driver.say("first")
    [failed] = driver.say("second", when_busy="reject")
    unstarted = failed.unstarted
    assert (unstarted.content, unstarted.agent) == ("second", "a")
    assert unstarted.received_at == moment(driver.now)


def test_a_queued_or_refused_text_with_a_hook_to_pass_is_not_shown():
    team = hooked(message=["other.mask"])
    team.say("SECRET")
    [queued], [failed] = team.say("SECRET"), team.say("SECRET", when_busy="reject")
    assert (queued.content, failed.unstarted.content) == ("", "")
    assert not team.leaks()


def streaming(text, **settings):
    driver, running = Driver(), RunningCall(990, text)
    driver.configure(**settings)
    driver.announce(HOURS)
    driver.world = replace(driver.world, running_call=lambda _address, _thread: running)
    driver.say()
    return driver


def test_an_erasure_publishes_nothing_of_the_reply_that_it_stops():
    cancelled, _ = streaming("Private").send(Erase(conversation_id="c"))
    assert cancelled.unfinished.content == ""


def test_a_stopped_reply_fits_the_smallest_record():
    driver = streaming("\0" * 100_000, kafka={"max_record_bytes": MIN_RECORD_BYTES})
    [cancelled] = driver.send(CANCEL)
    assert cancelled.unfinished.content
    assert len(cancelled.encode()) < MIN_RECORD_BYTES


def test_a_stopped_turn_keeps_what_was_streamed_but_its_history_does_not():
    driver = streaming("y" * 100_000)
    [cancelled] = driver.send(CANCEL)
    cut = cancelled.unfinished
    assert (cut.step, cut.model, cut.started_at) == (1, "m", moment(990))
    assert cut.content == "y" * MAX_UNFINISHED_BYTES
    assert "yy" not in driver.history[1].content


def test_a_reply_that_is_stopped_at_its_hook_is_not_shown():
    team = hooked(reply=["other.mask"])
    team.say()
    team.reply("SECRET")
    [cancelled] = team.send(CANCEL)
    assert (cancelled.unfinished.content, cancelled.hooks_since) == ("", moment(team.now))


def test_a_lost_model_call_is_told_of_only_during_its_step():
    driver = Driver()
    [started] = driver.say()
    lost = AttemptLost(started.request_id, 1, "m", 999, "It broke off.")
    [failed] = driver.feed(lost)
    assert (failed.type, failed.model, failed.cause) == ("attempt.failed", "m", "It broke off.")
    driver.reply()
    assert driver.feed(lost) == []


def test_an_event_says_since_when_its_text_waited_for_its_first_hook():
    team = hooked(message=["other.mask", "other.check"])
    team.say()
    began = moment(team.now)
    team.wait(1)
    team.verdict()
    assert team.verdict()[0].hooks_since == began
    assert team.reply()[0].hooks_since is None


def test_a_call_that_is_refused_shows_its_arguments_unless_they_are_long():
    driver = Driver()
    driver.say()
    driver.make(call("hours", branch="north"), call("hours", branch="n" * MAX_EXCERPT_BYTES))
    assert [each.arguments for each in driver.events[-2:]] == [{"branch": "north"}, None]


def test_a_conversation_is_its_users_as_soon_as_their_message_waits():
    team = hooked(message=["other.mask"])
    team.say(user="ann")
    assert (team.state.turn, team.state.user) == (None, "ann")
