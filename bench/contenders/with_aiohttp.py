"""The floor: the same turn as a bare loop, which stores nothing."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from bench import real
from bench.contenders.by_hand import TOOLS, URL, ask, run, session
from bench.load import Turn, drive


@asynccontextmanager
async def connect() -> AsyncIterator[Turn]:
    async with session() as http:

        async def turn(message: str) -> str:
            messages: list[Any] = [{"role": "user", "content": message}]
            while (answer := await ask(http, messages)).get("tool_calls"):
                messages += [answer, *[await run(call) for call in answer["tool_calls"]]]
            return answer["content"]

        yield turn


@asynccontextmanager
async def connect_real() -> AsyncIterator[real.Begin]:
    fields = {"model": "scripted", "tools": [*TOOLS, *real.other_tools()], "stream": True}
    async with session() as http:

        async def begin(messages: list[Any]) -> real.Talk:
            async def talk() -> AsyncIterator[str]:
                messages.append({"role": "user", "content": real.QUESTION})
                while messages[-1]["role"] != "assistant":
                    texts, calls = [], []
                    async with http.post(URL, json=fields | {"messages": messages}) as response:
                        async for line in response.content:
                            if line.startswith(b"data: {"):
                                delta = json.loads(line[6:])["choices"][0]["delta"]
                                calls += delta.get("tool_calls", ())
                                if text := delta.get("content"):
                                    texts.append(text)
                                    yield text
                    answer = {"role": "assistant", "content": "".join(texts), "tool_calls": calls}
                    messages.extend([answer, *[await run(call) for call in calls]])

            return talk

        yield begin


if __name__ == "__main__":
    drive(connect, connect_real)
