"""Model servers on loopback that do what a test tells them to."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from turnwire_generator.models import Model
from turnwire_generator.prompt import Answer, Prompt, ToolOffer, UserMessage
from turnwire_schemas.base import JsonObject
from turnwire_schemas.config import ModelConfig

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

WIRE = Path(__file__).parents[1] / "cases" / "wire"
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
HOURS = ToolOffer("lookup_hours", "Hours.", {"properties": {"branch": {"type": "string"}}})
PROMPT = Prompt("Be brief.", (HOURS,), [UserMessage("Hours?")], "shop", "c1")


@dataclass
class Server:
    handlers: list[Handler]
    """One for each request in turn. The last serves all the rest."""
    url: str = ""
    requests: list[web.BaseRequest] = field(default_factory=list)
    bodies: list[JsonObject] = field(default_factory=list)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "POST":
            return web.Response(status=404)
        self.requests.append(request)
        self.bodies.append(await request.json())
        return await self.handlers[min(len(self.bodies), len(self.handlers)) - 1](request)


@dataclass
class Rig:
    """Starts servers and builds models, and closes them after the test."""

    stack: AsyncExitStack

    async def server(self, *handlers: Handler) -> Server:
        server = Server(list(handlers))
        running = await self.stack.enter_async_context(RawTestServer(server.handle))
        server.url = f"http://127.0.0.1:{running.port}"
        return server

    def model(self, *servers: Server, **config: Any) -> Model:
        defaults = {"url": [server.url for server in servers], "name": "m"}
        model = Model(ModelConfig.model_validate(defaults | config))
        self.stack.push_async_callback(model.close)
        return model

    async def answer(self, handler: Handler, prompt: Prompt = PROMPT, **config: Any) -> Answer:
        return await ask(self.model(await self.server(handler), **config), prompt)


async def ask(model: Model, prompt: Prompt = PROMPT, shown: list[str] | None = None) -> Answer:
    on_text = None if shown is None else shown.append
    return await model.answer(prompt, traceparent=TRACEPARENT, on_text=on_text)


def responds(status: int, body: str | bytes, headers: dict[str, str] | None = None) -> Handler:
    async def handle(_: web.BaseRequest) -> web.StreamResponse:
        data = body.encode() if isinstance(body, str) else body
        return web.Response(status=status, body=data, headers=headers)

    return handle


def says(
    content: str, finish_reason: str = "stop", usage: tuple[int, int] = (0, 0), **message: Any
) -> Handler:
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    tokens = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return responds(200, json.dumps({"choices": [choice], "usage": tokens}))


def chunk(finish_reason: str | None = None, **delta: Any) -> bytes:
    choice = {"delta": delta, "finish_reason": finish_reason}
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


def streams(
    *chunks: bytes,
    content_type: str = "text/event-stream",
    then: Callable[[web.BaseRequest], Awaitable[object]] | None = None,
) -> Handler:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": content_type})
        await response.prepare(request)
        for each in chunks:
            await response.write(each)
        if then:
            await then(request)
        return response

    return handle


def replays(recording: str, *, bytewise: bool = False) -> Handler:
    """Answer as a real server once did."""
    head, _, body = (WIRE / f"{recording}.response.txt").read_bytes().partition(b"\n\n")
    first, *lines = head.decode().splitlines()
    kind = next(line for line in lines if line.startswith("content-type")).partition(": ")[2]
    if first != "HTTP 200" or not bytewise:
        return responds(int(first.split()[1]), body, {"Content-Type": kind})

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(request)
        for byte in body:
            await response.write(bytes([byte]))
            await asyncio.sleep(0)  # Lets the client read this byte alone.
        return response

    return handle
