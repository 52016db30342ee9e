"""When to commit. Cost follows transactions rather than records, so a record waits if it can."""

import asyncio
from collections.abc import Hashable

_HOLD_S = 0.02
"""How long a record that no one waits for may wait for company."""
_BUSY_FROM = 2
"""How many waiting conversations make a commit busy."""
_PAUSE_S_EACH = 0.001
_MAX_PAUSE_S = 0.005
_BACKED_UP_BYTES = 1024 * 1024
"""Past this, no input is read until the commit begins. In memory it takes ten times as much."""


class Pace:
    def __init__(self) -> None:
        self._bytes = 0
        self._waiting: set[Hashable] = set()
        self._pause_s = 0.0
        self._due = asyncio.Event()
        self._holding: asyncio.TimerHandle | None = None

    @property
    def is_backed_up(self) -> bool:
        return self._bytes > _BACKED_UP_BYTES

    def hold(self, size: int) -> None:
        """There is something to commit, which no one waits for."""
        self._bytes += size
        if self._bytes > _BACKED_UP_BYTES:
            self._due.set()
        elif self._holding is None:
            self._holding = asyncio.get_running_loop().call_later(_HOLD_S, self._due.set)

    def hurry(self, conversation: Hashable) -> None:
        """Someone waits for what this conversation has to commit."""
        self._waiting.add(conversation)
        self._due.set()

    async def next_commit(self) -> None:
        """Return when it is time. The commit must take everything before its first `await`."""
        if self._pause_s:
            await asyncio.sleep(self._pause_s)
        await self._due.wait()
        if self._holding:
            self._holding.cancel()
        count = len(self._waiting)
        self._pause_s = min(count * _PAUSE_S_EACH, _MAX_PAUSE_S) if count >= _BUSY_FROM else 0
        self._bytes, self._holding = 0, None
        self._waiting.clear()
        self._due.clear()
