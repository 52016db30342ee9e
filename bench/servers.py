"""The scripted model, or a collector that counts spans and drops them, as a process of its own."""

import asyncio
import sys

import uvloop
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.rig.script import follow_plan
from turnwire_ops.testing import ScriptedModel


async def model(port: int) -> None:
    async with ScriptedModel(follow_plan, port=port):
        await asyncio.Event().wait()


async def collector(port: int) -> None:
    """Any request is answered with the number of spans so far."""
    spans = 0

    async def receive(request: web.BaseRequest) -> web.Response:
        nonlocal spans
        export = ExportTraceServiceRequest.FromString(await request.content.read())
        spans += sum(len(s.spans) for each in export.resource_spans for s in each.scope_spans)
        return web.Response(headers={"spans": str(spans)})

    await asyncio.get_running_loop().create_server(web.Server(receive), "127.0.0.1", port)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run({"model": model, "collector": collector}[sys.argv[1]](int(sys.argv[2])))
