"""Turnwire beside its peers, and against its targets: `make bench`. It redraws the chart."""

import asyncio
from dataclasses import replace

import aiohttp
import psutil
import uvloop

from bench import chart, gateway, peers
from bench.lab import BUSY, LONE, LOOKUP, WARM_UP, Lab, open_lab, print_table
from bench.load import Figures, Phase
from tests.rig.script import plan
from tests.rig.services import ROOT, until
from turnwire_ops.testing import call

CROWD = Phase(plan(LOOKUP, delay_s=0.5), at_once=1000, warm_up_s=5, seconds=10)
PHASES = BUSY, LONE, CROWD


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


async def compare(lab: Lab) -> None:
    async with lab.turnwire() as rig:
        _, busy, lone, crowd = await lab.drive_turnwire(rig, WARM_UP, *PHASES)
    with_traces, spans = await traced(lab)
    rivals = {
        "LangGraph": await peers.langgraph(lab, *PHASES),
        "calfkit": await peers.calfkit(lab, *PHASES),
    }
    floor = await peers.floor(lab, replace(BUSY, seconds=4), replace(LONE, seconds=2), CROWD)
    everyone = {"Turnwire": [busy, lone, crowd], **rivals, "Bare aiohttp, not durable": floor}
    print_table(
        ("", "Turns/s, 64 at once", "CPU-ms a turn", "Lone turn, ms", "Turns/s, 1,000 at once"),
        *(
            (name, f"{b.turns_per_s:.0f}", _cpu(b), f"{a.median_ms:.2f}", f"{c.turns_per_s:.0f}")
            for name, (b, a, c) in everyone.items()
        ),
    )
    durable = {"Turnwire": [busy, lone], **rivals}.items()
    panels = {
        "Turns a second, 64 at once": {name: each[0].turns_per_s for name, each in durable},
        "CPU-ms a turn (less is better)": {name: each[0].total_cpu_ms for name, each in durable},
        "A lone turn, ms (less is better)": {name: each[1].median_ms for name, each in durable},
    }
    chart.draw(ROOT / "docs/images/benchmarks.svg", panels)
    speed = busy.turns_per_s / max(figures[0].turns_per_s for figures in rivals.values())
    cpu = busy.total_cpu_ms / min(figures[0].total_cpu_ms for figures in rivals.values())
    latency = lone.median_ms / min(figures[1].median_ms for figures in rivals.values())
    one, four = [await blocking_calls_per_s(lab, executors) for executors in (1, 4)]
    loss = 100 * (1 - with_traces.turns_per_s / busy.turns_per_s)
    print_table(
        ("Measure", "Target", "Measured", "Met"),
        _at_least("Turns/s, 64 at once, over the best peer's", 10, speed),
        _at_most("CPU a turn, over the best peer's", 0.1, cpu),
        _at_most("A lone turn's latency, over the best peer's", 0.5, latency),
        _at_least("Turns/s, 1,000 at once, 500 ms model", 900, crowd.turns_per_s),
        _at_most("Generator MB, 10,000 turns waiting", 400, await waiting_turns_mb(lab)),
        _at_least(f"4 executors over 1 ({four:.0f} and {one:.0f} calls/s)", 3.6, four / one),
        _at_most(f"% of turns/s lost to tracing ({spans:.1f} spans a turn)", 35, loss),
        _at_most("ms that the gateway adds to a turn", 2, await gateway.added_latency_ms(lab)),
        _at_most("ms to pass on a first token", 5, await gateway.first_token_delay_ms(lab)),
    )


def _cpu(figures: Figures) -> str:
    parts = ", ".join(f"{name} {ms:.2f}" for name, ms in figures.cpu_ms.items())
    return f"{figures.total_cpu_ms:.2f} ({parts})"


def _at_least(name: str, target: float, value: float) -> tuple[str, ...]:
    return name, f"≥ {target}", f"{value:.3g}", "yes" if value >= target else "no"


def _at_most(name: str, target: float, value: float) -> tuple[str, ...]:
    return name, f"≤ {target}", f"{value:.3g}", "yes" if value <= target else "no"


if __name__ == "__main__":
    with open_lab() as lab:
        uvloop.run(compare(lab))
