"""Decides which replica may run a call with side effects: the one whose claim is first in the log.

Kafka gives a partition one order, and every replica reads it without gaps from before the first
claim that the call can have. So two replicas never both find their own claim first, whatever the
group, the clocks or the network do.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import structlog
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from turnwire.kafka import KafkaRecord, Reader
from turnwire.settings import KafkaSettings
from turnwire_executor.progress import Progress
from turnwire_executor.publisher import Publisher
from turnwire_schemas.calls import Claim

log = structlog.get_logger()

_RENEW_EVERY_S = 1
_LAPSE_S = 3


@dataclass(slots=True)
class _First:
    claim: Claim
    offset: int
    heard_at: float
    is_done: bool = False


class Claims:
    """One partition of the claims topic."""

    def __init__(
        self, kafka: KafkaSettings, partition: TopicPartition, publisher: Publisher, start: int
    ) -> None:
        self._kafka = kafka
        self._partition = partition
        self._publisher = publisher
        self._position = start
        self._firsts: dict[str, _First] = {}
        self._wanted = asyncio.Event()
        self._advanced = asyncio.Event()

    async def run(self) -> None:
        """Read the log, once a call needs it."""
        await self._wanted.wait()
        while True:
            try:
                start = {self._partition: self._position}
                async with Reader.open(self._kafka, [self._partition], start=start) as reader:
                    async for records in reader.follow():
                        self._read(records)
            except KafkaError as error:
                log.warning("Cannot read claims", cause=str(error))
                await asyncio.sleep(0.5)

    async def contest(self, call_id: str, call_offset: int) -> Claim | None:
        """Return this replica's claim, if it won."""
        self._wanted.set()
        claim = Claim(call_id=call_id, call_offset=call_offset, nonce=os.urandom(8).hex())
        if call_id not in self._firsts:
            offset = await self._publisher.claim(claim, self._partition.partition)
            while self._position <= offset:
                await self._advanced.wait()
        return claim if self._firsts[call_id].claim.nonce == claim.nonce else None

    @asynccontextmanager
    async def holding(self, claim: Claim) -> AsyncIterator[None]:
        """Tell other replicas that the winner is alive, and then that its result is published."""
        renewing = asyncio.create_task(self._renew(claim))
        try:
            yield
        finally:
            renewing.cancel()
        await self._publisher.claim(claim.model_copy(update={"done": True}), self._partition[1])

    async def winner_finishes(self, call_id: str) -> bool:
        """Wait until the winner has published its result, or has fallen silent."""
        first = self._firsts[call_id]
        while not first.is_done:
            if time.monotonic() - first.heard_at > _LAPSE_S:
                return False
            await asyncio.sleep(0.05)
        return True

    def needed_from(self, progress: Progress) -> int:
        """Forget the claims of finished calls, and return where the others begin."""
        self._firsts = {
            call_id: first
            for call_id, first in self._firsts.items()
            if not progress.is_finished(first.claim.call_offset)
        }
        return min((first.offset for first in self._firsts.values()), default=self._position)

    async def _renew(self, claim: Claim) -> None:
        while True:
            await asyncio.sleep(_RENEW_EVERY_S)
            await self._publisher.claim(claim, self._partition.partition)

    def _read(self, records: list[KafkaRecord]) -> None:
        now = time.monotonic()
        for record in records:
            claim = Claim.model_validate_json(record.value)
            first = self._firsts.setdefault(claim.call_id, _First(claim, record.offset, now))
            if first.claim.nonce == claim.nonce:
                first.heard_at = now
                first.is_done |= claim.done
        self._position = records[-1].offset + 1
        self._advanced.set()
        self._advanced.clear()
