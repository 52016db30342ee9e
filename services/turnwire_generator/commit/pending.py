"""What one partition has yet to commit.

State, outgoing records and input offsets commit together or not at all. Whoever changes one of
them changes the others before the next `await`, so a transaction can begin at any `await`.
After any error none of them is committed again: the partition is given up, and then restored.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from aiokafka import TopicPartition

from turnwire_generator.commit.changes import Changes
from turnwire_generator.commit.outbox import Outbox, Outgoing
from turnwire_generator.commit.scheduler import CommitScheduler
from turnwire_generator.conversation import Address
from turnwire_generator.state import formats
from turnwire_generator.state.cache import Cache
from turnwire_generator.state.formats import Checkpoint
from turnwire_generator.state.store import Store
from turnwire_generator.values import replace


@dataclass(slots=True)
class Entry:
    """One partition's part of a transaction."""

    checkpoint: Checkpoint
    state: list[tuple[bytes, bytes | None]] = field(default_factory=list)
    records: list[Outgoing] = field(default_factory=list)
    on_commit: list[Callable[[], None]] = field(default_factory=list)
    busy: set[Address] = field(default_factory=set)
    """The conversations in it whose turns go on."""
    erases: bool = False
    saves: bool = False


class PendingCommit:
    def __init__(
        self,
        state: TopicPartition,
        cache: Cache,
        checkpoint: Checkpoint,
        outbox: Outbox,
        scheduler: CommitScheduler,
    ) -> None:
        self.state = state
        self.store = Store(cache)
        self.outbox = outbox
        self.offsets = dict(checkpoint.offsets)
        """For each input topic, the next record to absorb."""
        self._cache = cache
        self._scheduler = scheduler
        self._committed = checkpoint
        self._entry = Entry(checkpoint)
        self._committing: Entry | None = None
        self._has_changed = False
        self._is_saved = True
        self._is_closing = False
        self._failure: BaseException | None = None
        self._has_failed = asyncio.Event()

    def keep(self, address: Address, changes: Changes, *, can_wait: bool = False) -> None:
        """With `can_wait`, they start no commit of their own unless someone awaits them."""
        if changes.shared:
            self.store.share(address.client, changes.shared)
        if changes.writes:
            self.store.write(address, changes.after, changes.writes)
        self._has_changed = True
        self._entry.records += changes.records
        self._entry.erases |= changes.erases
        (self._entry.busy.add if changes.after.is_busy else self._entry.busy.discard)(address)
        self._scheduler.hold(changes.size, for_long=can_wait)
        if changes.is_awaited:
            self._scheduler.hurry(address)

    def send(self, record: Outgoing) -> None:
        """Commit a record that belongs to no conversation of this partition, and soon."""
        self._has_changed = True
        self._entry.records.append(record)
        self._scheduler.hold(len(record.value))
        self._scheduler.hurry(record.key)

    def touch(self) -> None:
        """Have the next commit carry whatever the store and the offsets now say."""
        self._has_changed = True
        self._scheduler.hold(0)

    def on_commit(self, callback: Callable[[], None]) -> None:
        self._entry.on_commit.append(callback)

    @property
    def is_live(self) -> bool:
        return not (self._failure or self._is_closing)

    def once_committed(self, callback: Callable[[], None]) -> None:
        """Call back when all that the store now holds is committed, and never if that fails."""
        if self.store.has_unsent:
            self.on_commit(callback)
            self.touch()
            self._scheduler.hurry(self.state)
        elif self._committing and len(self._committing.state) > 1:  # Not only a checkpoint.
            self._committing.on_commit.append(callback)
        else:
            callback()

    def between_saves(self, callback: Callable[[], None]) -> None:
        """Call back as soon as the cache may take writes that are not committed."""
        if self._committing and self._committing.saves:
            self._committing.on_commit.append(callback)
        else:
            callback()

    def abandon(self, error: BaseException) -> None:
        """Drop all that is not committed, and make `until_abandoned` raise `error`."""
        self._failure = self._failure or error
        self._has_failed.set()

    async def until_abandoned(self) -> NoReturn:
        await self._has_failed.wait()
        assert self._failure
        raise self._failure

    def close(self) -> None:
        """Make the next entry the last: its checkpoint names no writer."""
        self._is_closing = self._has_changed = True
        self._scheduler.hurry(self.state)

    def begin_commit(self, *, save: bool) -> Entry | None:
        if not self._failure and (self._has_changed or (save and not self._is_saved)):
            try:
                return self._seal(self._take_entry(save=save))
            except sqlite3.Error as error:
                self.abandon(error)
        return self._seal(Entry(self._committed)) if self._is_closing else None

    def end_commit(self, entry: Entry, checkpoint_offset: int) -> None:
        self._committed, self._is_saved = entry.checkpoint, entry.saves
        self._committing = None
        try:
            if entry.saves:
                self._cache.save(self._committed.lineage, checkpoint_offset, scrub=entry.erases)
            for callback in entry.on_commit:
                callback()
        except Exception as error:
            self.abandon(error)

    def _take_entry(self, *, save: bool) -> Entry:
        entry, self._entry, self._has_changed = self._entry, Entry(self._committed), False
        entry.checkpoint = replace(self._committed, offsets=dict(self.offsets))
        entry.saves = save or entry.erases or self._is_closing
        entry.state = self.store.begin_commit(save=entry.saves)
        self._committing = entry
        return entry

    def _seal(self, entry: Entry) -> Entry:
        if self._is_closing:
            entry.checkpoint = replace(entry.checkpoint, writer="")
        entry.state.append((formats.CHECKPOINT_KEY, formats.encode(entry.checkpoint)))
        return entry
