"""One owned partition: partition n of every input topic, and the conversations that hash to it.

It is taken over first, which fences the previous owner and reads the state. Only then are the
inputs read, from the offsets that the state holds.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import cached_property, partial
from typing import NoReturn

import structlog
from aiokafka import TopicPartition
from pydantic import ValidationError

from turnwire.runtime import kafka
from turnwire.runtime.kafka import KafkaRecord
from turnwire_generator.commit.outbox import Outbox, dead_letter
from turnwire_generator.commit.pending import PendingCommit
from turnwire_generator.commit.writer import Writer
from turnwire_generator.conversation.commands import Publish
from turnwire_generator.conversation.inputs import Resumed
from turnwire_generator.conversation.transition import moment
from turnwire_generator.partitions.clock import Clock
from turnwire_generator.partitions.conversations import Conversations
from turnwire_generator.partitions.expiry import Expiry
from turnwire_generator.partitions.intake import Unreadable
from turnwire_generator.partitions.results import ResultReader
from turnwire_generator.partitions.shared import Shared
from turnwire_generator.partitions.takeover import take_over
from turnwire_generator.reads.reader import QueryReader
from turnwire_generator.state import formats, migrations
from turnwire_generator.state.cache import Cache, cache_file
from turnwire_generator.telemetry import metrics
from turnwire_schemas.base import explain
from turnwire_schemas.events import Error, ErrorCode, RequestRejected

log = structlog.get_logger()

_TICK_S = 0.1


class Partition:
    def __init__(self, shared: Shared, number: int, pending: PendingCommit) -> None:
        self.number = number
        self.pending = pending
        self._clock = Clock(shared.config, pending, shared.offsets.ends)
        self.conversations = Conversations(shared, number, pending, self._clock)
        self._expiry = Expiry(shared, pending, self._clock, self.conversations)
        self._results = ResultReader(shared.config, pending, self.conversations)
        self._shared = shared
        config, names = shared.config, shared.config.names
        self._readers: dict[str, Callable[[KafkaRecord], None]] = {
            names.forwarded: self._on_forwarded,
            **{names.requests(name): partial(self._on_request, name) for name in config.clients},
            **{names.results(name): partial(self._on_result, name) for name in config.executors},
        }

    @classmethod
    @asynccontextmanager
    async def open(cls, shared: Shared, number: int, writer: Writer) -> AsyncIterator["Partition"]:
        state = TopicPartition(shared.config.names.state, number)
        with closing(Cache(cache_file(shared.cache_dir, *state))) as cache:
            checkpoint = await take_over(shared, state, cache, writer)
            outbox = Outbox(shared.config, number, shared.record_limit)
            partition = cls(
                shared, number, PendingCommit(state, cache, checkpoint, outbox, writer.scheduler)
            )
            async with writer.writing(partition.pending):
                try:
                    await partition.resume()
                    yield partition
                finally:
                    partition.conversations.model_calls.abort_all()

    @cached_property
    def _queries(self) -> QueryReader:
        shared = self._shared
        return QueryReader(shared.config, self.pending, shared.reads, shared.answers)

    async def resume(self) -> None:
        for count, address in enumerate(self.pending.store.open_conversations(), 1):
            self.conversations.feed(address, Resumed())
            if count % 500 == 0:
                await asyncio.sleep(0)

    async def run(self) -> NoReturn:
        """Serve until cancelled, or raise the error that its pending commit was abandoned for."""
        clock = asyncio.create_task(self._keep_time())
        try:
            await self.pending.until_abandoned()
        finally:
            clock.cancel()

    def absorb(self, topic: str, records: list[KafkaRecord]) -> None:
        try:
            read = self._readers[topic]
            for record in records:
                read(record)
            self.pending.offsets[topic] = records[-1].offset + 1
            self.pending.touch()
        except Exception as error:
            self.pending.abandon(error)

    def reach(self, topic: str, position: int) -> None:
        """Move past transaction markers and aborted records, which `absorb` never sees."""
        if position > self.pending.offsets.get(topic, 0):
            self.pending.offsets[topic] = position
            self.pending.touch()

    def restart_at(self, topic: str, start: int) -> None:
        """Report that the next record is no longer in Kafka, and go on with the first that is."""
        offset = self.pending.offsets.get(topic, 0)
        self.pending.offsets[topic] = start
        if topic == self._shared.config.names.forwarded and start == offset + 1:
            return  # Only a transaction marker, which a version 1 checkpoint stops short of.
        if start > offset:
            metrics.LOST_RECORDS.labels(topic).inc(start - offset)
            cause = (
                f"Kafka deleted {start - offset} records, from offset {offset} to {start - 1}, "
                "before a generator had read them."
            )
        else:
            cause = f"The topic ends before offset {offset}: it was cut short, or made anew."
        self._dead_letter((topic, self.number, offset), cause)

    def _on_request(self, client: str, record: KafkaRecord) -> None:
        reading = self._shared.intake.read(client, record)
        if isinstance(reading, Unreadable):
            if not self._queries.take(client, record):
                self._reject(client, reading)
                self._dead_letter(_origin(record), reading.error.message, record)
            return
        self._shared.reads.note_work()
        address, arrival = reading
        owner = kafka.partition_of(address.conversation_id, self._shared.config.partitions)
        if owner == self.number:
            self.conversations.feed(address, arrival)
            return
        forwarded = self.pending.outbox.forward(address, arrival)
        if (size := len(forwarded.value)) > self._shared.record_limit.bytes:
            error = Error.of(ErrorCode.TOO_LARGE, self._shared.record_limit.problem(size))
            forwarded = self.pending.outbox.forward(address, arrival.refused(error))
        self.pending.send(forwarded)

    def _on_forwarded(self, record: KafkaRecord) -> None:
        migrations.check_version(record)
        if record.key == formats.PROBE_KEY:
            self._clock.on_probe(formats.decode_probe(record.value))
        elif record.key == formats.REPORT_KEY:
            self._results.read_forwarded(formats.decode_report(record.value))
        else:
            self.conversations.feed(*formats.decode_arrival(record.value))

    def _on_result(self, executor: str, record: KafkaRecord) -> None:
        self._shared.reads.note_work()
        try:
            self._results.read(executor, record.value or b"")
        except ValidationError as error:
            cause = f"The result is unreadable: {explain(error)}"
            self._dead_letter(_origin(record), cause, record)

    def _reject(self, client: str, unreadable: Unreadable) -> None:
        event = RequestRejected(
            conversation_id=None,
            request_id=unreadable.request_id,
            time=moment(time.time()),
            seq=None,
            error=unreadable.error,
        )
        self.pending.send(self.pending.outbox.event(client, Publish(event, unreadable.ticket)))

    def _dead_letter(
        self, origin: tuple[str, int, int], cause: str, record: KafkaRecord | None = None
    ) -> None:
        log.warning("A record went to the dead letters", cause=cause, origin=origin)
        metrics.DEAD_LETTERS.inc()
        key, value = (record.key, record.value or b"") if record else (None, None)
        names, limit = self._shared.config.names, self._shared.record_limit
        self.pending.send(dead_letter(names, limit, origin, (key, value), cause))

    async def _keep_time(self) -> None:
        try:
            async with asyncio.TaskGroup() as questions:
                while True:
                    await asyncio.sleep(_TICK_S)
                    self._clock.advance(questions)
                    await self.conversations.timers.pass_time()
                    await self._expiry.sweep()
        except* Exception as errors:
            self.pending.abandon(errors.exceptions[0])


def _origin(record: KafkaRecord) -> tuple[str, int, int]:
    return record.topic, record.partition, record.offset
