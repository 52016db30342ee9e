"""When reads run: one at a time, round by client, and with a small share of a busy replica."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable

_SHARE = 0.1
"""Of the replica's time, while it also has turns to serve."""
_EXPORTS_SHARE = 0.03
_LONG_REST_S = 0.25
"""A rest grows past this only to keep `_SHARE`, or the last of many large pages would time out."""
_BURST_S = 0.1
_BUSY_FOR_S = 0.25
"""How long after a request or a result the replica counts as busy."""
_MAX_WAITING = 2000
"""For each client."""


class ReadQueue:
    """Exports have a line of their own, so that no one who waits for a page is behind them."""

    def __init__(self) -> None:
        self.pages, self.exports = _Line(_SHARE), _Line(_EXPORTS_SHARE)

    def note_work(self) -> None:
        self.pages.busy_until = self.exports.busy_until = time.monotonic() + _BUSY_FOR_S


class _Line:
    def __init__(self, share: float) -> None:
        self.busy_until = 0.0
        self._share = share
        self._waiting: OrderedDict[str, OrderedDict[Hashable, Callable[[], None]]] = OrderedDict()
        self._running: asyncio.Task[None] | None = None
        self._paid_at = 0.0
        """When the reads so far will have been no more than their share."""

    def put(self, client: str, name: Hashable, read: Callable[[], None]) -> bool:
        """Return whether there was room. A repeat takes the place of its original."""
        reads = self._waiting.setdefault(client, OrderedDict())
        if len(reads) == _MAX_WAITING and name not in reads:
            return False
        reads[name] = read
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        return True

    async def _run(self) -> None:
        while self._waiting:
            client, reads = self._waiting.popitem(last=False)
            _, read = reads.popitem(last=False)
            if reads:
                self._waiting[client] = reads
            cpu_before_s = time.thread_time()
            read()
            await asyncio.sleep(self._rest_after(time.thread_time() - cpu_before_s))

    def _rest_after(self, cpu_s: float) -> float:
        if (now := time.monotonic()) > self.busy_until:
            return 0
        rest_s = min(cpu_s / self._share, max(_LONG_REST_S, cpu_s / _SHARE))
        self._paid_at = max(self._paid_at, now) + rest_s
        return max(0, self._paid_at - now - _BURST_S / _SHARE)
