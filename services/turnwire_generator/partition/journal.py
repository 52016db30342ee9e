"""A partition's transactions.

State, outgoing records and input offsets commit together or not at all. Whoever changes one of
them changes the others before the next `await`, so a transaction can begin at any `await`.
After any error nothing more is committed: the partition is dropped and restored.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import structlog
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import MessageSizeTooLargeError, TopicAuthorizationFailedError
from aiokafka.producer.message_accumulator import BatchBuilder

from turnwire_generator.conversation import Address
from turnwire_generator.partition import formats
from turnwire_generator.partition.cache import Cache
from turnwire_generator.partition.formats import Checkpoint
from turnwire_generator.partition.outbox import Outbox, Outgoing, RecordLimit
from turnwire_generator.partition.plan import Plan
from turnwire_generator.partition.store import Store
from turnwire_schemas.config import Config
from turnwire_schemas.names import GENERATOR

log = structlog.get_logger()

_HOLD_S = 0.02
"""How long a record that no one waits for may wait for company."""
_BUSY_FROM = 2
"""How many waiting conversations make a commit busy."""
_PACE_S_EACH = 0.001
_MAX_PACE_S = 0.02
"""After a busy commit the partition pauses, as cost follows transactions rather than records."""
_BACKED_UP_BYTES = 256 * 1024
"""Past this, no input is read until the commit begins. In memory it takes ten times as much."""
_SAVE_EVERY_S = 2


@dataclass
class _Batch:
    records: list[Outgoing] = field(default_factory=list)
    on_commit: list[Callable[[], None]] = field(default_factory=list)
    size: int = 0
    awaited_by: set[Address | bytes | None] = field(default_factory=set)
    """The conversations that have someone waiting for this commit."""
    erases: bool = False


class Journal:
    def __init__(
        self,
        producer: AIOKafkaProducer,
        config: Config,
        partition: int,
        cache: Cache,
        restored: tuple[Checkpoint, int],
        limit: RecordLimit,
    ) -> None:
        self.store = Store(cache)
        self.outbox = Outbox(config, partition, limit)
        self._checkpoint, self._checkpoint_offset = restored
        self.offsets = dict(self._checkpoint.offsets)
        """For each input topic, the next record to absorb."""
        self._producer = producer
        self._config = config
        self._state = TopicPartition(config.names.state, partition)
        self._cache = cache
        self._limit = limit
        self._batch = _Batch()
        self._changed = asyncio.Event()
        self._hurry = asyncio.Event()
        self._failure: BaseException | None = None
        self._is_closing = False
        self._saved_at = time.monotonic()
        self._is_saved = True

    @property
    def is_backed_up(self) -> bool:
        return self._batch.size > _BACKED_UP_BYTES

    def keep(self, address: Address, plan: Plan) -> None:
        if plan.writes:
            self.store.write(address, plan.after, plan.writes)
        self._batch.size += sum(map(len, filter(None, plan.writes.values())))
        self._batch.erases |= plan.erases
        self.add(*plan.records, on_behalf_of=address)

    def add(self, *records: Outgoing, on_behalf_of: Address | None = None) -> None:
        """Have the next commit carry `records`, with whatever the store and the offsets now say."""
        batch = self._batch
        batch.records += records
        for record in records:
            batch.size += len(record.value)
            if record.is_awaited:
                batch.awaited_by.add(on_behalf_of or record.key)
        self._changed.set()
        if batch.awaited_by or batch.size > _BACKED_UP_BYTES:
            self._hurry.set()

    def on_commit(self, callback: Callable[[], None]) -> None:
        self._batch.on_commit.append(callback)

    def abandon(self, error: BaseException) -> None:
        """Make `run` raise `error` without committing again."""
        self._failure = error
        self.close()

    def close(self) -> None:
        """Make `run` return after one more commit."""
        self._is_closing = True
        self._changed.set()
        self._hurry.set()

    def keep_up(self) -> None:
        """Let the cache and the lag of a partition that has gone quiet catch up."""
        if time.monotonic() - self._saved_at > _SAVE_EVERY_S and not self._is_saved:
            self._changed.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._changed.wait()
            if not self._hurry.is_set():
                holding = loop.call_later(_HOLD_S, self._hurry.set)
                await self._hurry.wait()
                holding.cancel()
            if self._failure:
                raise self._failure
            self._changed.clear()
            self._hurry.clear()
            batch, self._batch, is_last = self._batch, _Batch(), self._is_closing
            await self._commit(batch, save=is_last or batch.erases)
            if is_last:
                return
            if len(batch.awaited_by) >= _BUSY_FROM:
                await asyncio.sleep(min(len(batch.awaited_by) * _PACE_S_EACH, _MAX_PACE_S))

    async def _commit(self, batch: _Batch, *, save: bool) -> None:
        save |= time.monotonic() - self._saved_at > _SAVE_EVERY_S
        offsets = dict(self.offsets)
        checkpoint = Checkpoint(self._checkpoint.lineage, self._checkpoint.partitions, offsets)
        state = [*self.store.begin_commit(), (formats.CHECKPOINT_KEY, formats.encode(checkpoint))]
        by_partition: dict[tuple[str, int], list[Any]] = defaultdict(list)
        by_partition[self._state] = [(key, value, formats.HEADERS) for key, value in state]
        for record in batch.records:
            by_partition[record[:2]].append(record[2:5])
        await self._divert_undeliverable(by_partition)

        await self._producer.begin_transaction()
        # Every send is awaited, because aiokafka commits a transaction even if one of them failed.
        ends = await self._send(by_partition)
        if save:
            await self._report_lag(offsets)
        await self._producer.commit_transaction()

        self.store.end_commit(time.time())
        self._checkpoint_offset, self._is_saved = ends[self._state] - 1, save
        if save:
            self._cache.save(checkpoint.lineage, self._checkpoint_offset, scrub=batch.erases)
            self._saved_at = time.monotonic()
        for callback in batch.on_commit:
            callback()

    async def _send(self, records: dict[tuple[str, int], list[Any]]) -> dict[tuple[str, int], int]:
        """Return the offset after the last record of each partition."""
        builders = [
            (round_number, target, builder)
            for target, values in records.items()
            for round_number, builder in enumerate(self._build(values))
        ]
        # First batches go first, so that all partitions join the transaction in one request.
        builders.sort(key=lambda entry: entry[0])
        sending, ends = [], {}
        try:
            for _, (topic, partition), builder in builders:
                sending.append(await self._producer.send_batch(builder, topic, partition=partition))
            for (_, target, builder), sent in zip(builders, sending, strict=True):
                try:
                    ends[target] = (await sent).offset + builder.record_count()
                except MessageSizeTooLargeError:
                    self._limit.bytes = min(self._limit.bytes, builder.size() // 2)
                    log.error("Raise the topic's max.message.bytes", topic=target[0])
                    raise
        finally:
            for sent in sending:
                if not sent.cancel() and not sent.cancelled():
                    sent.exception()  # The first error is enough.
        return ends

    def _build(self, records: list[Any]) -> Iterator[BatchBuilder]:
        builder = self._producer.create_batch()
        for key, value, headers in records:
            while builder.append(timestamp=None, key=key, value=value, headers=headers) is None:
                yield builder
                builder = self._producer.create_batch()
        yield builder

    async def _divert_undeliverable(self, records: dict[tuple[str, int], list[Any]]) -> None:
        """A client can lose its topics while it has open turns. That must not stop the rest."""
        for topic, partition in list(records):
            try:
                await self._producer.partitions_for(topic)
            except TopicAuthorizationFailedError:
                if topic in (self._state.topic, self._config.names.dead_letters):
                    raise
                origin, cause = (topic, partition, None), "The generator may not write the topic."
                for key, value, _ in records.pop((topic, partition)):
                    diverted = self.outbox.dead_letter(origin, key, value, cause)
                    records[diverted[:2]].append(diverted[2:5])

    async def _report_lag(self, offsets: dict[str, int]) -> None:
        """For lag tools only: nothing is ever read from this group."""
        topics = input_topics(self._config)
        partition, group = self._state.partition, f"{self._config.names.prefix(GENERATOR)}lag"
        known = {TopicPartition(t, partition): offsets[t] for t in topics if t in offsets}
        if known:
            await self._producer.send_offsets_to_transaction(known, group)


def input_topics(config: Config) -> list[str]:
    names = config.names
    return [
        *map(names.results, config.executors),
        names.forwarded,
        *map(names.requests, config.clients),
    ]
