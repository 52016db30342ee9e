"""Keeps the index up with Kafka.

It reads in rounds, a few a second, so that its cost is per batch and no turn waits for it.
A query asks for a round of its own first, and so sees every event that was committed before it,
whichever replica took the request that caused it.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Self

import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from turnwire.runtime import kafka, sqlite
from turnwire.runtime.kafka import Cluster
from turnwire.runtime.waiting import wait_at_most
from turnwire_gateway.errors import unavailable
from turnwire_gateway.index import writing
from turnwire_gateway.index.database import Database
from turnwire_gateway.index.writing import Bookmark
from turnwire_schemas.config import Config

log = structlog.get_logger()

_ROUND_S = 0.5
_RETRY_S = 1
_EXPIRY_S = 10
_PATIENCE_S = 5
_RECORDS_AT_ONCE = 200
"""Decoding this many holds the event loop for about a millisecond."""


class Index:
    def __init__(self, database: Database, retention_s: float) -> None:
        self.database = database
        self._retention_s = retention_s
        self._followers: dict[str, _Follower] = {}
        self._has_stopped = False

    @classmethod
    @asynccontextmanager
    async def open(
        cls, clusters: Mapping[str, Cluster], config: Config, *, folder: Path | None
    ) -> AsyncIterator[Self]:
        """Carry on from the file in `folder`, if all of it came from these clients' topics."""
        async with AsyncExitStack() as stack:
            index = cls(stack.enter_context(closing(Database(folder))), config.kafka.retention_s)
            for client, cluster in clusters.items():
                follower = _Follower.open(cluster, index.database, config)
                index._followers[client] = await stack.enter_async_context(follower)
            followers = index._followers.values()
            bookmarks = await index.database.run(writing.bookmarks)
            if sum([await each.recognises(bookmarks) for each in followers]) < len(bookmarks):
                log.info("Rebuilding the index", cause="Kafka no longer has what it last read")
                index.database.clear()
                bookmarks = []
            for each in followers:
                each.resume(bookmarks)
            await index._expire()
            # The last process may have died between an erasure and its scrub.
            await index.database.run(sqlite.scrub)
            yield index

    @property
    def is_built(self) -> bool:
        return all(follower.has_caught_up for follower in self._followers.values())

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for follower in self._followers.values():
                    tasks.create_task(follower.run())
                while True:
                    await asyncio.sleep(_EXPIRY_S)
                    await self._expire()
        finally:
            self._has_stopped = True
            for follower in self._followers.values():
                follower.release()

    async def catch_up(self, clients: Iterable[str]) -> None:
        """Return once the index has every event that these clients have now."""
        rounds = [self._followers[client].ask() for client in clients]
        try:
            async with asyncio.timeout(_PATIENCE_S):
                for finished in rounds:
                    await finished.wait()
        except TimeoutError:
            raise unavailable("The index is being built, or Kafka cannot be reached.") from None
        if self._has_stopped:
            raise unavailable("This gateway is stopping.")

    async def _expire(self) -> None:
        cutoff, has_expired = time.time() - self._retention_s, False
        while await self.database.run(writing.expire, cutoff):
            has_expired = True
        if has_expired:
            await self.database.run(sqlite.scrub)


class _Follower:
    """Reads one client's events."""

    def __init__(
        self,
        client: str,
        partitions: list[TopicPartition],
        consumers: list[AIOKafkaConsumer],
        database: Database,
        config: Config,
    ) -> None:
        self.has_caught_up = False
        self._client = client
        self._partitions = partitions
        # On the consumer that fetches, a question about offsets would wait behind a long poll.
        self._fetcher, self._asker = consumers
        self._database = database
        self._retention_s = config.kafka.retention_s
        self._agents = config.agents_of(client)
        self._asked = asyncio.Event()
        self._this_round, self._next_round = asyncio.Event(), asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def open(
        cls, cluster: Cluster, database: Database, config: Config
    ) -> AsyncIterator[Self]:
        settings = cluster.settings
        partitions = await cluster.partitions(settings.names.events(settings.client))
        async with (
            kafka.started(kafka.consumer(settings, max_poll_records=_RECORDS_AT_ONCE)) as fetcher,
            kafka.started(kafka.consumer(settings)) as asker,
        ):
            yield cls(settings.client, partitions, [fetcher, asker], database, config)

    async def recognises(self, bookmarks: list[Bookmark]) -> int:
        """How many of the bookmarked records the topic has. A recreated topic has none."""
        own = self._own(bookmarks)
        found = await self._asker.offsets_for_times({p: mark.timestamp for p, mark in own.items()})
        return sum(
            record.timestamp == own[partition].timestamp and record.offset <= own[partition].offset
            for partition, record in found.items()
            if record
        )

    def resume(self, bookmarks: list[Bookmark]) -> None:
        self._fetcher.assign(self._partitions)
        for partition, bookmark in self._own(bookmarks).items():
            self._fetcher.seek(partition, bookmark.offset + 1)

    def ask(self) -> asyncio.Event:
        """Start a round soon. The event is set at the end of one that has not begun yet."""
        self._asked.set()
        return self._next_round

    def release(self) -> None:
        """There will be no more rounds, so let nobody wait for one."""
        self._this_round.set()
        self._next_round.set()

    async def run(self) -> None:
        while True:
            self._asked.clear()
            self._this_round, self._next_round = self._next_round, asyncio.Event()
            await self._round()
            self.has_caught_up = True
            self._this_round.set()
            await wait_at_most(self._asked, _ROUND_S)

    async def _round(self) -> None:
        while True:
            try:
                return await self._read_to_the_end()
            except KafkaError as error:
                log.warning("The index cannot read events", client=self._client, cause=repr(error))
                await asyncio.sleep(_RETRY_S)

    async def _read_to_the_end(self) -> None:
        cutoff, has_erased = time.time() - self._retention_s, False
        try:
            ends = await self._asker.end_offsets(self._partitions)
            async for records in kafka.Reader(self._fetcher, ends).catch_up():
                has_erased |= await self._database.run(
                    writing.add, self._client, records, cutoff, self._agents
                )
        finally:
            if has_erased:
                await self._database.run(sqlite.scrub)

    def _own(self, bookmarks: list[Bookmark]) -> dict[TopicPartition, Bookmark]:
        marks = {TopicPartition(mark.topic, mark.partition): mark for mark in bookmarks}
        return {partition: marks[partition] for partition in self._partitions if partition in marks}
