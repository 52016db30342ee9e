"""Hooks, and a tool whose result needs them."""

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


@hook
def stumble(text: str) -> None:
    raise ValueError(text)
