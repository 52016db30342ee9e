"""Tools with side effects, for the tests of deciding on calls."""

import asyncio
from os import environ
from pathlib import Path
from typing import Annotated

from turnwire import Deferred, FromContext, ToolContext, tool

_FLAGS = Path(environ["BANK_FLAGS"])


@tool
async def book(entry: dict) -> str:
    """Write an entry in the ledger."""
    return f"Booked {entry!r}"


@tool
async def close_account(account: Annotated[str, FromContext()]) -> str:
    """Close the customer's account."""
    return f"Closed {account}"


@tool(timeout_s=1)
async def pay(to: str) -> str:
    """Pay someone. It answers only once there is a flag with their name."""
    while not (_FLAGS / to).exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return f"Paid {to}" + "\nA line of the receipt" * 12


@tool(read_only=True)
async def statement(flag: str) -> str:
    """List the entries, once there is this flag."""
    while not (_FLAGS / flag).exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return "An entry\n" * 12


@tool(read_only=True)
async def trace_payment(ctx: ToolContext) -> Deferred:
    """Ask another bank where a payment is. Its note is the call's handle."""
    return Deferred(ctx.handle)


@tool(read_only=True)
async def find_charges(month: str) -> str:
    """List a month's card charges."""
    return f"3 {month}: ch-2207, Harbour Books, 42.00\n3 {month}: ch-2208, Harbour Books, 42.00"


@tool
async def refund(charge: str, amount: float) -> str:
    """Pay a charge back."""
    return f"Refunded {amount:.2f} of {charge}"


if not (_FLAGS / "upgraded").exists():

    @tool
    async def send_cheque() -> str:
        """Post a cheque. An upgrade takes this tool away."""
        return "Posted"
