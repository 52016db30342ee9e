"""The floor: the same turn as a bare loop, which stores nothing."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from bench.load import Turn, drive

HOURS = {"central": "09:00–17:00", "west": "10:00–16:00"}
PARAMETERS = {"type": "object", "properties": {"branch": {"enum": list(HOURS)}}}
TOOLS = [{"type": "function", "function": {"name": "lookup_hours", "parameters": PARAMETERS}}]


@asynccontextmanager
async def connect() -> AsyncIterator[Turn]:
    url = f"{os.environ['MODEL_URL']}/chat/completions"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

        async def turn(message: str) -> str:
            messages: list[Any] = [{"role": "user", "content": message}]
            while True:
                body = {"model": "scripted", "messages": messages, "tools": TOOLS}
                async with http.post(url, json=body) as response:
                    answer = (await response.json())["choices"][0]["message"]
                if not answer.get("tool_calls"):
                    return answer["content"]
                messages.append(answer)
                for call in answer["tool_calls"]:
                    hours = HOURS[json.loads(call["function"]["arguments"])["branch"]]
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": hours})

        yield turn


if __name__ == "__main__":
    drive(connect)
