"""Decides which replica may make an attempt at a call: the one whose claim is first in the log.

Kafka gives a partition one order, and every replica reads it without gaps from before the first
claim that the call can have. So two replicas never both find their own claim first, whatever the
group, the clocks or the network do.
"""

import asyncio
import itertools
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

import structlog
from aiokafka.errors import KafkaError

from turnwire.runtime.kafka import KafkaRecord, Reader
from turnwire_executor.progress import PartitionProgress
from turnwire_executor.publisher import Publisher
from turnwire_schemas.calls import Claim, ClaimKind

log = structlog.get_logger()

OpenReader = Callable[[int], AbstractAsyncContextManager[Reader]]
"""Opens the partition at an offset."""

_RENEW_EVERY_S = 1.0
_FIRST_RENEWALS_S = (0.25,) * 6
"""For an attempt that may crash, so that the log shows closely how long it lived."""
_LAPSE_S = 3


@dataclass(slots=True)
class ClaimedAttempt:
    """What the log says of a claim that won."""

    claim: Claim
    offset: int
    began_at: float
    """By its holder's clock."""
    heard_at: float
    age_s: float = 0
    """At its latest renewal."""
    is_alone: bool = False
    is_done: bool = False


class Claims:
    """One partition of the claims topic."""

    def __init__(
        self, partition: int, start: int, open_reader: OpenReader, publisher: Publisher
    ) -> None:
        self._partition = partition
        self._position = start
        self._open_reader = open_reader
        self._publisher = publisher
        self._attempts: dict[str, dict[int, ClaimedAttempt]] = {}
        self._cleared: set[str] = set()
        self._stopping: set[str] = set()
        self._wanted = asyncio.Event()
        self._caught_up = asyncio.Event()
        self._advanced = asyncio.Event()

    async def run(self) -> None:
        """Read the log, once a call needs it."""
        await self._wanted.wait()
        while True:
            try:
                async with self._open_reader(self._position) as reader:
                    async for records in reader.catch_up():
                        self._read(records)
                    self._caught_up.set()
                    async for records in reader.follow():
                        self._read(records)
            except KafkaError as error:
                log.warning("Cannot read claims", cause=str(error))
                await asyncio.sleep(0.5)

    async def catch_up(self) -> None:
        """Wait until the claims of the partition's earlier owners have been read."""
        self._wanted.set()
        await self._caught_up.wait()

    def attempts(self, call_id: str) -> list[ClaimedAttempt]:
        return [attempt for _, attempt in sorted(self._attempts.get(call_id, {}).items())]

    async def contest(
        self, call_id: str, call_offset: int, attempt: int, kind: ClaimKind
    ) -> Claim | None:
        """Return this replica's claim, if it won."""
        self._wanted.set()
        claim = Claim(
            call_id=call_id,
            call_offset=call_offset,
            nonce=os.urandom(8).hex(),
            attempt=attempt,
            kind=kind,
            process=self._publisher.process,
        )
        if attempt not in self._attempts.get(call_id, ()):
            await self._write(claim)
        while attempt not in self._attempts.get(call_id, ()):
            await self._advanced.wait()
        return claim if self._attempts[call_id][attempt].claim.nonce == claim.nonce else None

    @asynccontextmanager
    async def holding(self, claim: Claim) -> AsyncIterator[None]:
        """Tell other replicas that the winner is alive, and then that its result is published."""
        renewing = asyncio.create_task(self._renew(claim))
        try:
            yield
        finally:
            renewing.cancel()
        await self._write(claim.model_copy(update={"done": True}))

    async def note_company(self, claim: Claim) -> None:
        """Record that other calls will now run beside an attempt that began alone."""
        await self._write(claim.model_copy(update={"kind": "watched"}))

    async def winner_finishes(self, call_id: str, *, can_repeat: bool) -> bool:
        """Wait until an attempt has published its result, or the latest has fallen silent.

        A call that can be repeated does not wait for a process that is stopping.
        """
        while attempts := self.attempts(call_id):
            if any(attempt.is_done for attempt in attempts):
                return True
            if can_repeat and self.was_stopped(attempts[-1]):
                break
            if (left_s := attempts[-1].heard_at + _LAPSE_S - time.monotonic()) < 0:
                break
            await asyncio.sleep(left_s + 0.01)
        return False

    def was_stopped(self, attempt: ClaimedAttempt) -> bool:
        return attempt.claim.process in self._stopping

    def unexplained(self, attempts: list[ClaimedAttempt]) -> list[ClaimedAttempt]:
        """Leave out those whose process stopped in good order, or was crashed by another call."""
        return [attempt for attempt in attempts if attempt.claim.process not in self._cleared]

    def needed_from(self, progress: PartitionProgress) -> int:
        """Forget the claims of finished calls, and return where the others begin."""
        self._attempts = {
            call_id: attempts
            for call_id, attempts in self._attempts.items()
            if not all(progress.is_finished(a.claim.call_offset) for a in attempts.values())
        }
        offsets = (a.offset for attempts in self._attempts.values() for a in attempts.values())
        return min(offsets, default=self._position)

    async def _write(self, claim: Claim) -> None:
        await self._publisher.claim(claim, self._partition)

    async def _renew(self, claim: Claim) -> None:
        first = () if claim.kind == "plain" else _FIRST_RENEWALS_S
        for pause_s in itertools.chain(first, itertools.repeat(_RENEW_EVERY_S)):
            await asyncio.sleep(pause_s)
            await self._write(claim)

    def _read(self, records: list[KafkaRecord]) -> None:
        now = time.monotonic()
        for record in records:
            claim, written_at = Claim.model_validate_json(record.value), record.timestamp / 1000
            if claim.kind == "stopping":
                self._stopping.add(claim.process)
            if claim.kind in ("cleared", "stopping"):
                self._cleared.add(claim.process)
                continue
            first = self._attempts.setdefault(claim.call_id, {}).setdefault(
                claim.attempt, ClaimedAttempt(claim, record.offset, written_at, now, is_alone=True)
            )
            if first.claim.nonce == claim.nonce:
                # Each of these moves one way, as a record may come late or twice.
                first.heard_at = now
                first.age_s = max(first.age_s, written_at - first.began_at)
                first.is_alone &= claim.kind == "alone"
                first.is_done |= claim.done
        self._position = records[-1].offset + 1
        self._advanced.set()
        self._advanced.clear()
