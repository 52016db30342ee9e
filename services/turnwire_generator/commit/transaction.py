"""Sends the records of one transaction, a batch for each partition."""

from collections import defaultdict
from collections.abc import Iterable

import structlog
from aiokafka import AIOKafkaProducer
from aiokafka.errors import MessageSizeTooLargeError, TopicAuthorizationFailedError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.structs import RecordMetadata

from turnwire.runtime.batches import Content, Target, in_batches
from turnwire_generator.commit.outbox import Outgoing, RecordLimit, dead_letter
from turnwire_generator.state import formats
from turnwire_schemas.names import Names

log = structlog.get_logger()


class Transaction:
    def __init__(self, producer: AIOKafkaProducer, names: Names, limit: RecordLimit) -> None:
        self._producer = producer
        self._names = names
        self._limit = limit
        self._records: dict[Target, list[Content]] = defaultdict(list)
        self._has_begun = False

    async def join(self, targets: Iterable[Target]) -> None:
        """Begin it early, on these partitions. It holds up no reader until it has records.

        aiokafka joins a partition for any batch, and does not send one that is empty.
        """
        await self._begin()
        await self._deliver([(target, self._new_batch()) for target in targets])

    def add(self, records: Iterable[Outgoing]) -> None:
        for each in records:
            self._records[each.topic, each.partition].append((each.key, each.value, each.headers))

    def add_state(self, state: Target, writes: list[tuple[bytes, bytes | None]]) -> None:
        self._records[state] = [(key, value, formats.HEADERS) for key, value in writes]

    async def send(self) -> dict[Target, int]:
        """Return the offset of each partition's last record."""
        await self._divert_undeliverable()
        await self._begin()
        batches = [
            (round_number, (target, batch))
            for target, records in self._records.items()
            for round_number, batch in enumerate(in_batches(records, self._new_batch))
        ]
        # First batches go first, so that all partitions join the transaction in one request.
        batches.sort(key=lambda entry: entry[0])
        in_order = [each for _, each in batches]
        sent = zip(in_order, await self._deliver(in_order), strict=True)
        return {target: first.offset + batch.record_count() - 1 for (target, batch), first in sent}

    async def _begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            await self._producer.begin_transaction()

    async def _deliver(self, batches: list[tuple[Target, BatchBuilder]]) -> list[RecordMetadata]:
        """Every send is awaited, because aiokafka commits a transaction even if one failed."""
        sending, receipts = [], []
        try:
            for (topic, partition), batch in batches:
                sending.append(await self._producer.send_batch(batch, topic, partition=partition))
            for (target, batch), sent in zip(batches, sending, strict=True):
                try:
                    receipts.append(await sent)
                except MessageSizeTooLargeError:
                    self._limit.bytes = min(self._limit.bytes, batch.size() // 2)
                    log.error("Raise the topic's max.message.bytes", topic=target[0])
                    raise
        finally:
            for sent in sending:
                if not sent.cancel() and not sent.cancelled():
                    sent.exception()  # The first error is enough.
        return receipts

    async def _divert_undeliverable(self) -> None:
        """A client can lose its topics while it has open turns. That must not stop the rest."""
        names, cause = self._names, "The generator may not write the topic."
        for topic in {topic for topic, _ in self._records} - {names.state, names.dead_letters}:
            try:
                await self._producer.partitions_for(topic)
            except TopicAuthorizationFailedError:
                for target in [target for target in self._records if target[0] == topic]:
                    self.add(
                        dead_letter(names, self._limit, (*target, None), record[:2], cause)
                        for record in self._records.pop(target)
                    )

    def _new_batch(self) -> BatchBuilder:
        return BatchBuilder(self._limit.batch_bytes, 0, is_transactional=True)
