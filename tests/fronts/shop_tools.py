"""The agent's own tools."""

import asyncio
from pathlib import Path
from typing import Annotated

from turnwire import FromContext, tool


@tool(read_only=True)
async def stock(item: str) -> str:
    """Count an item."""
    return f"7 of {item}"


@tool(read_only=True)
async def stocktake(flag: str) -> str:
    """Count everything, once there is a file of this name."""
    while not Path(flag).exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return "All counted"


@tool(read_only=True)
async def basket(customer: Annotated[str, FromContext()]) -> str:
    """Show the customer's basket."""
    return f"The basket of {customer}"


@tool
async def refund(amount: int) -> str:
    """Pay money back."""
    return f"Refunded {amount}"
