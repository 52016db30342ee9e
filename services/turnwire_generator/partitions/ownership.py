"""Which partitions this replica owns.

The group subscribes to one topic, only to share out partition numbers: no assignor keeps topics
together while replicas' subscriptions differ, as when an executor is being added. A partition that
a rebalance gives back is never interrupted. One that fails is taken over again only under a fresh
assignment, so that a replica that was replaced does not fence its successor for ever.
"""

import asyncio
import os
import sqlite3

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from turnwire.errors import SetupError
from turnwire.runtime import kafka, sqlite
from turnwire_generator.commit.scheduler import CommitScheduler
from turnwire_generator.commit.writer import Writer
from turnwire_generator.partitions import rollout
from turnwire_generator.partitions.consumer import InputConsumer
from turnwire_generator.partitions.partition import Partition
from turnwire_generator.partitions.shared import Shared
from turnwire_generator.state.cache import cache_file
from turnwire_generator.telemetry import metrics
from turnwire_generator.topics import request_topics, result_topics

log = structlog.get_logger()

_DRAIN_S = 10
_REJOIN_AFTER_S = 0.3


class Ownership(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, shared: Shared, instance: str | None) -> None:
        self.serving: dict[int, Partition] = {}
        self._shared = shared
        self._names = shared.config.names
        self._assigned: set[int] | None = None
        self._tenures: dict[int, asyncio.Task[None]] = {}
        self._tasks = asyncio.TaskGroup()
        self._must_rejoin = False
        self._is_leaving = False
        self._replica = instance or os.urandom(8).hex()
        self._scheduler = CommitScheduler()
        self._writer: Writer | None = None
        self._loops: list[asyncio.Task[None]] = []
        self._consumers = (
            InputConsumer(shared, request_topics(shared.config), self.serving, self._scheduler),
            InputConsumer(shared, result_topics(shared.config), self.serving, self._scheduler),
        )
        self._member: AIOKafkaConsumer = kafka.consumer(
            shared.kafka,
            group_id=rollout.group_of(shared.config),
            client_id=rollout.client_id_of(shared.config),
            group_instance_id=instance,
            **kafka.MEMBERSHIP,
        )

    @property
    def is_ready(self) -> bool:
        return self._assigned == self.serving.keys()

    async def run(self, stopping: asyncio.Event) -> None:
        requests, results = self._consumers
        async with (
            kafka.started(requests.consumer),
            kafka.started(results.consumer),
            kafka.started(self._member),
            self._tasks,
        ):
            self._reassign()
            self._member.subscribe([self._names.forwarded], listener=self)
            endless = requests.run(), results.run(), self._stay_member()
            self._loops += map(self._tasks.create_task, endless)
            await stopping.wait()
            await self._drain()
            for task in (*self._loops, *self._tenures.values()):
                task.cancel()

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """Carry on: most come back, and a new owner fences this one before it reads."""

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._member.pause(*assigned)
        self._assigned = {partition.partition for partition in assigned}
        self._shared.quotas.part = max(len(assigned), 1) / self._shared.config.partitions
        log.info("Assigned", partitions=sorted(self._assigned))
        for number in range(self._shared.config.partitions):
            tenure = self._tenures.get(number)
            if number not in self._assigned:
                if tenure and not tenure.cancelling():
                    tenure.cancel()
                # A copy that is no longer kept up would miss erasures.
                self._delete_cache(number)
            elif not self._is_leaving and (not tenure or tenure.done() or tenure.cancelling()):
                self._tenures[number] = self._tasks.create_task(self._own(number, after=tenure))

    async def _own(self, number: int, after: asyncio.Task[None] | None) -> None:
        if after:
            await asyncio.wait([after])
        try:
            async with Partition.open(self._shared, number, self._live_writer()) as partition:
                self.serving[number] = partition
                try:
                    self._reassign()
                    # A catalog that came during the restore did not find this partition serving.
                    partition.conversations.resume_all()
                    log.info(
                        "Serving", partition=number, open=len(partition.conversations.tracker.open)
                    )
                    await partition.run()
                finally:
                    del self.serving[number]
                    self._reassign()
        except SetupError:
            raise
        except Exception as error:
            sqlite.stop_if_unwritable(error, self._shared.cache_dir)
            log.warning("Dropping a partition, to restore it", partition=number, exc_info=True)
            metrics.PARTITION_RESTARTS.inc()
            if isinstance(error, sqlite3.DatabaseError):
                self._delete_cache(number)
            self._must_rejoin = True
        finally:
            self._shared.quotas.open_turns.pop(number, None)

    def _live_writer(self) -> Writer:
        if self._writer is None or self._writer.failure:
            shared = self._shared
            self._writer = Writer(
                shared.config, shared.kafka, shared.record_limit, self._replica, self._scheduler
            )
            self._loops = [loop for loop in self._loops if not loop.done()]
            self._loops.append(self._tasks.create_task(self._writer.run()))
        return self._writer

    def _delete_cache(self, number: int) -> None:
        sqlite.delete_cache(cache_file(self._shared.cache_dir, self._names.state, number))

    def _reassign(self) -> None:
        for inputs in self._consumers:
            inputs.reassign()

    async def _stay_member(self) -> None:
        """Polling is how the group's errors surface, and how it knows that a member is alive."""
        while True:
            await self._member.getmany(timeout_ms=int(_REJOIN_AFTER_S * 1000))
            if self._must_rejoin:
                self._must_rejoin = False
                kafka.rejoin(self._member)

    async def _drain(self) -> None:
        """Let running model calls finish and start no more. The next owner picks up the rest."""
        self._is_leaving = True
        running: set[asyncio.Task[None]] = set()
        for queue in self._shared.queues.values():
            queue.limit = 0
            running |= queue.tasks
        if running:
            await asyncio.wait(running, timeout=_DRAIN_S)
        if ending := [tenure for tenure in self._tenures.values() if tenure.cancel()]:
            await asyncio.wait(ending, timeout=5)
