"""What waiting costs: `make bench-waits`, or name some of the measures as arguments.

BENCH_WAITING sets how many calls, and how many messages, wait.
"""

import os
import shutil
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import psutil

from bench.lab import BUSY, LOOKUP, TURN, Lab, Rows, report
from bench.limits import TOOLS, publish, reaches
from tests.rig.script import plan
from tests.rig.services import Rig
from turnwire_ops.testing import Call, call

WAITING = int(os.environ.get("BENCH_WAITING", "100000"))
_AT_ONCE = 2000
_ROUNDS = 5
_ROUND = replace(BUSY, seconds=2.5, warm_up_s=0.5)
_AGENTS = {
    "helper": {"model": "m", "tools": ["kit.*"], "delegates": ["scout"]},
    "scout": {"model": "m", "tools": ["kit.*"]},
}


def _megabytes(rig: Rig) -> float:
    return float(psutil.Process(rig.services[0].pid).memory_info().rss) / 1e6


async def _fill(rig: Rig, series: str, content: str, **fields: str) -> float:
    """Each waits in a conversation of its own. Return by how many MB the generator has grown."""
    before = _megabytes(rig)
    for start in range(0, WAITING, _AT_ONCE):
        await publish(rig, content, range(start, min(start + _AT_ONCE, WAITING)), **fields)
        await reaches(rig, series, start)
    await reaches(rig, series, WAITING)
    return _megabytes(rig) - before


async def _restart(rig: Rig, series: str, *, with_cache: bool) -> float:
    generator = rig.services[0]
    generator.kill()
    if not with_cache:
        shutil.rmtree(generator.cache)
    started = time.perf_counter()
    generator.start()
    await reaches(rig, series, WAITING)
    return time.perf_counter() - started


async def crowds(lab: Lab) -> Rows:
    """Three systems take turns under the same load, so that drift hits all."""
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    kinds = {
        "deferred calls": ("turnwire_deferred_calls", plan(call("wire")), {}),
        "scheduled messages": ("turnwire_scheduled_messages", TURN, {"not_before": tomorrow}),
    }
    async with AsyncExitStack() as stack:
        rigs = [await stack.enter_async_context(lab.turnwire(serves=TOOLS)) for _ in range(3)]
        crowded = [*zip(rigs[1:], kinds.items(), strict=True)]
        for rig in rigs:
            await lab.drive_turnwire(rig, _ROUND)
        for rig, (kind, (series, content, fields)) in crowded:
            grown = await _fill(rig, series, content, **fields)
            yield f"Memory that {WAITING:,} {kind} add to a generator", f"{grown:.0f} MB"
        rounds = [
            [(await lab.drive_turnwire(rig, _ROUND))[0] for rig in rigs] for _ in range(_ROUNDS)
        ]
        for number, kind in enumerate(["nothing", *[f"{WAITING:,} {kind}" for kind in kinds]]):
            rate = statistics.median(each[number].turns_per_s for each in rounds)
            latency = statistics.median(each[number].median_ms for each in rounds)
            cpu = statistics.median(each[number].cpu_ms["generator"] for each in rounds)
            figures = f"{rate:.0f} turns/s, median {latency:.0f} ms, {cpu:.2f} ms of its CPU each"
            yield f"64 at once, beside {kind}", figures
        for rig, (kind, (series, _, _)) in crowded:
            warm, cold = [await _restart(rig, series, with_cache=kept) for kept in (True, False)]
            name = f"From `kill -9` until it serves {WAITING:,} {kind}, with its cache; without"
            yield name, f"{warm:.1f} s; {cold:.1f} s"


def _scout(*steps: Call, delay_s: float) -> Call:
    return call("scout", task=plan(*steps, delay_s=delay_s))


async def transactions(lab: Lab) -> Rows:
    """On one partition, each transaction writes one checkpoint."""
    async with lab.turnwire(agents=_AGENTS, partitions=1) as rig, rig.client() as client:

        async def checkpoints() -> int:
            return sum(record.key == b"checkpoint" for record in await rig.records(rig.names.state))

        async def count(content: str, turns: int, *, stream: bool) -> str:
            """The median, which leaves out the save that a busy generator makes every 2 s."""
            counts = [await checkpoints()]
            for _ in range(turns):
                await client.ask(content, stream=stream)
                counts.append(await checkpoints())
            return f"{statistics.median(b - a for a, b in pairwise(counts)):.0f}"

        await count(TURN, 5, stream=False)
        for model, delay_s, stream in [
            ("an instant model", 0, False),
            ("a model of 0.1 s", 0.1, False),
            ("a model of 0.1 s, streamed", 0.1, True),
        ]:
            direct = plan(LOOKUP, delay_s=delay_s)
            delegated = plan(_scout(LOOKUP, delay_s=delay_s), delay_s=delay_s)
            counts = [await count(content, 15, stream=stream) for content in (direct, delegated)]
            name = f"Transactions of a turn with one call; with it in a sub-agent, on {model}"
            yield name, "; ".join(counts)


async def _median_s(turn: Callable[[], Awaitable[object]]) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        await turn()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


async def parallel(lab: Lab) -> Rows:
    async with lab.turnwire(agents=_AGENTS) as rig, rig.client() as client:

        async def took(count: int) -> str:
            content = plan([_scout(LOOKUP, delay_s=0.25)] * count)
            return f"{1000 * await _median_s(lambda: client.ask(content)):.0f} ms"

        name = "A turn with one sub-agent; with ten, each with a call and two steps of 0.25 s"
        yield name, f"{await took(1)}; {await took(10)}"


if __name__ == "__main__":
    report(crowds, transactions, parallel)
