"""The one producer through which a replica commits, for all its partitions at once.

A writer's id is never used again, so once it is fenced it is gone for good. After any error it
commits nothing more: its partitions are restored, under a new writer. `takeover` has the fencing.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Set
from contextlib import AsyncExitStack, asynccontextmanager

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, NodeNotReadyError
from aiokafka.producer import sender
from aiokafka.protocol.transaction import EndTxnRequest

from turnwire.runtime import kafka
from turnwire.runtime.batches import Target
from turnwire.runtime.settings import KafkaSettings
from turnwire_generator.commit.lookahead import Lookahead
from turnwire_generator.commit.outbox import RecordLimit
from turnwire_generator.commit.pending import Entry, PendingCommit
from turnwire_generator.commit.scheduler import CommitScheduler
from turnwire_generator.commit.transaction import Transaction
from turnwire_generator.topics import input_topics
from turnwire_schemas.config import Config
from turnwire_schemas.names import GENERATOR

_SAVE_AFTER_S = 2
"""How far the caches on disk, and the offsets that lag tools see, may be behind."""
_TIMEOUT_MS = 10_000
"""For a transaction, and so for each of its requests."""


class CommitUnansweredError(Exception):
    """A commit may or may not have reached its coordinator, and may still be on its way."""


@asynccontextmanager
async def transactional(settings: KafkaSettings, name: str) -> AsyncIterator[AIOKafkaProducer]:
    """A producer whose start fences any other of its name, and aborts that one's transaction."""
    # A transaction that follows another at once is told to retry, by default only after 20 ms.
    sender.BACKOFF_OVERRIDE = 0.001
    producer = kafka.producer(
        settings,
        transactional_id=f"{settings.names.prefix(GENERATOR)}{name}",
        transaction_timeout_ms=_TIMEOUT_MS,
        request_timeout_ms=_TIMEOUT_MS,
    )
    _stop_at_unanswered_commit(producer)
    async with kafka.started(producer):
        yield producer


def _stop_at_unanswered_commit(producer: AIOKafkaProducer) -> None:
    """aiokafka would send the commit again and go on to the next transaction.

    A commit names its producer but not its transaction. So the first copy, arriving late, would
    commit whatever part of the next one had been sent by then.
    """
    send = producer.client.send

    async def send_commits_once(node: int, request: object, **options: object) -> object:
        try:
            return await send(node, request, **options)
        except KafkaError as error:
            was_sent = not isinstance(error, NodeNotReadyError)
            if was_sent and isinstance(request, EndTxnRequest):
                raise CommitUnansweredError(repr(error)) from error
            raise

    producer.client.send = send_commits_once


class Writer:
    def __init__(
        self,
        config: Config,
        settings: KafkaSettings,
        limit: RecordLimit,
        replica: str,
        scheduler: CommitScheduler,
    ) -> None:
        self.name = f"{replica}.{os.urandom(8).hex()}"
        self.scheduler = scheduler
        self.failure: Exception | None = None
        self._config = config
        self._settings = settings
        self._limit = limit
        self._names = config.names
        self._has_started = asyncio.Event()
        self._pending: dict[PendingCommit, asyncio.Event] = {}
        """Each with what is set once it will be written no more."""
        self._fencing = asyncio.Lock()
        self._fenced: set[str] = set()
        self._saving: asyncio.TimerHandle | None = None
        self._is_save_due = False
        self._lookahead = Lookahead()
        self._to_join: Set[Target] = frozenset()

    def succeeds(self, name: str) -> bool:
        """Whether `name` is an earlier writer of this replica, and so has stopped."""
        return name != self.name and name.rpartition(".")[0] == self.name.rpartition(".")[0]

    async def started(self) -> None:
        await self._has_started.wait()
        if self.failure:
            raise self.failure

    @asynccontextmanager
    async def writing(self, pending: PendingCommit) -> AsyncIterator[None]:
        """Commit for a partition, and at the end tell its next owner that there will be no more."""
        await self.started()
        released = self._pending[pending] = asyncio.Event()
        try:
            yield
        finally:
            pending.close()
            await released.wait()

    async def fence(self, name: str) -> None:
        """Once this returns, that writer's last transaction has ended, one way or the other."""
        async with self._fencing:
            if name not in self._fenced:
                async with transactional(self._settings, name):
                    self._fenced.add(name)

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            try:
                producer = await stack.enter_async_context(transactional(self._settings, self.name))
                self._has_started.set()
                while True:
                    await self._commit_next(producer)
            except Exception as error:
                self.failure = error
                for pending in self._pending:
                    pending.abandon(error)
            finally:
                for event in (self._has_started, *self._pending.values()):
                    event.set()

    async def _commit_next(self, producer: AIOKafkaProducer) -> None:
        transaction = Transaction(producer, self._names, self._limit)
        if self._to_join and await self.scheduler.stays_quiet():
            await transaction.join(self._to_join)
        entries, save = await self._next_entries()
        for pending, entry in entries.items():
            transaction.add_state(pending.state, entry.state)
            transaction.add(entry.records)
        offsets = await transaction.send()
        if save:
            await self._report_lag(producer, entries)
        await producer.commit_transaction()
        for pending, entry in entries.items():
            pending.end_commit(entry, offsets[pending.state])
            if not entry.checkpoint.writer:
                self._pending.pop(pending).set()
        if not (save or self._saving):
            self._saving = asyncio.get_running_loop().call_later(_SAVE_AFTER_S, self._save_soon)
        self._to_join = self._lookahead.after(offsets.keys(), self._of_open_turns(entries))

    async def _next_entries(self) -> tuple[dict[PendingCommit, Entry], bool]:
        """Wait until there is something to commit. Also returns whether to save the caches."""
        while True:
            await self.scheduler.next_commit()
            save, self._is_save_due = self._is_save_due, False
            entries = {p: entry for p in self._pending if (entry := p.begin_commit(save=save))}
            if entries:
                return entries, save

    def _of_open_turns(self, entries: dict[PendingCommit, Entry]) -> set[Target]:
        """Only where a save is to come, which ends the transaction long before it times out."""
        return {
            (topic, pending.state.partition)
            for pending, entry in entries.items()
            if not entry.saves
            for client in {address.client for address in entry.busy}
            for topic in (self._names.state, self._names.events(client))
        }

    def _save_soon(self) -> None:
        self._saving, self._is_save_due = None, True
        self.scheduler.hold(0)

    async def _report_lag(
        self, producer: AIOKafkaProducer, entries: dict[PendingCommit, Entry]
    ) -> None:
        """For lag tools only: nothing is ever read from this group."""
        offsets = {
            TopicPartition(topic, pending.state.partition): entry.checkpoint.offsets[topic]
            for topic in input_topics(self._config)
            for pending, entry in entries.items()
            if topic in entry.checkpoint.offsets
        }
        if offsets:
            await producer.send_offsets_to_transaction(
                offsets, f"{self._names.prefix(GENERATOR)}lag"
            )
