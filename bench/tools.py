"""Tools for the benchmarks. BENCH_TOOLS adds that many others, to fill the catalog."""

import os
import time

from tests.rig.tools import charge, echo, refund
from turnwire import Deferred, hook, tool
from turnwire_tools.library import lookup_hours

__all__ = ["block", "charge", "echo", "keep", "lookup_hours", "refund", "wire"]


@tool(read_only=True, max_concurrency=8)
def block() -> str:
    time.sleep(0.1)
    return "09:00"


@tool(approval=False)
async def wire() -> Deferred:
    return Deferred("The bank has it.")


@hook
async def keep(text: str) -> None:
    """It does as little as `lookup_hours`."""


def _filler(number: int) -> object:
    @tool(read_only=True, name=f"report_{number}", description=f"Report on subject {number}.")
    def report(year: int, region: str = "all") -> str:
        return f"{number} {year} {region}"

    return report


globals().update({f"_{n}": _filler(n) for n in range(int(os.environ.get("BENCH_TOOLS", "0")))})
