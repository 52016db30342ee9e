"""Reads standard input without stopping the event loop, which keeps Kafka's connections alive."""

import asyncio
import os
import sys
import termios
import tty
from contextlib import suppress

from turnwire_ops.terminal import err

_QUIET_S = 0.8


async def read_line(prompt: str) -> str | None:
    """The next line, stripped, or None at the end of the input."""
    if sys.stdin.isatty():
        err.print(prompt, style="bold", end="")
        # A thread that is blocked on a terminal would hold up the exit after Ctrl-C.
        await input_is_ready()
    raw = await asyncio.to_thread(sys.stdin.buffer.readline)
    return raw.decode(errors="replace").strip() if raw else None


async def discard_typing() -> bool:
    """Drop what is typed at a terminal until its keys have been still for a moment.

    What someone typed, or was still typing, as a question appeared is no answer to it.

    Returns:
        Whether there was any.
    """
    if not sys.stdin.isatty():
        return False
    terminal, has_typed = sys.stdin.fileno(), False
    mode = termios.tcgetattr(terminal)
    try:
        # In its usual mode, a terminal holds back a line that is half typed.
        tty.setcbreak(terminal, termios.TCSANOW)
        with suppress(TimeoutError):
            while True:
                await asyncio.wait_for(input_is_ready(), _QUIET_S)
                if not os.read(terminal, 4096):
                    break
                has_typed = True
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, mode)
    return has_typed


async def input_is_ready() -> None:
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
