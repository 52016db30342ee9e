"""Removes what has been kept long enough: request ids, idle conversations and empty heads."""

import asyncio
import time

from turnwire_generator.commit.pending import PendingCommit
from turnwire_generator.conversation import Address, Ticket
from turnwire_generator.conversation.inputs import TtlExpired
from turnwire_generator.partitions.clock import Clock
from turnwire_generator.partitions.conversations import Conversations
from turnwire_generator.partitions.shared import Shared
from turnwire_generator.state.cache import Kind
from turnwire_schemas.limits import REQUEST_ID_LIFETIME_S

_A_TICK = 500
_AT_ONCE = 20
"""Conversations erased between two rounds of the event loop."""


class Expiry:
    def __init__(
        self, shared: Shared, pending: PendingCommit, clock: Clock, conversations: Conversations
    ) -> None:
        self._intake = shared.intake
        self._pending = pending
        self._clock = clock
        self._conversations = conversations
        self._requests = tuple(map(shared.config.names.requests, sorted(shared.config.clients)))
        self._ttl_s = shared.config.generator.conversation_ttl_s
        # A head keeps `seq` going while its events exist.
        self._head_lifetime_s = shared.config.kafka.events_lifetime_s
        self._clean_at = 0.0

    async def sweep(self) -> None:
        """A request that was sent in time keeps a conversation alive, or is known as a repeat."""
        now = time.time() // 1  # So that the clock is asked for at most one time a second.
        if now == self._clean_at or not (self._spent(now, 1) or self._expired(now, 1)):
            self._clean_at = now
            return
        read_to = self._clock.everywhere(self._requests, now)
        for address, slot in self._spent(read_to, _A_TICK):
            self._pending.store.delete(address, slot)
            self._pending.touch()
        told: set[Address] = set()
        while len(told) < _A_TICK:
            # They are looked up anew after each wait, in which any may have had a message.
            expired = [at for at in self._expired(read_to, len(told) + _AT_ONCE) if at not in told]
            if not expired:
                return
            for address in expired[:_AT_ONCE]:
                told.add(address)
                ticket = Ticket("time-to-live", now, self._intake.spans(f"{address}-{now}")[0])
                self._conversations.feed(address, TtlExpired(ticket))
            await asyncio.sleep(0)

    def _spent(self, by: float, limit: int) -> list[tuple[Address, str]]:
        store = self._pending.store
        return [
            *store.written_before(Kind.SEEN, by - REQUEST_ID_LIFETIME_S, limit),
            *store.written_before(Kind.EMPTY_HEAD, by - self._head_lifetime_s, limit),
        ]

    def _expired(self, by: float, limit: int) -> list[Address]:
        store = self._pending.store
        heads = store.expired(by, limit)
        if self._ttl_s:
            heads += store.written_before(Kind.IDLE_HEAD, by - self._ttl_s, limit)
        return [address for address, _ in dict.fromkeys(heads)]
