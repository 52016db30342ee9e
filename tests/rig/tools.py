"""Tools that do what a test asks. Those with side effects append to the file that EFFECTS names."""

import asyncio
import logging
import os
import resource
import signal
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

from turnwire import FromContext, ToolContext, ToolError, tool

_attempts = Counter()


async def lifespan():
    yield "the pool"


def _record(ctx, label):
    with Path(os.environ["EFFECTS"]).open("a") as effects:
        effects.write(f"{ctx.call_id} {label}\n")


@tool(read_only=True)
async def echo(text: str = "", seconds: float = 0, times: int = 1):
    await asyncio.sleep(seconds)
    return text * times


@tool(approval=False)
async def charge(label: str, ctx: ToolContext, seconds: float = 0):
    _record(ctx, label)
    await asyncio.sleep(seconds)
    return f"charged {label}"


@tool
def refund(label: str, ctx: ToolContext):
    _record(ctx, label)
    return f"refunded {label}"


@tool(approval=False, timeout_s=1)
def charge_slowly(label: str, seconds: float, ctx: ToolContext):
    time.sleep(seconds)
    _record(ctx, label)
    return f"charged {label}"


@tool(approval=False, max_concurrency=1)
async def charge_in_line(label: str, seconds: float, ctx: ToolContext):
    return await charge(label, ctx, seconds)


@tool(read_only=True, timeout_s=1)
def hang():
    threading.Event().wait()


@tool(read_only=True)
def flaky(failures: int, ctx: ToolContext):
    _attempts[ctx.call_id] += 1
    if _attempts[ctx.call_id] <= failures:
        raise ConnectionError("an internal detail")
    return f"attempt {_attempts[ctx.call_id]}"


@tool(approval=False)
def charge_and_crash(label: str, ctx: ToolContext):
    _record(ctx, label)
    raise SystemExit("an internal detail")


@tool(read_only=True)
def parse(how: str, ctx: ToolContext):
    """It takes its process down at once, or leaks 60 MB in 3 s and is then killed."""
    _record(ctx, how)
    if how == "segfault":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.raise_signal(signal.SIGSEGV)
    leaked = []
    for _ in range(30):
        leaked.append(b"x" * 2_000_000)
        time.sleep(0.1)
    signal.raise_signal(signal.SIGKILL)


@tool(read_only=True)
def refuse():
    raise ToolError("The branch is closed.")


@tool(read_only=True)
def whoami(member: Annotated[int, FromContext()], ctx: ToolContext):
    return {"member": member, "context": ctx.context, "resources": ctx.resources}


@tool(read_only=True)
def leak(how: str):
    secret = os.environ["API_TOKEN"]
    print(secret)
    logging.getLogger("tool").warning("token %r", secret)
    if how == "return":
        return {"token": secret}
    raise (ToolError if how == "tell" else RuntimeError)(f"bad token {secret}")
