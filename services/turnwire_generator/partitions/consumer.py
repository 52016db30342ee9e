"""Reads some of the input topics, for every partition that is being served.

All that is fetched goes into its topic's backlog at once, as aiokafka would fetch no other topic
until it was used up. The topics then take turns, each for a slice of time.
"""

import asyncio
import time

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from turnwire.runtime import kafka
from turnwire_generator.commit.scheduler import CommitScheduler
from turnwire_generator.partitions.backlog import Backlog
from turnwire_generator.partitions.partition import Partition
from turnwire_generator.partitions.shared import Shared
from turnwire_generator.telemetry import metrics

_SLICE_S = 0.001
"""For reading between two rounds of the event loop, of which a commit takes a few dozen."""
_SHARED_SLICES = 4
"""For a topic that all clients' records pass through, so that no backlog builds up there."""
_BACKLOG_BYTES = 8 * 1024 * 1024
"""The topics that have a backlog share this. One that is over its part is not fetched."""
_POLL_MS = 250
_IDLE_MS = 5


class InputConsumer:
    """Requests and results each have one, so that a burst of requests holds up no open turn."""

    def __init__(
        self,
        shared: Shared,
        topics: list[str],
        serving: dict[int, Partition],
        scheduler: CommitScheduler,
    ) -> None:
        self.consumer: AIOKafkaConsumer = kafka.consumer(
            shared.kafka,
            auto_offset_reset="none",
            fetch_max_wait_ms=_POLL_MS,
            max_partition_fetch_bytes=256 * 1024,
        )
        self._offsets = shared.offsets
        self._throttle = shared.quotas.throttle
        self._clients = {shared.config.names.requests(name): name for name in shared.config.clients}
        self._forwarded = shared.config.names.forwarded
        self._backlogs: dict[str, Backlog] = {}
        """By topic, the one whose turn is next first."""
        self._paused: set[str] = set()
        self._positions_due_at = 0.0
        for topic in topics:
            metrics.LOST_RECORDS.labels(topic)
        self._topics = topics
        self._serving = serving
        self._scheduler = scheduler

    def reassign(self) -> None:
        """`assign` forgets every position, so all are set again before anything can be fetched."""
        positions = {
            TopicPartition(topic, number): partition.pending.offsets.get(topic, 0)
            for number, partition in self._serving.items()
            for topic in self._topics
        }
        self._backlogs.clear()
        self._paused.clear()
        self.consumer.assign(list(positions))
        for source, offset in positions.items():
            self.consumer.seek(source, offset)

    async def run(self) -> None:
        timeout_ms = _POLL_MS
        while True:
            try:
                batches = await self.consumer.getmany(timeout_ms=timeout_ms)
            except OffsetOutOfRangeError as error:
                await self._pass_gap(error.args[0])
                continue
            for source, records in batches.items():
                self._backlogs.setdefault(source.topic, Backlog()).add(source, records)
            has_read = not self._scheduler.is_backed_up and self._read_a_slice()
            timeout_ms = (0 if has_read else _IDLE_MS) if self._backlogs else _POLL_MS
            self._limit_backlogs()
            if time.monotonic() > self._positions_due_at:
                await self._note_positions()
            await asyncio.sleep(0)  # With a backlog, `getmany` never yields.

    def _read_a_slice(self) -> bool:
        """Return False if there is nothing to read, except for those that rest."""
        topic = next((topic for topic in self._backlogs if not self._rests(topic)), None)
        if topic is None:
            return False
        backlog, account = self._backlogs.pop(topic), self._clients.get(topic, topic)
        until = time.monotonic() + _SLICE_S * (1 if topic in self._clients else _SHARED_SLICES)
        while backlog:
            record = backlog.take()
            self._throttle.meter(account, self._serving[record.partition].absorb, topic, [record])
            if time.monotonic() > until:
                break
        if backlog:
            self._backlogs[topic] = backlog
        return True

    def _rests(self, topic: str) -> bool:
        """What is forwarded was charged to its client where it was first read."""
        return (
            topic != self._forwarded and self._throttle.rest_s(self._clients.get(topic, topic)) > 0
        )

    def _limit_backlogs(self) -> None:
        count = len(self._backlogs)
        full = {
            t for t, backlog in self._backlogs.items() if backlog.bytes * count > _BACKLOG_BYTES
        }
        if full != self._paused:
            self.consumer.pause(*self._sources(full - self._paused))
            self.consumer.resume(*self._sources(self._paused - full))
            self._paused = full

    def _sources(self, topics: set[str]) -> list[TopicPartition]:
        return [TopicPartition(topic, number) for topic in topics for number in self._serving]

    async def _note_positions(self) -> None:
        """Every position is set, so this never yields."""
        self._positions_due_at = time.monotonic() + _POLL_MS / 1000
        for source in self.consumer.assignment():
            if not ((backlog := self._backlogs.get(source.topic)) and backlog.has(source)):
                position = await self.consumer.position(source)
                self._serving[source.partition].reach(source.topic, position)

    async def _pass_gap(self, missing: dict[TopicPartition, int]) -> None:
        # What was fetched before the gap is in Kafka no more, so it must be absorbed first.
        for source in missing:
            backlog = self._backlogs.get(source.topic)
            while backlog and backlog.has(source):
                record = backlog.take()
                self._serving[record.partition].absorb(source.topic, [record])
        # Not one that is restored meanwhile, which may be further on.
        serving = dict(self._serving)
        for source, start in (await self._offsets.starts(list(missing))).items():
            if partition := serving.get(source.partition):
                partition.restart_at(source.topic, start)
        self.reassign()
