"""A gateway that gets SIGTERM in the middle of its work."""

import asyncio
import json
from collections import Counter
from contextlib import AsyncExitStack, suppress

import aiohttp
import pytest
from playwright.async_api import expect

from tests.gateway.browser import sign_in, watched_page
from tests.gateway.model import Halting
from tests.gateway.site import at
from tests.rig.services import until

pytestmark = pytest.mark.kafka

HELLO = {"content": "Hello"}
USERS = [{"role": "user", **HELLO}]


async def complaints_of(replica):
    """What it logged above the level of a warning, once it has exited with 0."""
    await until(lambda: not replica.process.is_running)
    log = replica.process.log.read_text()
    assert replica.process.exit_code == 0
    assert "Traceback" not in log, log
    lines = map(json.loads, log.splitlines())
    return [line["event"] for line in lines if line["level"] not in ("info", "warning")]


async def read_until_it_is_gone(caller, path, statuses):
    with suppress(aiohttp.ClientConnectionError):
        while True:
            async with caller.session.get(caller.address(path)) as response:
                await response.read()
                statuses[response.status] += 1


async def test_an_open_console_reads_and_a_turn_under_way_see_no_failure(browser, site, name):
    site.model.says(reply := Halting("We open", " at ten."))
    paths = ["/v1/conversations", "/v1/approvals", at(name, "transcript"), at(name, "history")]
    statuses = Counter()
    async with (
        site.another_gateway(2) as replica,
        site.caller("client.web", replica) as web,
        watched_page(browser, site, origin=replica.url) as page,
        asyncio.TaskGroup() as tasks,
    ):
        page.context.on("response", lambda response: statuses.update([response.status]))
        turn = tasks.create_task(web.post(at(name, "messages"), HELLO))
        await reply.began.wait()
        await sign_in(page, site, "operator.ada", f"{replica.url}/#/conversations/web/{name}")
        await expect(page.locator(".bubble.user")).to_have_text("Hello")
        for path in paths:
            tasks.create_task(read_until_it_is_gone(web, path, statuses))
        async with web.stream(at(name, "events")) as events:
            await events.until("turn.started")
            replica.process.terminate()
            await events.until("error")
        # This client has yet to connect, so it was not there to be told.
        async with (
            site.caller("client.kiosk", replica) as kiosk,
            kiosk.stream(at(name, "events"), wait="true") as late,
        ):
            await late.until("error")
        is_ready = await asyncio.to_thread(replica.is_ready)
        reply.go_on.set()
        assert await complaints_of(replica) == []
        await expect(page.locator("#connection")).to_contain_text("Not up to date since")
        await expect(page.locator(".bubble.user")).to_have_text("Hello")
    assert (is_ready, turn.result()[1]["content"]) == (False, "We open at ten.")
    assert {200} <= statuses.keys() <= {200, 503}


@pytest.mark.slow
async def test_each_request_that_outlasts_the_drain_is_told_how_to_go_on(site, web, name):
    async def endless_body():
        yield b"{"
        await asyncio.Future()

    async def refusal(path, **body):
        async with other.session.post(other.address(path), **body) as response:
            error = (await response.json())["error"]
            return response.status, error["code"], response.headers.get("x-should-retry")

    async def last_frame(path, body):
        async with other.session.post(other.address(path), json=body) as response:
            return (await response.text()).strip().rpartition("data: ")[2]

    completion, response = {"model": "poet", "messages": USERS}, {"model": "poet", "input": "Hi"}
    run = {"threadId": f"{name}-ui", "runId": "r", "messages": [{"id": "m", **USERS[0]}]}
    streams = {
        at(f"{name}-streamed", "messages"): HELLO | {"stream": True},
        "/v1/chat/completions": completion | {"stream": True},
        "/v1/responses": response | {"stream": True},
        "/v1/agents/poet/ag-ui": run,
    }
    replies = [Halting("We open", " at ten.") for _ in range(len(streams) + 3)]
    site.model.says(*replies)
    async with site.another_gateway(3) as replica, site.caller("client.web", replica) as other:
        message = asyncio.create_task(other.post(at(name, "messages"), HELLO))
        await replies[0].began.wait()
        answers = asyncio.gather(
            other.post(at(name, "append"), {"messages": USERS}),
            refusal(at(name, "messages"), data=endless_body()),
            refusal("/v1/chat/completions", json=completion),
            refusal("/v1/responses", json=response),
            *(last_frame(path, body) for path, body in streams.items()),
        )
        for reply in replies:
            await reply.began.wait()
        replica.process.terminate()
        (appended, _), upload, *rest = await answers
        assert await complaints_of(replica) == []
    status, accepted = await message
    assert (status, appended, upload) == (202, 202, (503, "unavailable", None))
    assert rest[:2] == [(503, "unavailable", "true")] * 2
    assert all("This gateway is stopping" in frame for frame in rest[2:]), rest
    # No one can come back to the completions, or to the response whose id was never sent.
    await until(lambda: sum(reply.hung_up.is_set() for reply in replies) == 3)
    for reply in replies:
        reply.go_on.set()
    again = HELLO | {"request_id": accepted["request_id"]}
    assert (await web.post(at(name, "messages"), again))[1]["content"] == "We open at ten."


@pytest.mark.slow
async def test_a_reader_that_has_stalled_causes_no_traceback(site, web, name):
    for _ in range(12):
        await web.post(at(name, "append"), {"messages": [{"role": "user", "content": "x" * 10**6}]})
    async with site.another_gateway(4) as replica, AsyncExitStack() as stack:
        other = await stack.enter_async_context(site.caller("client.web", replica))
        stream = await stack.enter_async_context(other.stream(at(name, "events")))
        await stream.until("conversation.appended")
        replica.process.terminate()
        complaints = await complaints_of(replica)
    await web.post(at(name, "erase"))
    assert "ASGI callable returned without completing response." in complaints
