"""The fault suite's tools. Those that the checker must know of log each run in the file EFFECTS."""

import asyncio
import os
from pathlib import Path

from tests.chaos.hooks import marked
from turnwire import Deferred, ToolContext, tool

SHORT_TIMEOUT_S = 3
DEFERRED_S = 3
SETTLED = "settled"
"""How the result of a deferred call starts."""
CRASH_CODE = 99


def _log(ctx, label, kind):
    with Path(os.environ["EFFECTS"]).open("a") as effects:
        effects.write(f"{ctx.call_id} {label} {kind}\n")


async def _look(label: str, seconds: float):
    return await asyncio.sleep(seconds, marked(f"saw {label}", "result"))


async def _act(label: str, seconds: float, ctx: ToolContext):
    _log(ctx, label, "effect")
    return await asyncio.sleep(seconds, marked(f"did {label}", "result"))


async def _pay(label: str, seconds: float, amount: int, ctx: ToolContext):
    return await _act(label, seconds, ctx)


def _note(label, ctx):
    return marked(ctx.handle, "result", whose=label)


def _deferring(name, *, default=None, read_only=False):
    async def defer(label: str, seconds: float, ctx: ToolContext):
        await (_look(label, seconds) if read_only else _act(label, seconds, ctx))
        otherwise = default and marked(default, "result", whose=label)
        return Deferred(_note(label, ctx), timeout_s=DEFERRED_S, default=otherwise)

    return tool(name=name, read_only=read_only, approval=False)(defer)


async def _act_and_be_overtaken(label: str, seconds: float, ctx: ToolContext):
    """It shows its handle first, so that the result can come before the deferral."""
    _log(ctx, label, "effect")
    ctx.progress(_note(label, ctx))
    await asyncio.sleep(3 * seconds)
    return Deferred(_note(label, ctx), timeout_s=DEFERRED_S)


def _crash(label: str, ctx: ToolContext):
    _log(ctx, label, "crash")
    os._exit(CRASH_CODE)


def _act_and_crash(label: str, ctx: ToolContext):
    _log(ctx, label, "effect")
    os._exit(CRASH_CODE)


look = tool(name="look", read_only=True)(_look)
look_quickly = tool(name="look_quickly", read_only=True, timeout_s=SHORT_TIMEOUT_S)(_look)
charge = tool(name="charge", approval=False)(_act)
charge_quickly = tool(name="charge_quickly", approval=False, timeout_s=SHORT_TIMEOUT_S)(_act)
pay = tool(name="pay", approval=False)(_pay)
refund = tool(name="refund")(_act)
wire = _deferring("wire")
wire_or_assume = _deferring("wire_or_assume", default="assumed")
poll = _deferring("poll", read_only=True)
remind = _deferring("remind", default="now", read_only=True)
wire_at_once = tool(name="wire_at_once", approval=False)(_act_and_be_overtaken)
crash = tool(name="crash", read_only=True, timeout_s=60)(_crash)
charge_and_crash = tool(name="charge_and_crash", approval=False)(_act_and_crash)
