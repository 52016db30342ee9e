"""A tool's `max_concurrency`, shared out in turn: round by client, and then by user."""

import asyncio
from collections import OrderedDict, deque

_Line = deque[asyncio.Future[None]]


class Slots:
    def __init__(self, count: int) -> None:
        self._free = count
        self._clients: OrderedDict[str, OrderedDict[int, _Line]] = OrderedDict()
        """Those that wait, the one whose turn is next first. So are each one's users."""

    def take_free(self) -> bool:
        """Take a slot if that needs no wait."""
        if has_one := self._free > 0:
            self._free -= 1
        return has_one

    async def take(self, client: str, user: int) -> None:
        if self.take_free():
            return
        granted = asyncio.get_running_loop().create_future()
        self._clients.setdefault(client, OrderedDict()).setdefault(user, deque()).append(granted)
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.release()
            raise

    def release(self) -> None:
        while self._clients:
            client, users = self._clients.popitem(last=False)
            user, line = users.popitem(last=False)
            granted = line.popleft()
            if line:
                users[user] = line
            if users:
                self._clients[client] = users
            if not granted.cancelled():
                granted.set_result(None)
                return
        self._free += 1
