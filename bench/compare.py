"""Turnwire beside its peers, and against its targets: `make bench`. It redraws the chart."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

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
US, TRACED = "Turnwire", "Turnwire, traced"
PEERS = {"LangGraph": peers.langgraph, "calfkit": peers.calfkit}
ROUNDS = 5
"""A shared machine's speed drifts from minute to minute, so the contenders take turns."""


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


@dataclass(frozen=True)
class Round:
    """Each contender's figures, by its name."""

    busy: dict[str, Figures]
    lone: dict[str, Figures]
    crowd: dict[str, Figures]
    spans_a_turn: float

    @classmethod
    async def play(cls, lab: Lab, *, peers_crowd: bool) -> "Round":
        """The peers' crowd takes long, and no ratio rests on it."""
        theirs = PHASES if peers_crowd else PHASES[:2]
        with_traces, spans = await traced(lab)
        async with lab.turnwire() as rig:
            figures = {US: await lab.drive_turnwire(rig, *PHASES), TRACED: [with_traces]}
        figures |= {name: await run(lab, *theirs) for name, run in PEERS.items()}
        busy, lone, crowd = (
            {name: each[phase] for name, each in figures.items() if phase < len(each)}
            for phase in range(len(PHASES))
        )
        return cls(busy, lone, crowd, spans)

    @classmethod
    def median(cls, rounds: list["Round"]) -> "Round":
        def of(
            phase: list[dict[str, Figures]], key: Callable[[Figures], float]
        ) -> dict[str, Figures]:
            ranked = {n: sorted((p[n] for p in phase if n in p), key=key) for n in phase[0]}
            return {name: figures[len(figures) // 2] for name, figures in ranked.items()}

        return cls(
            of([each.busy for each in rounds], attrgetter("turns_per_s")),
            of([each.lone for each in rounds], attrgetter("median_ms")),
            of([each.crowd for each in rounds], attrgetter("turns_per_s")),
            rounds[0].spans_a_turn,
        )

    def speed(self) -> float:
        return self.busy[US].turns_per_s / max(self.busy[name].turns_per_s for name in PEERS)

    def cpu(self) -> float:
        return self.busy[US].total_cpu_ms / min(self.busy[name].total_cpu_ms for name in PEERS)

    def latency(self) -> float:
        return self.lone[US].median_ms / min(self.lone[name].median_ms for name in PEERS)

    def crowd_speed(self) -> float:
        return self.crowd[US].turns_per_s

    def tracing_loss(self) -> float:
        return 100 * (1 - self.busy[TRACED].turns_per_s / self.busy[US].turns_per_s)


async def compare(lab: Lab) -> None:
    async with lab.turnwire() as rig:
        await lab.drive_turnwire(rig, WARM_UP)
    rounds = [await Round.play(lab, peers_crowd=number == 0) for number in range(ROUNDS)]
    median = Round.median(rounds)
    durable = {n: (median.busy[n], median.lone[n], median.crowd[n]) for n in (US, *PEERS)}
    everyone = {**durable, "Bare aiohttp, not durable": await peers.floor(lab, *PHASES)}
    print_table(
        ("", "Turns/s, 64 at once", "CPU-ms a turn", "Lone turn, ms", "Turns/s, 1,000 at once"),
        *(
            (name, f"{b.turns_per_s:.0f}", _cpu(b), f"{a.median_ms:.2f}", f"{c.turns_per_s:.0f}")
            for name, (b, a, c) in everyone.items()
        ),
    )
    panels = {
        "Turns a second, 64 at once": {n: each[0].turns_per_s for n, each in durable.items()},
        "CPU-ms a turn (less is better)": {n: each[0].total_cpu_ms for n, each in durable.items()},
        "A lone turn, ms (less is better)": {n: each[1].median_ms for n, each in durable.items()},
    }
    chart.draw(ROOT / "docs/images/benchmarks.svg", panels)

    def over_rounds(measure: Callable[[Round], float]) -> list[float]:
        return [measure(each) for each in (median, *rounds)]

    one, four = [await blocking_calls_per_s(lab, executors) for executors in (1, 4)]
    tracing = f"% of turns/s lost to tracing ({median.spans_a_turn:.1f} spans a turn)"
    print_table(
        ("Measure", "Target", "Measured", "Met", "Single rounds"),
        _row("Turns/s, 64 at once, over the best peer's", "≥", 10, *over_rounds(Round.speed)),
        _row("CPU a turn, over the best peer's", "≤", 0.1, *over_rounds(Round.cpu)),
        _row("A lone turn's latency, over the best peer's", "≤", 0.5, *over_rounds(Round.latency)),
        _row("Turns/s, 1,000 at once, 500 ms model", "≥", 900, *over_rounds(Round.crowd_speed)),
        _row("Generator MB, 10,000 turns waiting", "≤", 400, await waiting_turns_mb(lab)),
        _row(f"4 executors over 1 ({four:.0f} and {one:.0f} calls/s)", "≥", 3.6, four / one),
        _row(tracing, "≤", 35, *over_rounds(Round.tracing_loss)),
        _row("ms that the gateway adds to a turn", "≤", 2, await gateway.added_latency_ms(lab)),
        _row("ms to pass on a first token", "≤", 5, await gateway.first_token_delay_ms(lab)),
    )


def _cpu(figures: Figures) -> str:
    parts = ", ".join(f"{name} {ms:.2f}" for name, ms in figures.cpu_ms.items())
    return f"{figures.total_cpu_ms:.2f} ({parts})"


def _row(name: str, sign: str, target: float, value: float, *rounds: float) -> tuple[str, ...]:
    is_met = value >= target if sign == "≥" else value <= target
    spread = f"{min(rounds):.3g} to {max(rounds):.3g}" if rounds else ""
    return name, f"{sign} {target}", f"{value:.3g}", "yes" if is_met else "no", spread


if __name__ == "__main__":
    with open_lab() as lab:
        uvloop.run(compare(lab))
