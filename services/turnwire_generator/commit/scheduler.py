"""When to commit. A transaction costs about the same however many records it holds.

- A record that no one waits for is held for company, for a while. What lies between two model
  calls, such as a sub-agent's start or end, is held for longer: the next call's end will take it.
- One that someone waits for commits at once, unless the last commit was shared. Then more are
  likely to come, and it lingers until they stop, but not for long.
"""

import asyncio
import time
from collections.abc import Hashable

from turnwire.runtime.waiting import wait_at_most

_HOLD_S = 0.02
_LONG_HOLD_S = 2
_LINGER_S = 0.001
_PATIENCE_S = 0.03
_BACKED_UP_BYTES = 1024 * 1024
"""Past this, no input is read until the commit begins. In memory it takes ten times as much."""


class CommitScheduler:
    def __init__(self) -> None:
        self._bytes = 0
        self._waiting: set[Hashable] = set()
        self._was_shared = False
        self._is_due = asyncio.Event()
        self._due_since = 0.0
        self._holding: asyncio.TimerHandle | None = None
        self._holds_for_long = False

    @property
    def is_backed_up(self) -> bool:
        return self._bytes > _BACKED_UP_BYTES

    def hold(self, size: int, *, for_long: bool = False) -> None:
        """There is something to commit, which no one waits for."""
        self._bytes += size
        if self._bytes > _BACKED_UP_BYTES:
            self._fall_due()
        elif self._holding is None or (self._holds_for_long and not for_long):
            if self._holding:
                self._holding.cancel()
            delay_s, self._holds_for_long = _LONG_HOLD_S if for_long else _HOLD_S, for_long
            self._holding = asyncio.get_running_loop().call_later(delay_s, self._fall_due)

    def hurry(self, conversation: Hashable) -> None:
        """Someone waits for what this conversation has to commit."""
        self._waiting.add(conversation)
        self._fall_due()

    async def stays_quiet(self) -> bool:
        """Whether no commit falls due in the moment that the broker takes to finish the last."""
        await wait_at_most(self._is_due, _LINGER_S)
        return not self._is_due.is_set()

    async def next_commit(self) -> None:
        """Return when it is time. The commit must take everything before its first `await`."""
        await self._is_due.wait()
        if self._was_shared:
            await self._linger(by=self._due_since + _PATIENCE_S)
        if self._holding:
            self._holding.cancel()
        self._was_shared = len(self._waiting) > 1
        self._bytes, self._holding = 0, None
        self._waiting.clear()
        self._is_due.clear()

    def _fall_due(self) -> None:
        if not self._is_due.is_set():
            self._due_since = time.monotonic()
            self._is_due.set()

    async def _linger(self, by: float) -> None:
        seen = -1
        while seen < self._bytes <= _BACKED_UP_BYTES and time.monotonic() < by:
            seen = self._bytes
            await asyncio.sleep(_LINGER_S)
