"""A published MCP server over stdio, and one of our own over streamable HTTP."""

import json
import sys

import pytest

from tests.deploy.programs import from_pypi
from tests.rig.script import plan
from tests.rig.services import until
from tests.system.turns import of_type, run, statuses, upto
from turnwire_ops.local.ports import free_port, is_listening
from turnwire_ops.local.process import Process
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka

CONVERT = call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")

HTTP_SERVER = """
import os, sys
from mcp import MCPError, types
from mcp.server import MCPServer

server = MCPServer("desk")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

@server.tool()
def pay(how: str) -> str:
    raise TimeoutError if how == "exception" else MCPError(types.INVALID_PARAMS, "Too late.")

@server.tool(name="has a space")
def odd() -> str:
    return ""

@server.tool()
def die() -> str:
    os._exit(1)

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
"""


async def serving(make_rig, tools=("kit.*",), **server):
    rig = make_rig(agents={"helper": {"model": "m", "tools": list(tools)}})
    executor = await rig.executor(serves=("--mcp", json.dumps(server))).ready()
    await rig.generator().ready()
    return rig, executor


async def approved(client, made):
    events = client.stream(plan(made), tokens=False)
    asked = await upto(events, "approval.requested")
    await client.approve(asked.conversation_id, asked.call_id)
    return of_type([event async for event in events], "tool.finished")[0]


@pytest.fixture(scope="module")
def time_server():
    return [str(from_pypi("mcp-time", "mcp-server-time==2026.10.19") / "mcp-server-time")]


async def test_a_servers_read_only_hint_is_not_believed_by_default(make_rig, time_server):
    rig, _ = await serving(make_rig, command=time_server)
    async with rig.client() as client:
        assert "T21:00:00+09:00" in (await approved(client, CONVERT)).content


async def test_a_trusted_server_is_still_under_the_allow_list_and_validation(make_rig, time_server):
    rig, executor = await serving(
        make_rig, ["kit.convert_*"], command=time_server, trust_hints=True
    )
    refused = [call("get_current_time", timezone="UTC"), call("convert_time", time=12)]
    mistaken = call("convert_time", **CONVERT.arguments | {"time": "noon"})
    async with rig.client() as client:
        events = await run(client, plan(refused, CONVERT, mistaken))
    assert statuses(events) == ["invalid", "invalid", "ok", "error"]
    executor.terminate()
    assert (await executor.exit_message())[0] == 0


async def test_a_server_that_fails_or_dies_in_a_call_leaves_its_outcome_unknown(make_rig, tmp_path):
    port = free_port()
    server = Process(
        [sys.executable, "-c", HTTP_SERVER, str(port)], env={}, log=tmp_path / "mcp.log"
    )
    server.start()
    try:
        await until(lambda: is_listening(port))
        rig, executor = await serving(make_rig, url=f"http://127.0.0.1:{port}/mcp")
        async with rig.client() as client:
            assert (await approved(client, call("add", a=2, b=3))).content == "5"
            for how in ("exception", "protocol error"):
                assert (await approved(client, call("pay", how=how))).status == "outcome_unknown"
            events = client.stream(plan(call("die")), tokens=False)
            asked = await upto(events, "approval.requested")
            await client.approve(asked.conversation_id, asked.call_id)
            assert (await executor.exit_message())[0] == 1
            rig.executor(1, TURNWIRE_INSTANCE="executor.kit-0")
            assert statuses([event async for event in events]) == ["outcome_unknown"]
    finally:
        server.kill()
