"""Makes whoever has inputs that are costly to handle rest for as long as they took.

An account is a client's name, or the topic of an executor's results. A client rests only while
another has work to do, so one that is alone has all of the generator's time.
"""

import asyncio
import math
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_FREE_S = 0.002
"""An ordinary input costs a fraction of this."""
_PRECISION_S = 0.001
"""The CPU clock is a system call, so a reading serves for this long."""
_BURST_S = 0.1
_ACTIVE_S = 2
"""For how long after its last input a client is taken to have more to do."""


class Throttle:
    def __init__(self) -> None:
        self._paid_at: dict[str, float] = {}
        """When each account will have made up for its costly inputs."""
        self._resting: set[str] = set()
        self._latest = self._before = "", -math.inf
        """The two clients that were active last, and when."""
        self._metered_s = self._cpu_s = 0.0
        self._clock_read_at = -math.inf

    def meter(self, account: str, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Do the work, and charge its CPU time, less what is charged within it."""
        started_at = time.monotonic()
        if started_at > self._clock_read_at + _PRECISION_S:
            self._clock_read_at, self._cpu_s = started_at, time.thread_time()
        unmetered_s = self._cpu_s - self._metered_s
        try:
            return work(*args, **kwargs)
        finally:
            if time.monotonic() > started_at + _FREE_S:
                self._clock_read_at, self._cpu_s = time.monotonic(), time.thread_time()
                cpu_s = self._cpu_s - self._metered_s - unmetered_s
                self._metered_s += cpu_s
                self.charge(account, started_at, cpu_s)

    def charge(self, account: str, started_at: float, cpu_s: float) -> None:
        """The time since `started_at` makes up for nothing, however busy the machine was."""
        if (owed_s := cpu_s - _FREE_S) > 0:
            if self._has_rival(account, started_at):
                owed_s += max(0, self._paid_at.get(account, 0) - started_at)
            self._paid_at[account] = time.monotonic() + owed_s
            if owed_s > _BURST_S:
                self._resting.add(account)

    def note_active(self, client: str) -> None:
        if client != self._latest[0]:
            self._before = self._latest
        self._latest = client, time.monotonic()

    def rest_s(self, account: str) -> float:
        """How much longer nothing is to be done for it."""
        if account not in self._resting:
            return 0
        now = time.monotonic()
        if (left_s := self._paid_at[account] - now) <= 0:
            self._resting.remove(account)
            return 0
        return left_s if self._has_rival(account, now) else 0

    async def rested(self, account: str) -> None:
        while left_s := self.rest_s(account):  # noqa: ASYNC110  Its rest can grow meanwhile.
            await asyncio.sleep(left_s)

    def _has_rival(self, account: str, now: float) -> bool:
        _, active_at = self._before if self._latest[0] == account else self._latest
        return now - active_at < _ACTIVE_S
