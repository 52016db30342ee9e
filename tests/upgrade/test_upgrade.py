"""Each test takes up one thing that `backend.leave_work` left with the release."""

import json
from collections import Counter

import pytest

from tests.rig.services import ROOT
from tests.system.turns import is_terminal, of_type, run, statuses, stored, upto
from turnwire import SetupError, TurnError

pytestmark = pytest.mark.kafka


async def events_of(client, conversation, *, turns=1):
    """All of a conversation's events, once so many of its turns have ended."""
    await stored(client, lambda e: e.conversation_id == conversation and is_terminal(e), turns)
    events = await stored(client, lambda event: event.conversation_id == conversation)
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert set(Counter(e.request_id for e in events if is_terminal(e)).values()) == {1}
    return events


def replies(events):
    return [event.content for event in of_type(events, "turn.completed")]


async def recital(client, conversation):
    """The text of every message that the model is sent."""
    return json.loads((await client.ask("recite", conversation_id=conversation)).content)


def in_terms_of(old, new):
    """`new` without the fields that `old` lacks, since a release may add some."""
    if isinstance(old, dict):
        return {key: in_terms_of(old[key], new[key]) for key in old.keys() & new.keys()}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(in_terms_of, old, new))
    return new


def test_the_gateway_has_the_same_transcripts_and_waiting_calls(upgrade):
    assert in_terms_of(upgrade.before, upgrade.after) == upgrade.before
    assert [call["tool"] for call in upgrade.after["approvals"]["approvals"]] == ["refund"]
    assert "confidence" not in json.dumps(upgrade.after)


async def test_what_the_release_stored_is_read_once_the_namespace_is_provisioned(upgrade, request):
    client, (asked,) = upgrade.client, upgrade.before["approvals"]["approvals"]
    if request.node.callspec.params["upgrade"] == "with its caches":
        with pytest.raises(SetupError, match="turnwire provision"):
            await client.history("history")
        return
    entries = (await client.history("history")).entries
    assert [entry.content for entry in entries[:2]] == [
        "My name is Ada.",
        "You said: My name is Ada.",
    ]
    assert [each.content for each in (await client.history("waiting")).head.queued] == ["And then?"]
    (waiting,) = (await client.approvals()).approvals
    assert (waiting.call_id, waiting.arguments) == (asked["call_id"], asked["arguments"])
    states = {c.conversation_id: c.state for c in (await client.conversations()).conversations}
    assert (states["history"], states["waiting"], "erased" in states) == (
        "failed",
        "waiting",
        False,
    )


async def test_the_model_is_sent_the_whole_history(upgrade):
    said = ["My name is Ada.", "You said: My name is Ada."]
    said += ["call pay history", "", "done history", "done history", "A note.", "Noted.", "fail"]
    assert (await recital(upgrade.client, "history"))[: len(said)] == said
    await events_of(upgrade.client, "history", turns=4)


async def test_a_seen_request_id_gets_its_first_outcome_and_does_nothing(upgrade):
    client, chat = upgrade.client, {"conversation_id": "history"}
    events = await run(client, "call pay history", **chat, request_id="history-2")
    assert (events[0].type, replies(events)) == ("request.repeated", ["done history"])
    with pytest.raises(TurnError, match="model_error"):
        await client.ask("Other words", **chat, request_id="history-4")
    again = await client.append(
        **chat, messages=[{"role": "user", "content": "x"}], request_id="history-3"
    )
    assert (again.type, upgrade.rig.effects().count("history")) == ("request.repeated", 1)


async def test_a_waiting_call_runs_once_approved_and_then_the_queued_message(upgrade):
    rig, client = upgrade.rig, upgrade.client
    (asked,) = upgrade.before["approvals"]["approvals"]
    assert "waiting" not in rig.effects()
    await client.approve("waiting", asked["call_id"])
    events = await events_of(client, "waiting", turns=2)
    assert replies(events) == ["done waiting", "You said: And then?"]
    assert rig.effects().count("waiting") == 1
    inbox = await rig.read(upgrade.gateway, "approvals")
    assert asked["call_id"] not in json.dumps(inbox)


async def test_a_repeat_of_an_unknown_outcome_still_needs_approval(upgrade):
    client = upgrade.client
    (first,) = of_type(await events_of(client, "unknown"), "tool.finished")
    events = client.stream("call pay_quickly unknown", conversation_id="unknown", tokens=False)
    asked = await upto(events, "approval.requested")
    await events.aclose()
    await client.cancel("unknown")
    assert (first.status, asked.earlier_call_id) == ("outcome_unknown", first.call_id)
    assert upgrade.rig.effects().count("unknown") == 1


async def test_an_unknown_outcome_still_gets_its_late_result(upgrade):
    (upgrade.rig.folder / "hold-late").unlink()
    (late,) = await stored(upgrade.client, lambda event: event.type == "tool.late_result")
    assert (late.request_id, late.status, late.content) == ("late-1", "ok", "done late")


async def test_a_call_that_runs_through_the_upgrade_keeps_its_result(upgrade):
    (upgrade.rig.folder / "hold-running").unlink()
    events = await events_of(upgrade.client, "running")
    assert (replies(events), upgrade.rig.effects().count("running")) == (["done running"], 1)


async def test_the_new_executor_does_not_repeat_a_call_that_the_released_one_claimed(upgrade):
    client, effects = upgrade.client, upgrade.rig.effects
    assert statuses(await events_of(client, "claimed")) == ["outcome_unknown"]
    assert (await client.ask("call pay new", agent="moved")).content == "done new"
    assert (effects().count("claimed"), effects().count("new")) == (1, 1)
    source = await client.ask("call source x", agent="moved")
    assert source.content == str(ROOT / "turnwire" / "__init__.py")


async def test_a_turn_that_waited_for_the_model_is_answered(upgrade):
    assert replies(await events_of(upgrade.client, "thinking")) == ["You said: think"]


async def test_a_message_sent_between_the_two_generators_is_answered(upgrade):
    assert replies(await events_of(upgrade.client, "unread")) == ["You said: Anyone there?"]


async def test_an_erased_conversation_stays_erased_and_keeps_its_count_and_ids(upgrade):
    with pytest.raises(TurnError, match="used before"):
        await upgrade.client.ask("Again", conversation_id="erased", request_id="erased-1")
    assert await recital(upgrade.client, "erased") == []
    await events_of(upgrade.client, "erased", turns=2)


async def test_the_released_client_and_executor_work_with_the_new_generator(upgrade):
    rig = upgrade.rig
    report = await rig.released_backend("carry_on")
    release = rig.released["PYTHONPATH"].split(":")[0]
    events = await events_of(upgrade.client, "released-client")
    assert report == {
        "client": f"{release}/turnwire/__init__.py",
        "executor": f"{release}/turnwire/__init__.py",
        "tokens": "You said: Hello there",
        "approved": {"label": "ed"},
        "rejected": "rejected",
        "cancelled": "cancelled",
        "failed": "model_error",
        "repeated": "You said: Hello there",
        "appended": "conversation.appended",
        "erased": "conversation.erased",
        # The release passes over a type of event that it does not know.
        "events": [event.seq for event in events if event.type != "message.queued"],
    }
    assert [label for label in rig.effects() if label in ("ed", "never", "withdrawn")] == ["ed"]
