"""Restate, under a hand-written loop with no validation, events or rights.

granian serves `agent` and `tools`. Run as a module, this is the client.
"""

import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import restate

from bench.contenders.by_hand import ask, run, session
from bench.load import Turn, drive

_TOOL_IS_APART = bool(os.environ.get("TOOL_IS_APART"))
_http = cache(session)
conversation, library = restate.VirtualObject("conversation"), restate.Service("library")


@library.handler()
async def lookup(_: restate.Context, call: dict[str, Any]) -> dict[str, Any]:
    return await run(call)


@conversation.handler()
async def send(ctx: restate.ObjectContext, message: str) -> str:
    messages = [*(await ctx.get("history") or []), {"role": "user", "content": message}]
    while messages[-1]["role"] != "assistant":
        answer = await ctx.run_typed("model", ask, http=_http(), messages=messages)
        results = [
            ctx.service_call(lookup, call)
            if _TOOL_IS_APART
            else ctx.run_typed("tool", run, call=call)
            for call in answer.get("tool_calls", ())
        ]
        messages += [answer, *[await result for result in results]]
    ctx.set("history", messages)
    return messages[-1]["content"]


agent, tools = restate.app([conversation]), restate.app([library])


@asynccontextmanager
async def connect() -> AsyncIterator[Turn]:
    async with session() as http:

        async def turn(message: str) -> str:
            url = f"{os.environ['INGRESS_URL']}/conversation/{uuid.uuid4().hex}/send"
            async with http.post(url, json=message, raise_for_status=True) as response:
                return await response.json()

        yield turn


if __name__ == "__main__":
    drive(connect)
