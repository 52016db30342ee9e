"""One partition of the calls topic. Its calls run side by side, and none waits for another.

- A call that has started is seen through, even if the partition goes to another replica.
- A call is finished only once its result is in Kafka.
"""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from typing import Annotated

import structlog
from pydantic import Field, TypeAdapter, ValidationError

from turnwire.runtime.kafka import KafkaRecord, header
from turnwire_executor.claims import Claims
from turnwire_executor.job import Job, ReplicaParts
from turnwire_executor.progress import PartitionProgress
from turnwire_schemas.base import explain
from turnwire_schemas.calls import Call, Withdrawal

log = structlog.get_logger()

_records: TypeAdapter[Call | Withdrawal] = TypeAdapter(
    Annotated[Call | Withdrawal, Field(discriminator="type")]
)


class CallPartition:
    def __init__(
        self, progress: PartitionProgress, end: int, claims: Claims, replica: ReplicaParts
    ) -> None:
        """`end` is where the partition ends as this replica gets it."""
        self.position = progress.start
        self.may_have_moved = False
        """Another replica may have owned it meanwhile, and read up to its present end."""
        self._inherited = progress
        self._inherited_end = end
        self._unfinished = set(progress.unfinished)
        self._claims = claims
        self._replica = replica
        self._jobs: dict[str, tuple[Job, asyncio.Task[None]]] = {}
        self._tasks = asyncio.TaskGroup()
        self._caught_up = asyncio.Event()
        self._closed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._jobs)

    async def run(self) -> None:
        """Return once the partition is closed and the calls that it began have ended."""
        async with self._tasks:
            reading = self._tasks.create_task(self._claims.run())
            await self._closed.wait()
            if self._jobs:
                await asyncio.wait([task for _, task in self._jobs.values()])
            reading.cancel()

    def close(self) -> None:
        self._closed.set()
        for job, task in self._jobs.values():
            job.is_abandoned = True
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
            if item.call_id in self._jobs:
                self._jobs[item.call_id][0].withdraw()
        elif not self._inherited.is_finished(record.offset) and item.call_id not in self._jobs:
            is_inherited = record.offset < self._inherited_end
            job = Job(
                item,
                record.offset,
                header(record, "traceparent"),
                self._replica,
                self._claims,
                self._caught_up,
                is_shared=is_inherited or self.may_have_moved,
                may_have_run=is_inherited and self._inherited.owner == "unknown",
                tracestate=header(record, "tracestate"),
            )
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
            self.may_have_moved = False

    def lose_touch(self) -> None:
        self._caught_up.clear()

    def progress(self, *, is_leaving: bool) -> PartitionProgress:
        if self._inherited.unfinished and self._caught_up.is_set():
            # Any that were never read have aged out of the topic.
            self._unfinished = {job.offset for job, _ in self._jobs.values()}
        progress = PartitionProgress.of(max(self.position, self._inherited.end), self._unfinished)
        progress = replace(progress, claims_from=self._claims.needed_from(progress))
        if self._inherited.owner == "unknown" and progress.start < self._inherited_end:
            return progress  # The next owner must assume that those calls may have run.
        return replace(progress, owner="left" if is_leaving else "serving")

    async def _serve(self, job: Job) -> None:
        await job.find_tool()
        after_crash = job.offset < self._inherited_end and self._inherited.owner != "left"
        is_suspect = after_crash and job.effect != "side_effect"
        with self._replica.quarantine.suspecting() if is_suspect else nullcontext():
            if await job.serve():
                self._unfinished.discard(job.offset)
                del self._jobs[job.call.call_id]
