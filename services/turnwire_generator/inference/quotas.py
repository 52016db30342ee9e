"""Each client's weight, and this replica's part of its tokens a minute."""

import time
from collections.abc import Callable

from turnwire_schemas.config import Config

_MINUTE_S = 60


class Quotas:
    """A limit is a bucket that holds a minute's tokens, and refills evenly."""

    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self.part = 1.0
        """The fraction of the partitions that this replica owns, and so of each limit."""
        self._clients = config.clients
        self._clock = clock
        self._limits = {
            name: client.tokens_per_minute
            for name, client in config.clients.items()
            if client.tokens_per_minute
        }
        self._full_at = dict.fromkeys(self._limits, 0.0)

    def weight(self, client: str) -> float:
        """A client that has left the configuration may still have turns."""
        return self._clients[client].weight if client in self._clients else 1

    def spend(self, client: str, tokens: float) -> None:
        """A negative number gives back what an estimate took."""
        if limit := self._limits.get(client):
            refill_s = _MINUTE_S * tokens / (limit * self.part)
            self._full_at[client] = max(self._full_at[client], self._clock()) + refill_s

    def wait_s(self, client: str) -> float:
        """How long it is until the client has tokens again."""
        if client not in self._limits:
            return 0
        return max(0, self._full_at[client] - _MINUTE_S - self._clock())
