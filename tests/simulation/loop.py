"""An event loop whose clock jumps to the next timer, so that days pass at once and runs repeat."""

import asyncio
import selectors
import time
from unittest.mock import patch

START = 1_800_000_000.0
"""What `time.time()` says as a run begins."""


class _Jumping(selectors.SelectSelector):
    elapsed = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Every task waits, and no timer is set."
        self.elapsed += timeout
        return []


def simulate(main):
    """Run a coroutine with no I/O and no threads. `time.time` and `time.monotonic` follow it."""
    clock = _Jumping()
    with (
        patch.object(time, "monotonic", lambda: clock.elapsed),
        patch.object(time, "time", lambda: START + clock.elapsed),
        asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as runner,
    ):
        return runner.run(main)
