"""Tools as the released docs would have them written. Both releases' executors serve this file."""

import os
import time
from pathlib import Path

import turnwire
from turnwire import ToolContext, tool

EFFECTS = Path(os.environ["EFFECTS"])


def _act(ctx, label):
    """Have the effect, then wait for as long as the test keeps a file `hold-<label>`."""
    with EFFECTS.open("a") as effects:
        effects.write(f"{ctx.call_id} {label}\n")
    while EFFECTS.with_name(f"hold-{label}").exists():
        time.sleep(0.02)
    return f"done {label}"


@tool(read_only=True)
def source(label: str):
    return turnwire.__file__


@tool(approval=False, timeout_s=150)
def pay(label: str, ctx: ToolContext):
    return _act(ctx, label)


@tool(approval=False, timeout_s=3)
def pay_quickly(label: str, ctx: ToolContext):
    return _act(ctx, label)


@tool
def refund(label: str, ctx: ToolContext):
    return _act(ctx, label)
