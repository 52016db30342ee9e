"""What export, import and keeping prompts cost: `make bench-transfer`, or name one as an argument.

BENCH_STORED sets how many conversations are stored.
"""

import os
import signal
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import psutil
import uvloop

from bench.filler import Cost, fill, run, start
from bench.lab import BUSY, LIBRARY, TURN, WARM_UP, Lab, Rows, open_lab, print_table
from bench.load import cpu_seconds
from tests.upgrade.release import UpgradeRig, unpack

STORED = int(os.environ.get("BENCH_STORED", "200000"))
_BEFORE_PROMPTS = "bed48f9"
"""The last commit that did not store what a prompt is rebuilt from."""
_TURNS = 200
_ROUNDS = 3
_ROUND = replace(BUSY, seconds=3, warm_up_s=1)


async def moving(lab: Lab) -> Rows:
    async with lab.turnwire() as rig:
        generator = psutil.Process(rig.services[0].pid)
        await lab.drive_turnwire(rig, replace(WARM_UP, warm_up_s=min(20, STORED / 2000)))

        def described(cost: Cost, count: int, cpu_before_s: float) -> str:
            cpu_ms = [
                1000 * s / count for s in (cost.cpu_s, cpu_seconds(generator.pid) - cpu_before_s)
            ]
            return (
                f"{count / cost.seconds:,.0f} a second. The command: {cpu_ms[0]:.2f} ms of CPU "
                f"each, {cost.peak_mb:.0f} MB. The generator: {cpu_ms[1]:.2f} ms, "
                f"{generator.memory_info().rss / 1e6:.0f} MB"
            )

        file = rig.folder / "export.jsonl"
        for count in (STORED // 20, STORED - STORED // 20):
            cpu_s = cpu_seconds(generator.pid)
            cost = await fill(rig, count, prefix=f"of-{count}")
            yield f"Import of {count:,} conversations", described(cost, count, cpu_s)
            cpu_s = cpu_seconds(generator.pid)
            cost = await run(rig, "export", output=file)
            yield f"Export of {_count(file):,}", described(cost, _count(file), cpu_s)

        alone, beside = [], []
        for _ in range(_ROUNDS):
            alone += await lab.drive_turnwire(rig, _ROUND)
            with start(rig, "export", output=file) as export:
                beside += await lab.drive_turnwire(rig, _ROUND)
                assert export.poll() is None, "The export ended first: store more conversations."
                export.send_signal(signal.SIGINT)
        for name, rounds in [("alone", alone), ("beside a full export", beside)]:
            rate = statistics.median(each.turns_per_s for each in rounds)
            latency = statistics.median(each.median_ms for each in rounds)
            yield f"64 turns at once, {name}", f"{rate:.0f} turns/s, median {latency:.0f} ms"


def _count(export: Path) -> int:
    with export.open("rb") as lines:
        return sum(line.startswith(b'{"type":"conversation"') for line in lines)


async def _stored_bytes(lab: Lab, code: dict[str, str]) -> list[float]:
    """Keys and values, for each of many turns that run one at a time."""
    with UpgradeRig(lab.kafka, Path(tempfile.mkdtemp(dir=lab.folder)), lab.model_url, code) as rig:
        for service in (rig.generator(**code), rig.executor(serves=LIBRARY, **code)):
            await service.ready()
        async with rig.client() as client:
            for _ in range(_TURNS):
                await client.ask(TURN)
        records = await rig.records(rig.names.state)
    written = [(each.key, each.value or b"") for each in records if each.key != b"checkpoint"]
    kept = [(key, value) for key, value in dict(written).items() if value]
    lasting = [(key, value) for key, value in kept if not key.startswith(b"seen.")]
    return [sum(len(k) + len(v) for k, v in each) / _TURNS for each in (written, kept, lasting)]


async def storing(lab: Lab) -> Rows:
    earlier = unpack(Path(tempfile.mkdtemp(dir=lab.folder)), _BEFORE_PROMPTS)
    names = "writes to the state topic", "leaves after compaction", "leaves once its id has expired"
    figures = await _stored_bytes(lab, earlier), await _stored_bytes(lab, {})
    for name, before, now in zip(names, *figures, strict=True):
        yield f"Bytes that a turn {name}", f"{now:.0f}, from {before:.0f}: {now / before - 1:+.1%}"


async def main(lab: Lab) -> None:
    print_table(("Measure", "Measured"))
    for benchmark in (storing, moving):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            async for name, figure in benchmark(lab):
                print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    with open_lab() as opened:
        uvloop.run(main(opened))
