"""Hooks, and a tool whose result needs them."""

import asyncio
import os

from turnwire import ToolError, hook, tool

CARD = "4111 1111 1111 1111"


@tool(approval=False)
def pay(amount: int) -> str:
    return f"Paid {amount} from {CARD}."


@hook
def redact(text: str) -> str:
    return text.replace(CARD, "[card]")


@hook
async def check(text: str) -> None:
    if "profits" in text:
        raise ToolError("It promises too much.")


@tool(approval=False)
def echo(text: str) -> str:
    return text


@hook
async def hold(text: str) -> None:
    """A text that is a path passes once that exists."""
    while text.startswith("/") and not await asyncio.to_thread(os.path.exists, text):  # noqa: ASYNC110
        await asyncio.sleep(0.05)


@hook
def stumble(text: str) -> None:
    raise ValueError(text)
