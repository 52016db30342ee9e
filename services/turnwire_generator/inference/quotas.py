"""What each client may use of this replica.

A limit is divided among the replicas by the partitions that they own. One on tokens is a bucket
that holds a minute's worth, and refills evenly.
"""

import math
import time
from collections import Counter
from typing import NamedTuple

from turnwire_generator.inference.throttle import Throttle
from turnwire_generator.telemetry import metrics
from turnwire_schemas.config import Config
from turnwire_schemas.events import Error, ErrorCode

_MINUTE_S = 60


class Reached(NamedTuple):
    limit: str
    error: Error


class Quotas:
    def __init__(self, config: Config) -> None:
        self.part = 1.0
        """The fraction of the partitions that this replica owns."""
        self.open_turns: dict[int, Counter[str]] = {}
        """By partition and client."""
        self.throttle = Throttle()
        self._clients = config.clients
        self._per_minute = {
            name: client.tokens_per_minute
            for name, client in config.clients.items()
            if client.tokens_per_minute
        }
        self._full_at = dict.fromkeys(self._per_minute, -math.inf)
        self._reserved = dict.fromkeys(self._per_minute, 0.0)
        """The estimates of the calls that are running."""
        for name, client in config.clients.items():
            for limit in ("max_open_turns", "tokens_per_minute"):
                if getattr(client, limit):
                    metrics.LIMITED.labels(name, limit)

    def weight(self, client: str) -> float:
        """A client that has left the configuration may still have turns."""
        return self._clients[client].weight if client in self._clients else 1

    def reserve(self, client: str, tokens: float) -> None:
        """A negative number gives them back."""
        if client in self._reserved:
            self._reserved[client] += tokens

    def spend(self, client: str, tokens: int) -> None:
        if client in self._full_at:
            since = max(self._full_at[client], time.monotonic())
            self._full_at[client] = since + self._refill_s(client, tokens)

    def wait_s(self, client: str) -> float:
        """How long it is until the client may start a model call, as things stand."""
        rest_s = self.throttle.rest_s(client)
        if client not in self._reserved:
            return rest_s
        return max(rest_s, self._empty_for_s(client, self._reserved[client]))

    def reached(self, client: str, *, adds_turn: bool) -> Reached | None:
        """The limit that keeps the client from sending a message now."""
        most = self._clients[client].max_open_turns if client in self._clients else None
        if most and adds_turn and self._open(client) >= math.ceil(round(most * self.part, 6)):
            return self._over(client, "max_open_turns", most, 1)
        if client in self._full_at and (wait_s := self._empty_for_s(client, 0)) > 0:
            return self._over(client, "tokens_per_minute", self._per_minute[client], wait_s)
        return None

    def _open(self, client: str) -> int:
        return sum(counts[client] for counts in self.open_turns.values())

    def _empty_for_s(self, client: str, reserved: float) -> float:
        full_in_s = max(0, self._full_at[client] - time.monotonic())
        return full_in_s + self._refill_s(client, reserved) - _MINUTE_S

    def _refill_s(self, client: str, tokens: float) -> float:
        return _MINUTE_S * tokens / (self._per_minute[client] * self.part)

    def _over(self, client: str, limit: str, value: int, wait_s: float) -> Reached:
        whose = "its limit" if self.part == 1 else "this generator's part of its limit"
        problem = f"The client has reached {whose}: `clients.{client}.{limit}` is {value}."
        error = Error.of(ErrorCode.OVERLOADED, problem, retry_after_s=math.ceil(wait_s))
        return Reached(limit, error)
