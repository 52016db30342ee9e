"""Reads standard input without stopping the event loop, which keeps Kafka's connections alive."""

import asyncio
import sys

from turnwire_ops.terminal import err


async def read_line(prompt: str) -> str | None:
    """The next line, stripped, or None at the end of the input."""
    if sys.stdin.isatty():
        err.print(prompt, style="bold", end="")
        # A thread that is blocked on a terminal would hold up the exit after Ctrl-C.
        await _line_was_typed()
    raw = await asyncio.to_thread(sys.stdin.buffer.readline)
    return raw.decode(errors="replace").strip() if raw else None


async def _line_was_typed() -> None:
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
