"""What distance, more clients and more processes cost: `python -m bench.scale`, or name some.

Each function returns its figure, and the raw ones behind it. A shared machine's speed drifts, so
the two sides of a comparison take turns.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial, wraps
from itertools import cycle
from operator import attrgetter

import uvloop

from bench.lab import BUSY, LONE, TURN, Lab, Rows, report
from bench.load import Figures, Phase, measure
from tests.chaos.relay import Relay
from tests.rig.services import Rig, until
from turnwire import Client
from turnwire.runtime.kafka import Cluster

ROUNDS = 3
SHORT_BUSY = replace(BUSY, seconds=3, warm_up_s=1)
SHORT_LONE = replace(LONE, seconds=3, warm_up_s=0.5)
NEAR_MS, FAR_MS = 5, 35
"""Round trips. With no delay at all, the growth would include the waking of idle cores."""
CLIENTS, PARTITIONS = 50, 12

Run = Callable[..., Awaitable[Figures]]


async def round_trips(lab: Lab) -> tuple[float, str]:
    """How much longer a lone turn takes for each ms that a round trip to the broker does."""
    async with DistantRelay(lab.kafka.superuser.kafka_bootstrap) as relay:
        env = {"TURNWIRE_KAFKA_BOOTSTRAP": relay.bootstrap}
        async with lab.turnwire(env=env) as rig:
            rig.credentials["client.default"] |= env
            async with rig.client() as client:

                async def at(delay_ms: int) -> Figures:
                    relay.delay_s = delay_ms / 1000
                    return await _load([client], SHORT_LONE, {})

                runs = partial(at, NEAR_MS), partial(at, FAR_MS)
                near, far = [each.median_ms for each in await _in_turns("median_ms", *runs)]
    raw = f"{near:.1f} ms with round trips of {NEAR_MS} ms, and {far:.1f} with {FAR_MS}"
    return round((far - near) / (FAR_MS - NEAR_MS), 1), raw


async def many_clients(lab: Lab) -> tuple[float, str]:
    """The same 64 users, spread over all the clients of a namespace or on one of them."""
    names = [f"tenant-{number}" for number in range(CLIENTS)]
    async with (
        lab.turnwire(partitions=PARTITIONS, clients=dict.fromkeys(names)) as rig,
        AsyncExitStack() as stack,
    ):
        stack.push_async_callback(_delete_topics, lab, rig)
        clients = [await stack.enter_async_context(rig.client(name)) for name in names]
        runs = [partial(_load, some, SHORT_BUSY, lab.pids(rig)) for some in (clients[:1], clients)]
        one, many = await _in_turns("turns_per_s", *runs)
    raw = f"{many.turns_per_s:.0f} and {one.turns_per_s:.0f} turns/s; {_cpu(many, one)}"
    return many.turns_per_s / one.turns_per_s, raw


async def idle_backend(lab: Lab) -> tuple[float, str]:
    """The CPU of a process that has had its reply, over that of one with 64 turns open."""
    async with lab.turnwire() as rig, rig.client() as client:
        command = sys.executable, "-c", "from bench.scale import stay_idle; stay_idle()"
        with lab.process("idle", *command, **rig.credentials["client.default"]) as idle:
            await until(partial(rig.services[0].metric, "turnwire_turns_total"))
            cpu_ms = (await _load([client], BUSY, {"idle": idle.pid})).cpu_ms
            assert idle.is_running, idle.last_words()
    raw = f"{cpu_ms['idle']:.3f} and {cpu_ms['client']:.3f} CPU-ms for each turn of the busy one"
    return cpu_ms["idle"] / cpu_ms["client"], raw


async def four_generators(lab: Lab) -> tuple[float, str]:
    """All the CPU of a turn at 64 at once, with four partitions on four generators or on one.

    Each of the four then has a quarter as many turns to share a commit. So the raw figures also
    have them with 64 each.
    """
    async with _generators(lab, 1) as on_one, _generators(lab, 4) as on_four:
        one, four = await _in_turns("total_cpu_ms", on_one, on_four)
        full = await on_four(replace(SHORT_BUSY, at_once=4 * BUSY.at_once))
    raw = f"{four.turns_per_s:.0f} and {one.turns_per_s:.0f} turns/s; {_cpu(four, one)}"
    raw += f"; {full.total_cpu_ms / one.total_cpu_ms:.2f} times with 64 at once for each"
    return four.total_cpu_ms / one.total_cpu_ms, raw


class DistantRelay(Relay):
    """Delays each request. To a client, that is the same as half the delay in each direction."""

    delay_s = 0.0

    def inspect(self, request) -> None:
        request.is_held = True
        asyncio.get_running_loop().call_later(self.delay_s, request.release)


def stay_idle() -> None:
    async def main() -> None:
        async with Client.from_env() as client:
            await client.ask(TURN)
            await asyncio.sleep(600)

    uvloop.run(main())


@asynccontextmanager
async def _generators(lab: Lab, count: int) -> AsyncIterator[Run]:
    async with lab.turnwire() as rig, rig.client() as client:
        generators = [rig.services[0], *map(rig.generator, range(1, count))]

        async def share_evenly() -> bool:
            served = [await each.metric("turnwire_partitions") for each in generators]
            return set(served) == {rig.config.partitions / count}

        await until(share_evenly)
        pids = lab.pids(rig) | {f"generator {n}": g.pid for n, g in enumerate(generators) if n}

        async def run(phase: Phase = SHORT_BUSY) -> Figures:
            figures = await _load([client], phase, pids)
            for number in range(1, count):
                figures.cpu_ms["generator"] += figures.cpu_ms.pop(f"generator {number}")
            return figures

        yield run


async def _load(clients: list[Client], phase: Phase, pids: dict[str, int]) -> Figures:
    turns = cycle(clients)

    async def turn(message: str) -> str:
        return (await next(turns).ask(message)).content

    return await measure(turn, phase, pids)


async def _in_turns(ranked_by: str, *runs: Run) -> list[Figures]:
    """The median round of each."""
    rounds = [[await run() for run in runs] for _ in range(ROUNDS)]
    key = attrgetter(ranked_by)
    return [sorted(each, key=key)[ROUNDS // 2] for each in zip(*rounds, strict=True)]


async def _delete_topics(lab: Lab, rig: Rig) -> None:
    """Thousands of partitions would burden the broker in every later benchmark."""
    for service in rig.services:
        service.kill()
    async with Cluster.connect(lab.kafka.superuser) as cluster:
        topics = await cluster.admin.list_topics()
        await cluster.admin.delete_topics([t for t in topics if t.startswith(rig.config.namespace)])


def _cpu(first: Figures, second: Figures) -> str:
    parts = (f"{name} {ms:.2f} and {second.cpu_ms[name]:.2f}" for name, ms in first.cpu_ms.items())
    return f"CPU-ms a turn: {', '.join(parts)}"


def _as_rows(benchmark: Callable[[Lab], Awaitable[tuple[float, str]]]) -> Callable[[Lab], Rows]:
    @wraps(benchmark)
    async def rows(lab: Lab) -> Rows:
        figure, raw = await benchmark(lab)
        yield benchmark.__name__, f"{figure:.3g} ({raw})"

    return rows


if __name__ == "__main__":
    report(*map(_as_rows, (round_trips, idle_backend, four_generators, many_clients)))
