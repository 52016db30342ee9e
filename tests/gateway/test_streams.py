"""A conversation's event stream, across replicas and for slow readers."""

import asyncio
import time
from contextlib import AsyncExitStack, closing
from dataclasses import replace

import psutil
import pytest

from tests.gateway.model import Halting
from tests.gateway.records import Topic
from tests.gateway.site import at
from turnwire_gateway.index import writing
from turnwire_gateway.index.database import connect
from turnwire_ops.testing import call
from turnwire_schemas.limits import MIB

pytestmark = pytest.mark.kafka


def note(text):
    return {"messages": [{"role": "user", "content": text}]}


def seqs(items):
    return [item["seq"] for item in items if "seq" in item]


async def test_a_stream_resumes_on_another_replica_when_its_own_stops(site, web, name):
    site.model.says(reply := Halting("We open", " at ten."))
    await web.post(at(name, "append"), note("Before this replica existed."))
    async with (
        site.another_gateway() as replica,
        site.caller("client.web", replica) as other,
        other.stream(at(name, "events")) as stream,
    ):
        await web.post(at(name, "messages"), {"content": "When?"}, wait_s=0)
        first = await stream.until("turn.started")
        replica.process.terminate()
        [farewell] = await stream.until("error")
    reply.go_on.set()
    async with web.stream(at(name, "events"), headers={"last-event-id": stream.last_id}) as stream:
        second = await stream.until("turn.completed")
    assert (seqs(first), seqs(second), farewell["error"]["retryable"]) == ([1, 2], [3, 4], True)


async def test_a_replica_that_was_killed_catches_up_with_an_erasure(site, web, name):
    await web.post(at(name, "append"), note("Forget me."))
    async with site.another_gateway() as replica:
        replica.process.kill()
    await web.post(at(name, "erase"))
    async with site.another_gateway() as replica, site.caller("client.web", replica) as other:
        _, transcript = await other.get(at(name, "transcript"))
        files = site.stack.folder.cache("gateway-1").iterdir()
        assert not any(b"Forget me." in file.read_bytes() for file in files)
    assert seqs(transcript["events"]) == [2]
    assert "Rebuilding" not in replica.process.log.read_text()


async def test_an_index_that_came_from_another_topic_is_rebuilt(site, web, name):
    await web.post(at(name, "append"), note("Real."))
    with closing(connect(site.stack.folder.cache("gateway-2") / "index.sqlite")) as db:
        foreign = Topic().event(f"{name}-foreign", "turn.started", at=time.time())
        writing.add(db, "web", [replace(foreign, topic=site.config.names.events("web"))], 0)
    async with site.another_gateway(2) as replica, site.caller("client.web", replica) as other:
        _, page = await other.get("/v1/conversations", prefix=name)
    assert [each["conversation_id"] for each in page["conversations"]] == [name]


async def test_tokens_come_as_they_are_written_and_add_up_to_the_reply(site, web, name):
    site.model.says(reply := Halting("We open", " at ten."))
    async with web.stream(at(name, "events"), wait="true", tokens="true") as stream:
        await stream.frame()
        await web.post(at(name, "messages"), {"content": "When?", "stream": True}, wait_s=0)
        items = await stream.until("token")
        reply.go_on.set()
        items += await stream.until("turn.completed")
    assert "".join(item.get("text", "") for item in items) == "We open at ten."
    assert seqs(items) == [1, 2, 3]


@pytest.mark.parametrize("seen", [0, 2, 4], ids=["new", "resumed", "up to date"])
async def test_a_reader_that_joins_in_mid_reply_gets_the_text_so_far_and_then_the_rest(
    site, web, name, seen
):
    site.model.says(call("lookup_hours", branch="west"), reply := Halting("We open", " at ten."))
    async with web.stream(at(name, "events"), wait="true", tokens="true") as first:
        await first.frame()
        await web.post(at(name, "messages"), {"content": "When?", "stream": True}, wait_s=0)
        items = await first.until("tool.finished")
        if not any("text" in item for item in items):
            await first.until("token")
    async with web.stream(at(name, "events"), tokens="true", after=seen) as late:
        items = await late.until("token")
        reply.go_on.set()
        items += await late.until("turn.completed")
    assert [item["text"] for item in items if "text" in item] == ["We open", " at ten."]
    assert seqs(items) == list(range(seen + 1, 7))


async def test_a_repeat_on_another_replica_gets_the_text_so_far_and_then_the_rest(site, web, name):
    site.model.says(call("lookup_hours", branch="west"), reply := Halting("We open", " at ten."))
    message = {"content": "When?", "stream": True, "request_id": "r"}
    async with web.stream(at(name, "messages"), message) as first:
        await first.until("token")
    async with (
        site.another_gateway() as replica,
        site.caller("client.web", replica) as other,
        other.stream(at(name, "messages"), message) as late,
    ):
        items = await late.until("token")
        reply.go_on.set()
        items += await late.until("turn.completed")
    assert [item["text"] for item in items if "text" in item] == ["We open", " at ten."]


async def test_readers_that_stall_hold_little_memory_and_then_miss_nothing(site, web, name):
    """Each reader is owed 40 MiB, so buffering for the eight of them would take 320."""
    gateway, count, text = psutil.Process(site.gateway.process.pid), 400, "x" * (MIB // 10)

    async def publish(conversation_id, times):
        for _ in range(times // 20):
            batch = [web.post(at(conversation_id, "append"), note(text)) for _ in range(20)]
            await asyncio.gather(*batch)
        await web.get(at(conversation_id, "transcript"), limit=1)

    await publish(f"{name}-to-fill-the-caches", 200)
    async with AsyncExitStack() as readers:
        streams = [
            await readers.enter_async_context(web.stream(at(name, "events"), wait="true"))
            for _ in range(8)
        ]
        before = gateway.memory_info().rss
        await publish(name, count)
        growth = gateway.memory_info().rss - before
        read = [(await streams[0].until("conversation.appended"))[0]["seq"] for _ in range(count)]
    assert growth < 24 * MIB
    assert read == list(range(1, count + 1))
    for conversation_id in (name, f"{name}-to-fill-the-caches"):
        await web.post(at(conversation_id, "erase"))


async def test_a_calls_events_say_what_it_waits_for_next(site, web, name):
    site.model.says(call("renew_loan", loan_id="L-1001"), "Done.")
    await web.post(at(name, "messages"), {"content": "Renew it."})
    async with web.stream(at(name, "events")) as events:
        live = await events.until("approval.requested")
        await web.post(
            at(name, "approvals"), {"call_id": live[-1]["call_id"], "decision": "approve"}
        )
        live += await events.until("turn.completed")
    _, transcript = await web.get(at(name, "transcript"))
    for each in (live, transcript["events"]):
        assert [e["waits_for"] for e in each if "waits_for" in e] == ["approval", "executor", None]
