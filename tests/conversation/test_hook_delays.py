from datetime import UTC, datetime

import pytest

from tests.conversation.driver import brief, call
from tests.conversation.team import Team
from tests.conversation.test_hooks import PAST, READ, hooked
from turnwire_ops.talk.overview import LatestTurn, Overview
from turnwire_schemas.requests import Append, Cancel

MASK = ["other.mask"]


def with_a(holds):
    """A conversation in which such a text has just gone to its hook."""
    if holds == "task":
        team = Team(research={"hooks": {"message": MASK}})
        team.make(call("research", task="Find it."))
    elif holds == "message":
        (team := hooked(message=MASK)).say("SECRET")
    elif holds == "history":
        (team := hooked(message=MASK)).send(Append(conversation_id="c", messages=PAST))
    elif holds == "reply":
        (team := hooked(reply=MASK)).say(), team.reply("SECRET")
    else:
        team = hooked(result=MASK)
        answer = {"result": team.result, "note": team.progress}.get(holds)
        (made,) = team.make(READ)
        answer(made, "SECRET") if answer else team.defer(made, note="SECRET")
    return team


def inspected(team):
    now = datetime.fromtimestamp(team.now, UTC)
    overview = Overview(LatestTurn(now))
    for event in team.events:
        overview.apply(event, "")
    return [text for name, text in overview.facts(now) if name == "waiting for"]


@pytest.mark.parametrize(
    "holds", ["message", "history", "reply", "task", "result", "deferral", "note"]
)
def test_a_hook_that_takes_a_second_is_told_of_once_and_so_is_the_end_of_its_wait(holds):
    team = with_a(holds)
    assert team.wait(0.5) == []
    (delayed,) = team.wait(0.5)
    assert (delayed.type, delayed.hook, delayed.holds) == ("hook.delayed", "other.mask", holds)
    assert team.restart() + team.wait(1) == []
    held, *others = inspected(team)
    assert held.startswith(f"the hook other.mask to pass the {holds} of ")
    assert (held.endswith("for 0:00:02"), len(others)) == (True, holds == "note")
    ended = team.verdict()[0]
    assert (ended.type, ended.wait_id) == ("hook.ended", delayed.wait_id)
    assert "hook" not in str(inspected(team))
    assert not team.leaks()


@pytest.mark.parametrize(
    ("end", "ending"),
    [
        (lambda team: team.wait(8), "turn.failed tools_unavailable"),
        (lambda team: team.send(Cancel(conversation_id="c")), "turn.cancelled cancelled"),
    ],
)
def test_a_delay_ends_before_its_turn_does(end, ending):
    team = with_a("message")
    team.wait(1)
    assert brief(end(team)) == ["hook.ended", ending]


@pytest.mark.parametrize("holds", ["note", "deferral"])
def test_nothing_is_told_of_a_note_after_its_turn_has_ended(holds):
    team = with_a(holds)
    assert team.send(Cancel(conversation_id="c"))[-1].type == "turn.cancelled"
    assert team.wait(1) + team.wait(10) == []


def test_each_text_has_its_own_second_and_a_result_makes_a_deferral_void():
    team = hooked(result=MASK)
    (made,) = team.make(READ)
    team.defer(made, note="later"), team.wait(0.5), team.result(made)
    assert [event.holds for event in team.wait(0.5)] == ["deferral"]
    assert brief(team.verdict(team.open_hooks[0])) == ["hook.ended"]


def test_a_sub_agents_start_says_since_when_its_task_waited():
    team = with_a("task")
    team.wait(0.5)
    (called,) = team.verdict()
    assert called.hooks_since == team.in_seconds(-0.5)
