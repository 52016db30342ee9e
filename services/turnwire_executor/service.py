"""Builds an executor, and shares the partitions of its calls with its other replicas."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata
from faststream import AckPolicy
from pydantic import ValidationError

from turnwire.errors import SetupError
from turnwire.runtime import kafka
from turnwire.runtime.broker import make_broker
from turnwire.runtime.kafka import Cluster, Reader
from turnwire.runtime.masking import Mask
from turnwire.runtime.settings import ServiceSettings
from turnwire.runtime.tracing import Tracing
from turnwire_executor import metrics
from turnwire_executor.claims import Claims
from turnwire_executor.job import ReplicaParts
from turnwire_executor.partition import CallPartition
from turnwire_executor.progress import PartitionProgress
from turnwire_executor.publisher import Publisher
from turnwire_executor.quarantine import Quarantine
from turnwire_executor.served import ServedTools, Source
from turnwire_schemas.calls import Catalog
from turnwire_schemas.names import executor_principal

log = structlog.get_logger()

_COMMIT_EVERY_S = 0.5
_HAND_OVER_S = 2
_SESSION_S = kafka.MEMBERSHIP["session_timeout_ms"] / 1000


class Executor(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        name: str,
        cluster: Cluster,
        settings: ServiceSettings,
        tools: ServedTools,
        partitions: int,
    ) -> None:
        names = cluster.settings.names
        self._cluster = cluster
        self._drain_s = settings.drain_s
        self._claims_topic = names.claims(name)
        self._group = f"{names.prefix(executor_principal(name))}workers"
        self._broker = make_broker(cluster.settings, logger=None)
        limit = cluster.settings.limits.record
        self._publisher = Publisher(self._broker, names, name, partitions, limit)
        self._replica = ReplicaParts(tools, self._publisher, Quarantine())
        # It has no handler: FastStream's acknowledgement would commit past calls that still run.
        self._subscriber = self._broker.subscriber(
            names.calls(name),
            group_id=self._group,
            group_instance_id=settings.instance,
            listener=self,
            ack_policy=AckPolicy.MANUAL,
            **kafka.READING,
            **kafka.MEMBERSHIP,
        )
        self._tasks = asyncio.TaskGroup()
        self._owned: dict[TopicPartition, CallPartition] = {}
        self._partition_tasks: set[asyncio.Task[None]] = set()
        self._assigned: set[TopicPartition] | None = None
        self._opening: asyncio.Task[None] | None = None
        self._committed: dict[TopicPartition, OffsetAndMetadata] = {}
        self._member_at = 0.0
        """When it was last known to be in its group, by an assignment or a commit."""
        self._is_leaving = False
        metrics.OPEN_CALLS.set_function(lambda: sum(map(len, self._owned.values())))

    @property
    def is_ready(self) -> bool:
        return self._assigned == self._owned.keys()

    @property
    def _consumer(self) -> AIOKafkaConsumer:
        return self._subscriber.consumer

    async def run(self, stopping: asyncio.Event) -> None:
        async with self._tasks:
            await self._broker.connect()
            if self._replica.tools.have_changed.is_set():
                await self._announce()
            await self._broker.start()
            work = (self._poll(), self._keep_progress(), self._announce_changes())
            loops = [self._tasks.create_task(loop) for loop in work]
            await stopping.wait()
            await self._drain(loops)
        await asyncio.wait([asyncio.create_task(self._broker.stop())], timeout=2)

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._assigned = None
        if self._opening:
            self._opening.cancel()
        for calls in self._owned.values():
            calls.lose_touch()
        await self._commit()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        log.info("Assigned", partitions=sorted(partition for _, partition in assigned))
        self._check_session()
        self._assigned, self._committed, self._member_at = assigned, {}, time.monotonic()
        for partition in self._owned.keys() - assigned:
            self._owned.pop(partition).close()
        for partition, calls in self._owned.items():
            self._consumer.seek(partition, calls.position)
        if new := assigned - self._owned.keys():
            self._consumer.pause(*new)
            if not self._is_leaving:
                self._opening = self._tasks.create_task(self._open_owned(new))

    async def _announce(self) -> None:
        tools = self._replica.tools
        tools.have_changed.clear()
        # Whoever wrote a module can mend it. A server's odd tool must not stop its executor.
        await self._publisher.catalog(tools.catalog, must_be_whole=tools.are_fixed)

    async def _announce_changes(self) -> None:
        while await self._replica.tools.have_changed.wait():
            await self._announce()

    async def _open_owned(self, partitions: set[TopicPartition]) -> None:
        commits, ends = await self._read_offsets(partitions)
        for partition in partitions if not self._is_leaving else ():
            progress = PartitionProgress.from_commit(commits[partition])
            number = partition.partition
            open_reader = partial(self._open_claims, number)
            claims = Claims(number, progress.claims_from, open_reader, self._publisher)
            calls = CallPartition(progress, ends[partition], claims, self._replica)
            task = self._tasks.create_task(calls.run())
            self._partition_tasks.add(task)
            task.add_done_callback(self._partition_tasks.discard)
            self._owned[partition] = calls
            self._consumer.seek(partition, calls.position)
            self._consumer.resume(partition)

    def _open_claims(self, number: int, start: int) -> AbstractAsyncContextManager[Reader]:
        partition = TopicPartition(self._claims_topic, number)
        return Reader.open(self._cluster.settings, [partition], start={partition: start})

    async def _read_offsets(
        self, partitions: set[TopicPartition]
    ) -> tuple[dict[TopicPartition, OffsetAndMetadata], dict[TopicPartition, int]]:
        """The commits and the ends. The consumer's own `committed` leaves out the metadata."""
        while True:
            try:
                commits: dict[TopicPartition, OffsetAndMetadata]
                commits = await self._cluster.admin.list_consumer_group_offsets(
                    self._group, partitions=list(partitions)
                )
                if commits.keys() == partitions:  # It is empty while the coordinator loads.
                    return commits, await self._consumer.end_offsets(list(partitions))
            except KafkaError as error:
                log.warning("Cannot read the group's offsets yet", cause=str(error))
            await asyncio.sleep(0.2)

    async def _poll(self) -> None:
        while True:
            batches = await self._consumer.getmany(timeout_ms=60_000)
            for partition, records in batches.items():
                if (calls := self._owned.get(partition)) is not None:
                    self._check_session()
                    for record in records:
                        calls.absorb(record)
                    await self._note_position(partition, calls)

    def _check_session(self) -> None:
        if time.monotonic() > self._member_at + _SESSION_S:
            for calls in self._owned.values():
                calls.may_have_moved = True

    async def _note_position(self, partition: TopicPartition, calls: CallPartition) -> None:
        if self._assigned and (end := self._consumer.last_stable_offset(partition)) is not None:
            calls.reach(await self._consumer.position(partition), end)

    async def _keep_progress(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_EVERY_S)
            for partition, calls in list(self._owned.items()):
                await self._note_position(partition, calls)
            if self._assigned:
                await self._commit()

    async def _commit(self) -> None:
        is_leaving = self._is_leaving or self._assigned is None
        commits = {
            partition: calls.progress(is_leaving=is_leaving).to_commit()
            for partition, calls in self._owned.items()
        }
        self._check_session()
        sent_at = time.monotonic()
        needs_proof = bool(commits) and sent_at > self._member_at + _SESSION_S / 2
        if commits == self._committed and not needs_proof:
            return
        try:
            await asyncio.wait_for(self._consumer.commit(commits), 2)
        except (KafkaError, TimeoutError) as error:
            log.info("Progress was not committed", cause=type(error).__name__)
        else:
            self._committed, self._member_at = commits, sent_at

    async def _drain(self, loops: list[asyncio.Task[None]]) -> None:
        """Finish the calls that have begun. The partitions do not wait for slow ones."""
        self._is_leaving = True
        for calls in self._owned.values():
            calls.close()
        await self._wait_for_owned(_HAND_OVER_S)
        if self._partition_tasks:
            with suppress(TimeoutError):  # This is no crash, so it must not count against them.
                await asyncio.wait_for(
                    self._publisher.clear(self._publisher.process, "stopping"), 1
                )
        await self._commit()
        for task in filter(None, (*loops, self._opening)):
            task.cancel()
        await asyncio.wait([asyncio.create_task(self._subscriber.stop())], timeout=2)
        log.info("Handed over")  # `turnwire dev` starts the successor when it reads this.
        await self._wait_for_owned(self._drain_s)
        for task in self._partition_tasks:
            task.cancel()

    async def _wait_for_owned(self, timeout_s: float) -> None:
        if self._partition_tasks:
            await asyncio.wait(self._partition_tasks, timeout=timeout_s)


@asynccontextmanager
async def wire(
    name: str,
    source: Source,
    mask: Mask,
    cluster: Cluster,
    settings: ServiceSettings,
    tracing: Tracing,
) -> AsyncIterator[Executor]:
    names = cluster.settings.names
    calls, claims = names.calls(name), names.claims(name)
    counts = await cluster.partition_counts(
        [calls, claims, names.results(name), names.catalog(name)]
    )
    if counts[calls] != counts[claims]:
        raise SetupError(
            f"{calls} has {counts[calls]} partitions and {claims} has {counts[claims]}. "
            "A call's claim goes to the partition of the same number, so they must be equal."
        )
    tools = ServedTools(mask, tracing)
    async with source(tools):
        if not tools.are_fixed:
            await _recall(names.catalog(name), cluster, tools)
        yield Executor(name, cluster, settings, tools, counts[claims])


async def _recall(topic: str, cluster: Cluster, tools: ServedTools) -> None:
    """Read what was announced before this replica started, as calls may have been made from it."""
    async with Reader.open(cluster.settings, await cluster.partitions(topic)) as reader:
        async for records in reader.catch_up():
            for record in records:
                with suppress(ValidationError):  # The generator has ignored it too.
                    tools.remember(Catalog.decode(record.value))
