import asyncio
import json

import pytest

from tests.rig.script import plan
from tests.system.turns import of_type, report, run, statuses, stored, upto
from turnwire import TurnError
from turnwire_ops.testing import call
from turnwire_schemas.calls import ReplyTo, Result

pytestmark = pytest.mark.kafka

UPGRADE = """
from turnwire import tool

@tool
def refund(label: int): ...

@tool(read_only=True)
def novelty():
    return "new"
"""


async def test_two_approvals_at_once_run_the_tool_once(shared, client):
    events = client.stream(plan(call("refund", label="twice")), tokens=False)
    asked = await upto(events, "approval.requested")
    approvals = [client.approve(asked.conversation_id, asked.call_id, by=by) for by in "ab"]
    first, second = await asyncio.gather(*approvals, return_exceptions=True)
    assert (first.decided_by, second.error.code) == ("a", "not_applicable")
    assert statuses([event async for event in events]) == ["ok"]
    assert shared.effects().count("twice") == 1


async def test_a_client_cannot_touch_anothers_conversation_of_the_same_id(shared, client):
    events = client.stream(plan(call("refund", label="mine")), conversation_id="same", tokens=False)
    asked = await upto(events, "approval.requested")
    async with shared.client("other") as other:
        for attempt in (other.approve("same", asked.call_id), other.cancel("same")):
            with pytest.raises(TurnError, match="not_applicable"):
                await attempt
        assert report(await other.ask(plan(), conversation_id="same"))["turns"] == 1
        await other.erase("same")
        with pytest.raises(TurnError, match="unknown_agent"):
            await other.ask("hello", agent="stranded")
    assert "mine" not in shared.effects()
    await client.approve("same", asked.call_id)
    assert report([event async for event in events][-1])["results"] == ["refunded mine"]


async def test_an_executor_cannot_answer_anothers_call(shared, client):
    events = client.stream(plan(call("echo", text="true", seconds=1.5)), tokens=False)
    called = await upto(events, "tool.called")
    reply_to = ReplyTo(client="default", conversation_id=called.conversation_id, partition=0)
    forged = Result(call_id=called.call_id, reply_to=reply_to, status="ok", content="forged")
    async with shared.producer("executor.absent") as producer:
        for partition in range(4):
            await producer.send(
                shared.names.results("absent"), forged.encode(), partition=partition
            )
    assert report([event async for event in events][-1])["results"] == ["true"]


async def test_a_call_holds_nothing_of_the_conversation_but_its_arguments(shared, client):
    await client.ask(plan(call("echo"), tag="private words"), context={"private": "words"})
    assert not any(b"private" in r.value for r in await shared.records(shared.names.calls("kit")))


async def test_secrets_are_masked_in_results_errors_logs_and_spans(make_rig):
    secret, rig = 'pa"ss\\wörd-4711', make_rig()
    env = {
        "API_TOKEN": secret,
        "TURNWIRE_SECRETS": "API_TOKEN",
        "OTEL_TRACES_EXPORTER": "console",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
    }
    executor = rig.executor(**env)
    await rig.generator().ready()
    async with rig.client() as client:
        reply = await client.ask(
            plan([call("leak", how=how) for how in ("return", "tell", "raise")])
        )
    executor.stop()
    assert report(reply)["results"][:2] == ['{"token":"***"}', "Error: bad token ***"]
    log = executor.log.read_text()
    assert "exception.message" in log
    assert "4711" not in log


async def test_an_executor_is_upgraded_under_a_running_generator(make_rig):
    rig = make_rig()
    _, executor = await rig.start()
    (rig.folder / "upgrade.py").write_text(UPGRADE)
    async with rig.client() as client:
        events = client.stream(plan(call("refund", label="old")), tokens=False)
        asked = await upto(events, "approval.requested")
        executor.stop()
        await rig.executor(serves=("--module", "upgrade.py")).ready()
        assert report(await client.ask(plan(call("novelty"))))["results"] == ["new"]
        finished = await client.approve(asked.conversation_id, asked.call_id)
        await events.aclose()
    assert (finished.status, rig.effects()) == ("invalid", [])


async def test_an_executor_refuses_an_unapproved_call_that_it_would_need_approved(make_rig):
    rig = make_rig()
    generator, executor = await rig.start()
    executor.stop()
    (rig.folder / "stricter.py").write_text(
        UPGRADE.replace("refund", "charge").replace("int", "str")
    )
    async with rig.client() as client:
        events = client.stream(plan(call("charge", label="x")), tokens=False)
        await upto(events, "tool.called")
        rig.executor(serves=("--module", "stricter.py"))
        assert statuses([event async for event in events]) == ["rejected"]
    assert generator.is_running


async def test_adding_an_executor_and_a_client_loses_no_turn(make_rig):
    rig = make_rig()
    old, _ = await rig.start()
    async with rig.client() as client:
        content = plan(call("echo", seconds=1), delay_s=1)
        before = [asyncio.ensure_future(run(client, content)) for _ in range(40)]
        await asyncio.to_thread(
            rig.configure,
            executors={"kit": {}, "extra": {}},
            agents=rig.settings["agents"] | {"second": {"model": "m", "tools": ["extra.*"]}},
            clients={"default": {}, "late": {"agents": ["second"]}},
        )
        rig.executor(name="extra")
        async with rig.producer("client.late") as producer, rig.client("late") as late:
            for number in range(40):  # With no key, most must be forwarded, some to `old`.
                value = json.dumps({"conversation_id": f"c{number}", "content": content})
                await producer.send(rig.names.requests("late"), value.encode())
            await rig.generator(1).ready()
            await stored(late, lambda event: event.type == "turn.completed")
            await asyncio.to_thread(old.stop)
            endings = await stored(late, lambda e: e.type in ("turn.completed", "turn.failed"), 40)
        assert len(of_type(endings, "turn.completed")) == 40
        assert [events[-1].type for events in await asyncio.gather(*before)] == [
            "turn.completed"
        ] * 40


async def test_a_client_that_is_removed_with_an_open_turn_stops_no_one_else(make_rig):
    rig = make_rig(clients={"default": {}, "leaving": {}})
    generator, _ = await rig.start()
    async with rig.client("leaving") as leaving:
        events = leaving.stream(plan(delay_s=2), conversation_id="c", tokens=False)
        await upto(events, "turn.started")
        await events.aclose()
    generator.kill()
    await asyncio.to_thread(rig.configure, clients={"default": {}})
    generator.start()
    async with rig.client() as client:
        await client.ask(plan(delay_s=3), conversation_id="c")
    assert any(b"may not write" in r.value for r in await rig.records(rig.names.dead_letters))
