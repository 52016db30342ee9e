"""The load that every contender gets. It needs only psutil and uvloop, as peers import it too."""

import asyncio
import json
import os
import random
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import asdict, dataclass, field, replace

import psutil
import uvloop

from bench import real

Turn = Callable[[str], Awaitable[str]]
"""Runs one turn of a new conversation, and returns the reply."""


@dataclass(frozen=True)
class Phase:
    """Each of `at_once` users sends its next message as soon as it has a reply."""

    message: str
    at_once: int
    seconds: float = 8
    warm_up_s: float = 2
    expect: str = "09:00"
    spread_s: float = 1
    """The users start within this time, or half of the warm-up."""


@dataclass(frozen=True)
class Figures:
    turns_per_s: float
    median_ms: float
    cpu_ms: dict[str, float] = field(default_factory=dict)
    """A turn's CPU time, by process. The model server's is left out."""
    token_ms: list[float] = field(default_factory=list)
    """From the model to the caller: the median and the 99th percentile."""

    @property
    def total_cpu_ms(self) -> float:
        return sum(self.cpu_ms.values())


def cpu_seconds(pid: int) -> float:
    """With its children, as Postgres has one for each connection."""
    total, process = 0.0, psutil.Process(pid)
    for each in [process] if pid == os.getpid() else [process, *process.children()]:
        with suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:2])
    return total


async def measure(turn: Turn, phase: Phase, pids: dict[str, int]) -> Figures:
    pids, latencies, is_over = {"client": os.getpid(), **pids}, list[float](), False

    async def user() -> None:
        await asyncio.sleep(random.uniform(0, min(phase.spread_s, phase.warm_up_s / 2)))
        while not is_over:
            started = time.perf_counter()
            reply = await turn(phase.message)
            assert phase.expect in reply, reply
            latencies.append(time.perf_counter() - started)

    async with asyncio.TaskGroup() as users:
        for _ in range(phase.at_once):
            users.create_task(user())
        await asyncio.sleep(phase.warm_up_s)
        cpu = {name: cpu_seconds(pid) for name, pid in pids.items()}
        first, started = len(latencies), time.perf_counter()
        await asyncio.sleep(phase.seconds)
        while len(latencies) - first < 3 * min(phase.at_once, 3):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        timed, elapsed, is_over = latencies[first:], time.perf_counter() - started, True
        cpu = {name: cpu_seconds(pid) - cpu[name] for name, pid in pids.items()}
    cpu_ms = {name: 1000 * seconds / len(timed) for name, seconds in cpu.items()}
    return Figures(len(timed) / elapsed, 1000 * statistics.median(timed), cpu_ms)


async def measure_real(begin: real.Begin, phase: Phase, pids: dict[str, int]) -> Figures:
    idle, delays = [await begin(real.history()) for _ in range(phase.at_once)], list[float]()
    timed_from = time.monotonic() + phase.warm_up_s

    async def turn(_: str) -> str:
        talk, tokens = idle.pop(), 0
        async for text in talk():
            tokens += len(late := real.delays_ms(text))
            if 0 < time.monotonic() - timed_from < phase.seconds:
                delays.extend(late)
        idle.append(talk)
        return f"{tokens} tokens"

    figures = await measure(turn, replace(phase, expect=f"{real.TOKENS} tokens"), pids)
    percentiles = statistics.quantiles(delays, n=100)
    return replace(figures, token_ms=[percentiles[49], percentiles[98]])


def drive(
    connect: Callable[[], AbstractAsyncContextManager[Turn]],
    connect_real: Callable[[], AbstractAsyncContextManager[real.Begin]] | None = None,
) -> None:
    """Be a contender's client: read phases and process ids from stdin, and print the figures."""

    async def main() -> None:
        order = json.load(sys.stdin)
        phases = [Phase(**fields) for fields in order["phases"]]
        is_real = phases[0].message == real.QUESTION
        opening, timing = (connect_real, measure_real) if is_real else (connect, measure)
        async with opening() as contender:
            figures = [await timing(contender, phase, order["pids"]) for phase in phases]
            print(json.dumps(list(map(asdict, figures))), flush=True)

    uvloop.run(main())
