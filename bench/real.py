"""A real turn: 20 turns of history, 30 tools, two parallel calls, and 200 tokens at 50 a second.

Each token is the time at which the model wrote it, so its reader can tell how late it is.
"""

import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

TOOLS, TOKENS, TOKENS_PER_S = 30, 200, 50
QUESTION = "When are the central and the west branch open, and is there a report on subject 7?"
BRANCHES = "central", "west"
_EARLIER_TURNS = 20
_TICKS_PER_S, _TICKS = 100_000, 10**7

Talk = Callable[[], AsyncIterator[str]]
"""Asks `QUESTION` in one conversation, and yields the reply as it comes."""
Begin = Callable[[list[Any]], Awaitable[Talk]]
"""Starts a conversation with a history."""


def token() -> str:
    return f" {int(time.monotonic() * _TICKS_PER_S) % _TICKS}"


def delays_ms(text: str) -> list[float]:
    now = time.monotonic() * _TICKS_PER_S
    return [(now - int(word)) % _TICKS * 1000 / _TICKS_PER_S for word in text.split()]


def calls(turn: object) -> list[dict[str, Any]]:
    return [
        {
            "index": index,
            "id": f"call-{turn}-{index}",
            "type": "function",
            "function": {"name": "lookup_hours", "arguments": json.dumps({"branch": branch})},
        }
        for index, branch in enumerate(BRANCHES)
    ]


def history() -> list[Any]:
    messages: list[Any] = []
    for turn in range(_EARLIER_TURNS):
        made = calls(turn)
        messages += [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": "", "tool_calls": made},
            *({"role": "tool", "tool_call_id": c["id"], "content": "09:00–17:00"} for c in made),
            {"role": "assistant", "content": "".join(token() for _ in range(TOKENS)).strip()},
        ]
    return messages


def other_tools() -> list[dict[str, Any]]:
    """What `bench.tools` adds to Turnwire's catalog, in OpenAI's shape."""
    fields = {"year": {"type": "integer"}, "region": {"type": "string", "default": "all"}}
    return [
        {
            "type": "function",
            "function": {
                "name": f"report_{number}",
                "description": f"Report on subject {number}.",
                "parameters": {"type": "object", "properties": fields, "required": ["year"]},
            },
        }
        for number in range(TOOLS - 1)
    ]
