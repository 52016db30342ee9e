"""What the gateway shows of conversations whose events have expired, and with no generator."""

import asyncio

import pytest
from aiokafka.admin import RecordsToDelete

from tests.gateway.site import at
from tests.gateway.test_outages import calling, start_gateway
from tests.rig.script import follow_plan, plan
from tests.rig.services import Rig, Service, until
from tests.system.turns import run, upto
from turnwire.runtime.kafka import Cluster, Reader
from turnwire_ops.testing import ScriptedModel, call

pytestmark = pytest.mark.kafka

CONFIG = {
    "partitions": 2,
    "agents": {
        "helper": {
            "model": "m",
            "tools": ["kit.*"],
            "require_approval": [{"tool": "kit.refund", "approvers": "finance"}],
        }
    },
    "gateway": {
        "operators": {
            "ada": {"role": "approve", "groups": ["finance"]},
            "bob": {"role": "approve"},
            "vic": {"role": "view"},
        }
    },
}


@pytest.fixture(scope="module")
async def rig(kafka, tmp_path_factory):
    """It has four conversations, and none of their events."""
    async with ScriptedModel(follow_plan) as model:
        with Rig(kafka, tmp_path_factory.mktemp("stored"), model.url, **CONFIG) as rig:
            await rig.start()
            async with rig.client() as client:
                await client.ask("Hi", conversation_id="old/1", user="ann")
                await run(client, plan(call("charge_and_crash", label="x")), conversation_id="lost")
                for name in ("waits", "also waits"):
                    refund = plan(call("refund", label=name))
                    events = client.stream(refund, conversation_id=name, user="ann", tokens=False)
                    await upto(events, "approval.requested")
                    await events.aclose()
            await expire_events(rig)
            yield rig


async def expire_events(rig):
    async with Cluster.connect(rig.broker.superuser) as cluster:
        partitions = await cluster.partitions(rig.names.events("default"))
        async with Reader.open(rig.broker.superuser, partitions) as reader:
            await cluster.admin.delete_records(
                {partition: RecordsToDelete(end) for partition, end in reader.ends.items()}
            )


@pytest.fixture(scope="module")
async def web(rig):
    async with calling(rig, start_gateway(rig, 0)) as caller:
        await until(lambda: is_whole(caller))
        yield caller


async def is_whole(web):
    return not (await web.get("/v1/conversations"))[1]["partial"]


def as_operator(rig, name):
    return {"authorization": f"Bearer {rig.credentials[f'operator.{name}']['TURNWIRE_API_KEY']}"}


def ids(page):
    return [each["conversation_id"] for each in page["conversations"]]


async def command(rig, *arguments):
    process = Service(rig, "client.default", len(rig.services), arguments, {})
    await until(lambda: not process.is_running)
    return process.exit_code, process.log.read_text()


async def test_a_history_and_a_transcript_outlast_the_events(web):
    (_, history), (_, transcript) = [
        await web.get(at("old/1", r)) for r in ("history", "transcript")
    ]
    said = ["Hi", "You said: Hi"]
    assert [entry["content"] for entry in history["entries"]] == said
    assert ([each["content"] for each in transcript["messages"]], transcript["events"]) == (
        said,
        [],
    )
    assert (
        (await web.get(at("old", "history")))[0]
        == (await web.get(at("old", "transcript")))[0]
        == 404
    )
    assert (await web.get(at("old/1", "history"), thread="a/b"))[0] == 400


async def test_lists_outlast_the_events_and_are_paged(web):
    _, first = await web.get("/v1/conversations", user="ann", limit=2)
    _, second = await web.get("/v1/conversations", user="ann", cursor=first["next"])
    assert (ids(first), ids(second), second["next"]) == (["also waits", "waits"], ["old/1"], None)
    _, waiting = await web.get("/v1/conversations", state="waiting")
    assert ids(waiting) == ids(first)


async def test_the_commands_show_what_has_no_events(rig):
    assert "old/1" in (await command(rig, "conversations", "--user", "ann", "--prefix", "o"))[1]
    assert "You said: Hi" in (await command(rig, "history", "old/1"))[1]
    assert 'approval of refund({"label": "waits"})' in (await command(rig, "inspect", "waits"))[1]


async def test_a_call_with_no_events_is_decided_by_an_approver_of_its_group_alone(rig, web):
    _, inbox = await web.get("/v1/approvals")
    first, second = inbox["approvals"]
    assert (first["arguments"], first["approvers"]) == ({"label": "waits"}, ["finance"])
    body = {"call_id": first["call_id"], "decision": "approve", "groups": ["finance"]}
    statuses = [
        (await web.post(at("waits", "approvals"), body, headers=as_operator(rig, name)))[0]
        for name in ("bob", "ada", "ada")
    ]
    assert statuses == [403, 200, 409]
    code, text = await command(rig, "approve", second["call_id"], "--group", "finance")
    assert code == 0, text


async def test_an_operator_who_may_approve_settles_an_unknown_outcome(rig, web):
    _, history = await web.get(at("lost", "history"))
    body = {"call_id": history["head"]["unknown_outcomes"][0]["id"], "happened": True, "by": "x"}
    refused, _ = await web.post(at("lost", "settle"), body, headers=as_operator(rig, "vic"))
    _, settled = await web.post(at("lost", "settle"), body, headers=as_operator(rig, "bob"))
    assert (refused, settled["type"], settled["decided_by"]) == (403, "tool.late_result", "bob")


async def test_a_client_forks_and_an_operator_does_not(rig, web):
    body = {"source": "old/1"}
    refused, _ = await web.post(at("copy", "fork"), body, headers=as_operator(rig, "ada"))
    _, forked = await web.post(at("copy", "fork"), body)
    taken, _ = await web.post(at("copy", "fork"), body)
    assert (refused, forked["type"], taken) == (403, "conversation.forked", 409)
    assert (await web.post(at("other", "fork"), {"source": "old/1", "through": "2"}))[0] == 409


async def test_with_no_generator_lists_come_from_the_index_and_say_so(rig, web):
    await web.post(at("copy", "fork"), {"source": "old/1"})
    rig.services[0].kill()
    (_, listed), (_, inbox) = await asyncio.gather(
        web.get("/v1/conversations", user="ann", prefix="c"), web.get("/v1/approvals")
    )
    assert (ids(listed), listed["partial"], inbox["partial"]) == (["copy"], True, True)
