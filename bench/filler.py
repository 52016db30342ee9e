"""Stores many copies of the benchmarks' turn, each as a conversation, through `turnwire import`."""

import asyncio
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.lab import TURN
from tests.rig.services import Rig
from turnwire_schemas.exports import EndLine, read_export


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_s: float
    peak_mb: float


def start(rig: Rig, *words: str, output: Path | None = None) -> psutil.Popen:
    """Run a command of the client `default`."""
    command, env = [sys.executable, "-m", "turnwire_ops", *words], rig.credentials["client.default"]
    with (output or rig.folder / "output").open("wb") as file:
        return psutil.Popen(command, env=env, stdout=file, stderr=subprocess.PIPE)


async def run(rig: Rig, *words: str, output: Path | None = None) -> Cost:
    started, cpu_s, peak = time.perf_counter(), 0.0, 0
    with start(rig, *words, output=output) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                cpu_s, peak = sum(process.cpu_times()[:2]), max(peak, process.memory_info().rss)
            await asyncio.sleep(0.05)
        assert process.returncode == 0, process.stderr.read()
    return Cost(time.perf_counter() - started, cpu_s, peak / 1e6)


async def fill(rig: Rig, count: int, *, users: int = 1000, prefix: str = "stored") -> Cost:
    """Conversation n is `stored-n`, of the user `user-(n % users)`. Return the import's cost."""
    file = rig.folder / "filler.jsonl"
    async with rig.client() as client:
        await client.ask(TURN, conversation_id="original")
        await run(rig, "export", "original", output=file)
        await client.erase("original")
    *opening, _, _ = lines = file.read_bytes().splitlines(keepends=True)
    ((_, original, setups),) = read_export(lines)
    with file.open("wb") as copies:
        copies.writelines(opening)
        for number in range(count):
            head = original.head.model_copy(update={"user": f"user-{number % users}"})
            changes = {"conversation_id": f"{prefix}-{number}", "head": head}
            copies.write(original.model_copy(update=changes).line())
        copies.write(EndLine(type="end", conversations=count, setups=len(setups)).line())
    return await run(rig, "import", str(file))
