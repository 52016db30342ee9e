"""One partition of the calls topic. Its calls run side by side, and none waits for another.

- Nothing is said about a call with side effects, not even that it never started, except by the
  replica that won its claim, or after that replica has fallen silent.
- The claim is made at the last moment, so a crash leaves no doubt about calls that only waited.
- A call that has started is seen through, even if the partition goes to another replica.
- A call is finished only once its result is in Kafka.
"""

import asyncio
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Annotated

import structlog
from pydantic import Field, TypeAdapter, ValidationError

from turnwire.kafka import KafkaRecord, header
from turnwire_executor.claims import Claims
from turnwire_executor.progress import Progress
from turnwire_executor.publisher import Publisher
from turnwire_executor.runner import Runner, result_of
from turnwire_schemas.base import explain, unknown
from turnwire_schemas.calls import OUTCOME_UNKNOWN, Call, Effect, Status, Withdrawal

log = structlog.get_logger()

_OVERTIME_S = 300
"""How long a call that cannot be interrupted safely may run on after its timeout."""

_records: TypeAdapter[Call | Withdrawal] = TypeAdapter(
    Annotated[Call | Withdrawal, Field(discriminator="type")]
)


@dataclass(slots=True)
class _Job:
    call: Call
    offset: int
    traceparent: str
    runner: Runner | None
    effect: Effect
    is_withdrawn: bool = False
    has_begun: bool = False
    """It is past the point where it can be left to another replica."""
    holds_slot: bool = False
    interruptible: asyncio.Task[object] | None = None

    @property
    def seconds_left(self) -> float:
        return self.call.expires_at.timestamp() - time.time()

    def may_retry(self) -> bool:
        return self.effect != "side_effect" and not self.is_withdrawn and self.seconds_left > 0


class Lane:
    def __init__(
        self, progress: Progress, runners: dict[str, Runner], claims: Claims, publisher: Publisher
    ) -> None:
        self.position = progress.start
        self._inherited = progress
        self._unfinished = set(progress.unfinished)
        self._runners = runners
        self._claims = claims
        self._publisher = publisher
        self._jobs: dict[str, tuple[_Job, asyncio.Task[None]]] = {}
        self._tasks = asyncio.TaskGroup()
        self._caught_up = asyncio.Event()
        self._closed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._jobs)

    async def run(self) -> None:
        """Return once the lane is closed and the calls that it began have ended."""
        async with self._tasks:
            reading = self._tasks.create_task(self._claims.run())
            await self._closed.wait()
            if self._jobs:
                await asyncio.wait([task for _, task in self._jobs.values()])
            reading.cancel()

    def close(self) -> None:
        self._closed.set()
        for job, task in self._jobs.values():
            if not job.has_begun:
                task.cancel()

    def absorb(self, record: KafkaRecord) -> None:
        if self._closed.is_set():
            return
        self.position = record.offset + 1
        try:
            item = _records.validate_json(record.value or b"")
        except ValidationError as error:
            log.error("Skipping an unreadable call", offset=record.offset, cause=explain(error))
            self._unfinished.discard(record.offset)
            return
        if isinstance(item, Withdrawal):
            self._withdraw(item.call_id)
        elif not self._inherited.is_finished(record.offset) and item.call_id not in self._jobs:
            runner = self._runners.get(item.tool)
            effect = _stricter(item.effect, runner.spec.effect if runner else item.effect)
            job = _Job(item, record.offset, header(record, "traceparent"), runner, effect)
            self._unfinished.add(job.offset)
            self._jobs[item.call_id] = job, self._tasks.create_task(self._serve(job))

    def reach(self, position: int, end: int) -> None:
        """Note where the consumer is, past any transaction markers, and where the log ends."""
        if self._closed.is_set():
            return
        self.position = position
        if position < end:
            self._caught_up.clear()
        else:
            self._caught_up.set()

    def lose_touch(self) -> None:
        self._caught_up.clear()

    def progress(self) -> Progress:
        if self._inherited.unfinished and self._caught_up.is_set():
            # Any that were never read have aged out of the topic.
            self._unfinished = {job.offset for job, _ in self._jobs.values()}
        progress = Progress.of(max(self.position, self._inherited.end), self._unfinished)
        return replace(progress, claims_from=self._claims.needed_from(progress))

    def _withdraw(self, call_id: str) -> None:
        if call_id in self._jobs:
            job, _ = self._jobs[call_id]
            job.is_withdrawn = True
            if job.interruptible:
                job.interruptible.cancel()

    async def _serve(self, job: _Job) -> None:
        try:
            await self._take_slot(job)
            if job.effect != "read_only":
                await self._caught_up.wait()  # Its withdrawal may be further down the partition.
            job.has_begun = True
            await (self._run_once(job) if job.effect == "side_effect" else self._run(job))
            self._unfinished.discard(job.offset)
        finally:
            self._free_slot(job)
            if job.has_begun:
                del self._jobs[job.call.call_id]

    async def _run_once(self, job: _Job) -> None:
        if claim := await self._claims.contest(job.call.call_id, job.offset):
            async with self._claims.holding(claim):
                await self._run(job)
            return
        self._free_slot(job)
        if not await self._claims.winner_finishes(job.call.call_id):
            await self._say(job, "outcome_unknown", f"Its executor stopped. {OUTCOME_UNKNOWN}")

    async def _run(self, job: _Job) -> None:
        if job.runner and job.holds_slot and not job.is_withdrawn and job.seconds_left > 0:
            await self._run_in_time(job, job.runner)
        elif job.effect == "idempotent" and (job.runner or job.is_withdrawn):
            # With no claim to go by, another replica may have run it.
            await self._say(job, "outcome_unknown", f"The call was given up. {OUTCOME_UNKNOWN}")
        elif job.is_withdrawn:
            await self._say(job, "cancelled", "The call was withdrawn, and did not run.")
        elif job.runner:
            await self._say(job, "timeout", "The call could not start in time, and did not run.")
        else:
            await self._say(job, "invalid", unknown("tool", job.call.tool, self._runners))

    async def _run_in_time(self, job: _Job, runner: Runner) -> None:
        running = asyncio.create_task(runner.run(job.call, job.traceparent, job.may_retry))
        is_harmless = job.effect == "read_only"
        job.interruptible = running if is_harmless and runner.is_async else None
        try:
            await asyncio.wait([running], timeout=job.seconds_left)
            is_late = not running.done()
            if is_late or running.cancelled():
                await self._give_up(job)
            if is_late and not job.interruptible:
                await asyncio.wait([running], timeout=_OVERTIME_S)
            self._free_slot(job)
            if running.done() and not running.cancelled() and not (is_late and is_harmless):
                await self._publisher.result(running.result(), job.traceparent)
        finally:
            running.cancel()

    async def _give_up(self, job: _Job) -> None:
        if job.effect != "read_only":
            await self._say(job, "outcome_unknown", f"The tool did not finish. {OUTCOME_UNKNOWN}")
        elif job.is_withdrawn:
            await self._say(job, "cancelled", "The call was withdrawn.")
        else:
            await self._say(job, "timeout", "The tool did not answer in time.")

    async def _say(self, job: _Job, status: Status, content: str) -> None:
        await self._publisher.result(result_of(job.call, status, content), job.traceparent)

    async def _take_slot(self, job: _Job) -> None:
        """Leave `holds_slot` unset if the call expires first."""
        if job.runner is None:
            return
        slots = job.runner.slots
        with suppress(TimeoutError):
            async with asyncio.timeout(job.seconds_left) if slots.locked() else nullcontext():
                job.holds_slot = await slots.acquire()

    def _free_slot(self, job: _Job) -> None:
        if job.runner and job.holds_slot:
            job.holds_slot = False
            job.runner.slots.release()


def _stricter(left: Effect, right: Effect) -> Effect:
    return max(left, right, key=("read_only", "idempotent", "side_effect").index)
