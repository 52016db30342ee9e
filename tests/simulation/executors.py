"""Replicas of an executor over logs in memory, on a network that delays and repeats.

The lanes, claims, progress, publisher and runners are the real ones. This stands in for Kafka,
for the consumer group, and for the processes, which can be paused or killed between any two steps.
"""

import asyncio
import contextvars
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import cache
from types import SimpleNamespace
from typing import Annotated

from aiokafka.errors import MessageSizeTooLargeError, RequestTimedOutError
from aiokafka.structs import OffsetAndMetadata
from pydantic import Field, TypeAdapter

from turnwire import Deferred, ToolContext, ToolError, hook, tool
from turnwire.runtime.masking import Mask
from turnwire.runtime.tracing import Tracing
from turnwire_executor.claims import Claims
from turnwire_executor.job import ReplicaParts
from turnwire_executor.partition import CallPartition
from turnwire_executor.progress import PartitionProgress
from turnwire_executor.publisher import Publisher
from turnwire_executor.quarantine import Quarantine
from turnwire_executor.served import ServedTools
from turnwire_schemas.calls import Call, ReplyTo, Report, Result, Withdrawal
from turnwire_schemas.names import Names

PARTITIONS = 3
NAMES = Names("sim")
CALLS, CLAIMS, RESULTS = NAMES.calls("kit"), NAMES.claims("kit"), NAMES.results("kit")
_written = TypeAdapter(Annotated[Result | Report, Field(discriminator="type")])
_process = contextvars.ContextVar("process", default=None)


async def act(
    ctx: ToolContext, seconds: float = 0, then: str = "return", size: int = 1, notes: int = 0
):
    process = _process.get()
    if then == "refuse" or (then == "refuse again" and process.world.runs[ctx.call_id]):
        raise ToolError("Refused.")
    process.world.runs[ctx.call_id].append(time.monotonic())
    for number in range(notes):
        await asyncio.sleep(0.01)
        ctx.progress(f"note {number}")
    if seconds:
        await asyncio.sleep(seconds)
    if then == "crash":
        process.world.crashes[ctx.call_id].append(time.monotonic())
        process.kill()
        await asyncio.Event().wait()
    if then == "raise":
        raise TimeoutError
    return Deferred("Sent.", default="x" * size) if then == "defer" else "x" * size


async def pad(text: str):
    await asyncio.sleep(60 if text == "slow" else 0)
    return "x" * int(text)


@cache
def tools():
    return {
        "look": tool(name="look", read_only=True)(act),
        "search": tool(name="search", read_only=True, max_concurrency=64)(act),
        "put": tool(name="put", idempotent=True)(act),
        "charge": tool(name="charge")(act),
        "pad": hook(pad),
    }


class Log:
    def __init__(self):
        self.records, self.start, self.grown = [], 0, asyncio.Event()

    def append(self, value, written_at):
        fields = {"offset": len(self.records), "timestamp": written_at * 1000, "headers": ()}
        self.records.append(SimpleNamespace(value=value, **fields))
        self.grown.set()
        self.grown.clear()

    def since(self, offset):
        return self.records[max(offset, self.start) :]


class World:
    """`trouble` is the share of requests that are lost, repeated or held for seconds."""

    def __init__(self, random, *, replicas=1, trouble=0.0, fails_over=False):
        self.random, self.trouble, self.fails_over = random, trouble, fails_over
        self.logs = defaultdict(Log)
        self.commits = defaultdict(lambda: OffsetAndMetadata(-1, ""))
        self.max_batch_bytes = float("inf")
        self.calls, self.runs, self.crashes = {}, defaultdict(list), defaultdict(list)
        self.sent_at, self.results = {}, defaultdict(list)
        self.owners = [number % replicas for number in range(PARTITIONS)]
        self.loop, self.everyone = asyncio.get_running_loop(), []
        self._replicas = replicas

    async def __aenter__(self):
        call_soon = self.loop.call_soon

        def step(process, callback, arguments, context):
            if process.parked is None:
                callback(*arguments)
            else:
                process.parked.append((callback, arguments, context))

        def soon(callback, *arguments, context=None):
            if process := context and context.get(_process):
                return call_soon(step, process, callback, arguments, context, context=context)
            return call_soon(callback, *arguments, context=context)

        self.loop.call_soon = soon
        self.processes = [Process(self, number) for number in range(self._replicas)]
        return self

    async def __aexit__(self, *_):
        failed = [t for p in self.everyone for t in p.tasks if t.done() and not t.cancelled()]
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        for process in self.everyone:
            process.thaw()
        for task in failed:
            task.result()

    def call(self, name, *, timeout_s=300, is_hook=False, **arguments):
        call = Call(
            call_id=f"call_{len(self.calls)}",
            tool=name,
            arguments=arguments,
            context={},
            effect=tools()[name].spec.effect,
            approved=True,
            expires_at=datetime.fromtimestamp(time.time() + timeout_s, UTC),
            max_result_bytes=10**6,
            reply_to=ReplyTo(client="c", conversation_id="c", partition=0),
            is_hook=is_hook,
        )
        partition = self.random.randrange(PARTITIONS)
        self.calls[call.call_id], self.sent_at[call.call_id] = (call, partition), time.monotonic()
        self.logs[CALLS, partition].append(call.encode(), time.time())
        return call.call_id

    def withdraw(self, call_id):
        record = Withdrawal(call_id=call_id).encode()
        self.logs[CALLS, self.calls[call_id][1]].append(record, time.time())

    def result(self, call_id):
        """The first, which is the one that counts."""
        return self.results[call_id][0][1]

    def took_s(self, call_id):
        return self.results[call_id][0][0] - self.sent_at[call_id]

    async def until(self, condition, timeout_s=600):
        async with asyncio.timeout(timeout_s):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.1)

    async def settle(self):
        await self.until(lambda: all(self.results[call_id] for call_id in self.calls))

    async def latency(self):
        is_held = self.random.random() < self.trouble
        await asyncio.sleep(self.random.uniform(0, 8) if is_held else self.random.uniform(0, 0.004))

    async def request(self, deliver):
        """Once sent, it arrives whatever becomes of its sender, who may have given up by then."""

        async def travel(delay_s):
            await asyncio.sleep(delay_s)
            await self.latency()
            deliver()

        is_given_up = self.random.random() < self.trouble
        delay_s = self.random.choice([0, 1, 5, 20]) if is_given_up else 0
        arrival = self.loop.create_task(travel(delay_s), context=contextvars.Context())
        if is_given_up:
            raise RequestTimedOutError
        await asyncio.shield(arrival)
        await self.latency()


class Process:
    """One life of a replica. It is its own broker client."""

    def __init__(self, world, number):
        self.world, self.number = world, number
        self.parked, self.is_dead, self.lanes, self.tasks = None, False, {}, []
        self._batch_bytes = 0
        tracing = SimpleNamespace(is_on=False, captures_content=False, provider=_provider())
        served = ServedTools(Mask(), tracing)
        served.fix(dict.fromkeys(tools().values()))
        self.replica = ReplicaParts(served, Publisher(self, NAMES, "kit", PARTITIONS), Quarantine())
        world.everyone.append(self)
        for partition in range(PARTITIONS):
            self._spawn(self._serve(partition))

    def kill(self):
        if not self.is_dead:
            self.is_dead = True
            self.parked = self.parked or []
            self.world.loop.call_later(1, self._restart)

    def pause(self, seconds):
        if self.parked is None:
            self.parked = []
            self.world.loop.call_later(seconds, lambda: self.is_dead or self.thaw())

    def thaw(self):
        parked, self.parked = self.parked or [], None
        for callback, arguments, context in parked:
            self.world.loop.call_soon(callback, *arguments, context=context)

    async def publish(self, value, topic, *, partition, **_):
        world, written_at = self.world, time.time()

        def deliver():
            world.logs[topic, partition].append(value, written_at)
            if topic == RESULTS:
                result = _written.validate_json(value)
                world.results[result.call_id].append((time.monotonic(), result))

        if world.max_batch_bytes < float("inf"):
            self._batch_bytes += len(value)
            await asyncio.sleep(0.001)
            is_refused = self._batch_bytes > world.max_batch_bytes
            await asyncio.sleep(0.001)
            self._batch_bytes -= len(value)
            if is_refused:
                raise MessageSizeTooLargeError
        await world.request(deliver)

    def _restart(self):
        world = self.world
        world.processes[self.number] = Process(world, self.number)
        if world.fails_over:
            world.owners = [world.processes[self.number - 1].number] * PARTITIONS

    def _spawn(self, work):
        context = contextvars.Context()
        context.run(_process.set, self)
        self.tasks.append(task := self.world.loop.create_task(work, context=context))
        return task

    async def _serve(self, partition):
        """It learns late that it has lost a partition, and reads on until then."""
        world = self.world
        while True:
            await world.until(lambda: world.owners[partition] == self.number, None)
            await world.latency()
            progress, log = (
                PartitionProgress.from_commit(world.commits[partition]),
                world.logs[CALLS, partition],
            )
            claims = Claims(
                partition,
                progress.claims_from,
                lambda start: _reader(world, world.logs[CLAIMS, partition], start),
                self.replica.publisher,
            )
            lane = CallPartition(progress, len(log.records), claims, self.replica)
            self._spawn(lane.run())
            reading = self._spawn(self._read(lane, log))
            while world.owners[partition] == self.number:
                await asyncio.sleep(0.5)
                await self._commit(partition, lane, is_leaving=False)
            await self._commit(partition, lane, is_leaving=True)
            reading.cancel()
            lane.close()

    async def _read(self, lane, log):
        lane.reach(max(lane.position, log.start), len(log.records))
        async for records in _follow(self.world, log, lane.position):
            for record in records:
                lane.absorb(record)
            lane.reach(lane.position, records[-1].offset + 1)

    async def _commit(self, partition, lane, *, is_leaving):
        """No generation fences it, so it may land on top of a newer one."""
        commit = lane.progress(is_leaving=is_leaving).to_commit()
        if commit != self.world.commits[partition]:
            try:
                await self.world.request(lambda: self.world.commits.update({partition: commit}))
            except RequestTimedOutError:
                return


@cache
def _provider():
    return Tracing("simulation").provider


async def _follow(world, log, position):
    while True:
        while not (records := log.since(position)):
            await log.grown.wait()
        await world.latency()
        position = records[-1].offset + 1
        yield records


@asynccontextmanager
async def _reader(world, log, start):
    await asyncio.sleep(0.05)
    await world.latency()
    earlier, end = log.since(start), len(log.records)

    async def catch_up():
        if earlier:
            yield earlier

    yield SimpleNamespace(catch_up=catch_up, follow=lambda: _follow(world, log, end))
