"""A scripted model, or a collector that counts spans and drops them, as a process of its own."""

import asyncio
import json
import sys
import time

import msgspec
import uvloop
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import real
from tests.rig.script import follow_plan
from turnwire_ops.testing import ScriptedModel


async def model(port: int) -> None:
    async with ScriptedModel(follow_plan, port=port):
        await asyncio.Event().wait()


class _Said(msgspec.Struct):
    role: str


class _Asked(msgspec.Struct):
    messages: list[_Said]


def _chunk(delta: object, finish_reason: str | None = None, **others: object) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    head = {"id": "scripted", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    return f"data: {json.dumps(head | {'choices': [choice]} | others)}\n\n".encode()


async def paced(port: int) -> None:
    """The real turn's model. Each stream keeps its own time, so few tokens arrive together."""
    before, after = _chunk({"content": "@"}).split(b"@")

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        body, started = await request.content.read(), time.monotonic()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        is_reply = msgspec.json.decode(body, type=_Asked).messages[-1].role == "tool"
        calls = {} if is_reply else {"tool_calls": real.calls(time.monotonic_ns())}
        await response.write(_chunk({"role": "assistant", **calls}))
        for number in range(1, real.TOKENS + 1) if is_reply else ():
            await asyncio.sleep(started + number / real.TOKENS_PER_S - time.monotonic())
            await response.write(before + real.token().encode() + after)
        read, written = len(body) // 4, real.TOKENS if is_reply else 40
        usage = {"prompt_tokens": read, "completion_tokens": written}
        last = _chunk({}, "stop" if is_reply else "tool_calls", usage=usage)
        await response.write_eof(last + b"data: [DONE]\n\n")
        return response

    await _serve(web.Server(answer, access_log=None), port)


async def collector(port: int) -> None:
    """Any request is answered with the number of spans so far."""
    spans = 0

    async def receive(request: web.BaseRequest) -> web.Response:
        nonlocal spans
        export = ExportTraceServiceRequest.FromString(await request.content.read())
        spans += sum(len(s.spans) for each in export.resource_spans for s in each.scope_spans)
        return web.Response(headers={"spans": str(spans)})

    await _serve(web.Server(receive), port)


async def _serve(server: web.Server, port: int) -> None:
    await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, backlog=4096)
    await asyncio.Event().wait()


if __name__ == "__main__":
    servers = {"model": model, "paced": paced, "collector": collector}
    uvloop.run(servers[sys.argv[1]](int(sys.argv[2])))
