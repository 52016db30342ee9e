"""Turnwire beside its peers, and against its targets: `make bench`, or name some of its parts."""

import asyncio
import sys
from dataclasses import replace
from functools import partial
from operator import attrgetter

import aiohttp
import psutil
import uvloop

from bench import chart, gateway, peers, real, scale
from bench.lab import BUSY, LONE, LOOKUP, WARM_UP, Lab, open_lab, print_table
from bench.load import Figures, Phase
from tests.rig.script import plan
from tests.rig.services import ROOT, until
from turnwire_ops.testing import call

CROWD = Phase(plan(LOOKUP, delay_s=0.5), at_once=1000, warm_up_s=5, seconds=10)
REAL = [Phase(real.QUESTION, users, seconds=12, warm_up_s=8, spread_s=4) for users in (200, 25)]
US, BARE = "Turnwire", "Bare aiohttp, not durable"
RESTATE, APART = "Restate", "Restate, tool apart"
ROUNDS = 5
"""A shared machine's speed drifts from minute to minute, so the contenders take turns."""

Row = tuple[str, ...]


async def waiting_turns_mb(lab: Lab) -> float:
    async with lab.turnwire() as rig, rig.client() as client:
        generator, slow = rig.services[0], plan(delay_s=600)
        asking = asyncio.gather(*(client.ask(slow) for _ in range(10_000)))

        async def all_are_open() -> bool:
            return await generator.metric("turnwire_open_turns") == 10_000

        await until(all_are_open)
        await asyncio.sleep(2)
        memory = psutil.Process(generator.pid).memory_info().rss
        asking.cancel()
        await asyncio.wait([asking])
        asking.exception()
    return memory / 1e6


async def blocking_calls_per_s(lab: Lab, executors: int) -> float:
    async with lab.turnwire(serves=("--module", "bench.tools"), replicas=executors) as rig:
        phase = Phase(plan(call("block")), at_once=256, warm_up_s=5, seconds=10)
        return (await lab.drive_turnwire(rig, phase))[0].turns_per_s


async def traced(lab: Lab) -> tuple[Figures, float]:
    """The figures, and the spans that reached the collector for each turn."""
    with lab.server("collector") as url:
        async with lab.turnwire(env={"OTEL_EXPORTER_OTLP_ENDPOINT": url}) as rig:
            (figures,) = await lab.drive_turnwire(rig, BUSY)
            turns = await rig.services[0].metric("turnwire_turns_total")
            for service in rig.services:
                service.stop()
        async with aiohttp.request("GET", url) as response:
            return figures, int(response.headers["spans"]) / turns


async def turnwire(lab: Lab, *phases: Phase) -> list[Figures]:
    async with lab.turnwire() as rig:
        return await lab.drive_turnwire(rig, *phases)


async def turnwire_with_tools(lab: Lab, *phases: Phase) -> list[Figures]:
    agents = {"helper": {"model": "m", "tools": ["kit.lookup_hours", "kit.report_*"]}}
    tools = {"serves": ("--module", "bench.tools"), "env": {"BENCH_TOOLS": str(real.TOOLS - 1)}}
    async with lab.turnwire(agents=agents, **tools) as rig:
        return await lab.drive_turnwire(rig, *phases)


async def plain_turns(lab: Lab) -> list[Row]:
    """Print the contenders' figures, and draw them. Only those that a ratio rests on repeat."""
    rivals = {
        US: turnwire,
        RESTATE: peers.restate,
        APART: partial(peers.restate, tool_is_apart=True),
    }
    rounds = [{n: await run(lab, BUSY, LONE) for n, run in rivals.items()} for _ in range(ROUNDS)]
    middle = {
        name: [
            sorted((each[name][0] for each in rounds), key=attrgetter("turns_per_s"))[ROUNDS // 2],
            sorted((each[name][1] for each in rounds), key=attrgetter("median_ms"))[ROUNDS // 2],
        ]
        for name in rivals
    }
    others = {"LangGraph": peers.langgraph, "calfkit": peers.calfkit, BARE: peers.floor}
    everyone = middle | {name: await run(lab, BUSY, LONE) for name, run in others.items()}
    print_table(
        ("", "Turns/s, 64 at once", "CPU-ms a turn", "Lone turn, ms"),
        *(
            (name, f"{busy.turns_per_s:.0f}", _cpu(busy), f"{lone.median_ms:.2f}")
            for name, (busy, lone) in everyone.items()
        ),
    )
    del everyone[BARE]
    panels = {
        "Turns a second, 64 at once": {n: each[0].turns_per_s for n, each in everyone.items()},
        "CPU-ms a turn (less is better)": {n: each[0].total_cpu_ms for n, each in everyone.items()},
        "A lone turn, ms (less is better)": {n: each[1].median_ms for n, each in everyone.items()},
    }
    chart.draw(ROOT / "docs/images/benchmarks.svg", panels)

    def over(rival: str, phase: int, figure: str) -> tuple[float, str]:
        of = attrgetter(figure)
        ratio, *each = [of(r[US][phase]) / of(r[rival][phase]) for r in (middle, *rounds)]
        return ratio, f"{min(each):.3g} to {max(each):.3g} in single rounds"

    return [
        _row("Turns/s at 64, over Restate's", "≥", 2, *over(RESTATE, 0, "turns_per_s")),
        _row("CPU a turn, over Restate's", "≤", 0.33, *over(RESTATE, 0, "total_cpu_ms")),
        _row("A lone turn, over Restate's, tool apart", "≤", 0.75, *over(APART, 1, "median_ms")),
    ]


async def real_turns(lab: Lab) -> list[Row]:
    contenders = {US: turnwire_with_tools, "LangGraph": peers.langgraph, BARE: peers.floor}
    with lab.server("paced") as url:
        paced = replace(lab, model_url=f"{url}/v1")
        figures = {name: await run(paced, *REAL) for name, run in contenders.items()}
    print_table(
        ("A real turn", "At once", "CPU-ms a turn", "Added to a token: median; 99%"),
        *(
            (name, phase.at_once, _cpu(each), "{:.1f} ms; {:.1f} ms".format(*each.token_ms))
            for name in figures
            for phase, each in zip(REAL, figures[name], strict=True)
        ),
    )
    ours, theirs, bare = figures.values()
    many, few = (a.total_cpu_ms / b.total_cpu_ms for a, b in zip(ours, theirs, strict=True))
    late = ours[0].token_ms[1] / bare[0].token_ms[1]
    return [
        _row("A real turn, 200 at once: CPU, over LangGraph's", "≤", 0.17, many),
        _row("The same, 25 at once", "≤", 0.4, few),
        _row("Added to a token at 200, 99th percentile, over a bare loop's", "≤", 5, late),
    ]


async def growth(lab: Lab) -> list[Row]:
    return [
        _row("Round trips to Kafka in a row", "≤", 7, *await scale.round_trips(lab)),
        _row("Turns/s with 50 clients, over one", "≥", 0.8, *await scale.many_clients(lab)),
        _row("CPU of an idle backend, over a busy one's", "≤", 0.1, *await scale.idle_backend(lab)),
        _row("CPU a turn, four generators over one", "≤", 1.25, *await scale.four_generators(lab)),
    ]


async def on_its_own(lab: Lab) -> list[Row]:
    (with_traces, spans), (without, crowd) = await traced(lab), await turnwire(lab, BUSY, CROWD)
    lost = 100 * (1 - with_traces.turns_per_s / without.turns_per_s)
    one, four = [await blocking_calls_per_s(lab, executors) for executors in (1, 4)]
    return [
        _row("Turns/s, 1,000 at once, 500 ms model", "≥", 900, crowd.turns_per_s),
        _row("Generator MB, 10,000 turns waiting", "≤", 400, await waiting_turns_mb(lab)),
        _row("4 executors over 1", "≥", 3.6, four / one, f"{four:.0f} and {one:.0f} calls/s"),
        _row("% of turns/s lost to tracing", "≤", 35, lost, f"{spans:.1f} spans a turn"),
        _row("ms that the gateway adds to a turn", "≤", 2, await gateway.added_latency_ms(lab)),
        _row("ms to pass on a first token", "≤", 5, await gateway.first_token_delay_ms(lab)),
    ]


async def compare(lab: Lab) -> None:
    await turnwire(lab, WARM_UP)
    rows: list[Row] = []
    try:
        for part in (plain_turns, real_turns, growth, on_its_own):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                rows += await part(lab)
    finally:
        print_table(("Measure", "Target", "Measured", "Met", "From"), *rows)


def _cpu(figures: Figures) -> str:
    parts = ", ".join(f"{name} {ms:.2f}" for name, ms in figures.cpu_ms.items())
    return f"{figures.total_cpu_ms:.2f} ({parts})"


def _row(name: str, sign: str, target: float, value: float, basis: str = "") -> Row:
    is_met = value >= target if sign == "≥" else value <= target
    return name, f"{sign} {target}", f"{value:.3g}", "yes" if is_met else "no", basis


if __name__ == "__main__":
    with open_lab() as lab:
        uvloop.run(compare(lab))
