"""What the hand-written loops share: the tool, and a model call over aiohttp."""

import json
import os
from typing import Any

import aiohttp

HOURS = {"central": "09:00–17:00", "west": "10:00–16:00"}
PARAMETERS = {"type": "object", "properties": {"branch": {"enum": list(HOURS)}}}
TOOLS = [{"type": "function", "function": {"name": "lookup_hours", "parameters": PARAMETERS}}]
URL = f"{os.environ['MODEL_URL']}/chat/completions"


def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def ask(http: aiohttp.ClientSession, messages: list[Any]) -> dict[str, Any]:
    body = {"model": "scripted", "messages": messages, "tools": TOOLS}
    async with http.post(URL, json=body) as response:
        return (await response.json())["choices"][0]["message"]


async def run(call: dict[str, Any]) -> dict[str, Any]:
    hours = HOURS[json.loads(call["function"]["arguments"])["branch"]]
    return {"role": "tool", "tool_call_id": call["id"], "content": hours}
