"""When to commit. Cost follows transactions rather than records, so a record waits if it can.

- A record that no one waits for is held for company, for a while.
- One that someone waits for commits at once, unless the last commit was shared. Then more are
  likely to come, and it waits a moment for them, or until there are enough.
"""

import asyncio
from collections.abc import Hashable
from contextlib import suppress

_HOLD_S = 0.02
_PAUSE_S_EACH = 0.001
"""After a shared commit, for each conversation that waited for it."""
_MAX_PAUSE_S = 0.01
_ENOUGH_CONVERSATIONS = 16
_BACKED_UP_BYTES = 1024 * 1024
"""Past this, no input is read until the commit begins. In memory it takes ten times as much."""


class Pace:
    def __init__(self) -> None:
        self._bytes = 0
        self._waiting: set[Hashable] = set()
        self._pause_s = 0.0
        self._is_due = asyncio.Event()
        self._is_enough = asyncio.Event()
        self._holding: asyncio.TimerHandle | None = None

    @property
    def is_backed_up(self) -> bool:
        return self._bytes > _BACKED_UP_BYTES

    def hold(self, size: int) -> None:
        """There is something to commit, which no one waits for."""
        self._bytes += size
        if self._bytes > _BACKED_UP_BYTES:
            self._is_due.set()
            self._is_enough.set()
        elif self._holding is None:
            self._holding = asyncio.get_running_loop().call_later(_HOLD_S, self._is_due.set)

    def hurry(self, conversation: Hashable) -> None:
        """Someone waits for what this conversation has to commit."""
        self._waiting.add(conversation)
        self._is_due.set()
        if len(self._waiting) >= _ENOUGH_CONVERSATIONS:
            self._is_enough.set()

    async def next_commit(self) -> None:
        """Return when it is time. The commit must take everything before its first `await`."""
        if self._pause_s:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._pause_s):
                    await self._is_enough.wait()
        await self._is_due.wait()
        if self._holding:
            self._holding.cancel()
        count = len(self._waiting)
        self._pause_s = min(count * _PAUSE_S_EACH, _MAX_PAUSE_S) if count > 1 else 0
        self._bytes, self._holding = 0, None
        self._waiting.clear()
        self._is_due.clear()
        self._is_enough.clear()
