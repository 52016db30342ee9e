"""What the benchmarks run on: one broker, one scripted model server and a folder."""

import asyncio
import json
import os
import resource
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import uvloop

from bench.load import Figures, Phase
from tests.rig.script import plan
from tests.rig.services import ROOT, Rig
from turnwire_ops.local.kafka import LocalKafka
from turnwire_ops.local.ports import free_port, is_listening
from turnwire_ops.local.process import Process
from turnwire_ops.testing import call
from turnwire_ops.waiting import wait_until

LOOKUP = call("lookup_hours", branch="central")
TURN = plan(LOOKUP)
"""The turn that everyone runs: request, model, one tool, model, reply."""
LIBRARY = ("--module", "turnwire_tools.library")
WARM_UP = Phase(TURN, at_once=64, seconds=1, warm_up_s=60)
"""Until its compiler has finished, the broker uses twice the CPU."""
LONE, BUSY = Phase(TURN, at_once=1, seconds=4), Phase(TURN, at_once=64, seconds=8)

Rows = AsyncIterator[tuple[str, str]]


@dataclass
class Lab:
    folder: Path
    kafka: LocalKafka
    model_url: str = ""

    @property
    def env(self) -> dict[str, str]:
        return {**os.environ, "PYTHONPATH": str(ROOT), "MODEL_URL": self.model_url}

    @contextmanager
    def process(self, name: str, *command: object, port: int = 0, **env: str) -> Iterator[Process]:
        log = self.folder / f"{name}.log"
        process = Process(list(map(str, command)), env=self.env | env, log=log)
        process.start()
        try:
            wait_until(lambda: not port or is_listening(port), timeout_s=60, failure=f"See {log}")
            yield process
        finally:
            process.stop(timeout_s=5)

    @contextmanager
    def server(self, name: str) -> Iterator[str]:
        port = free_port()
        with self.process(name, sys.executable, "-m", "bench.servers", name, port, port=port):
            yield f"http://127.0.0.1:{port}"

    @asynccontextmanager
    async def turnwire(
        self, *, serves: tuple[str, ...] = LIBRARY, replicas: int = 1, **config: Any
    ) -> AsyncIterator[Rig]:
        """The generator is `services[0]`."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        with Rig(self.kafka, folder, self.model_url, **config) as rig:
            rig.generator()
            for number in range(replicas):
                rig.executor(number, serves=serves)
            for service in rig.services:
                await service.ready()
            yield rig

    def pids(self, rig: Rig) -> dict[str, int]:
        generator, executor = (service.pid for service in rig.services[:2])
        return {"generator": generator, "executor": executor, "store": self.kafka.nodes[0].pid}

    async def drive_turnwire(self, rig: Rig, *phases: Phase) -> list[Figures]:
        env = rig.credentials["client.default"] | rig.env
        return await self.drive("turnwire", sys.executable, phases, self.pids(rig), **env)

    async def drive(
        self, name: str, python: object, phases: tuple[Phase, ...], pids: dict[str, int], **env: str
    ) -> list[Figures]:
        """Run a contender's client in a process of its own."""
        log = self.folder / f"{name}-client.log"
        with log.open("ab") as errors:
            client = await asyncio.create_subprocess_exec(
                *(str(python), "-m", f"bench.contenders.with_{name}"),
                env=self.env | env,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
            )
        order = json.dumps({"phases": list(map(asdict, phases)), "pids": pids})
        output, _ = await client.communicate(order.encode())
        assert output, log.read_text()[-3000:]
        return [Figures(**figures) for figures in json.loads(output.splitlines()[-1])]


@contextmanager
def open_lab() -> Iterator[Lab]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="turnwire-bench-")))
        # calfkit runs as in its own docs: on the same broker, but with no SCRAM and no ACLs.
        anonymous = {"super.users": "User:superuser;User:ANONYMOUS"}
        kafka = LocalKafka(folder / "kafka", listeners={"OPEN": "PLAINTEXT"}, properties=anonymous)
        lab = Lab(folder, running.enter_context(kafka))
        lab.model_url = f"{running.enter_context(lab.server('model'))}/v1"
        yield lab


def print_table(*rows: tuple[object, ...]) -> None:
    """As Markdown. The first row is the heading."""
    lines = [" | ".join(map(str, row)) for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])]
    print("", *(f"| {line} |" for line in lines), sep="\n", flush=True)


def report(*benchmarks: Callable[[Lab], Rows]) -> None:
    """Run those that the command line names, or else all, and print their rows as one table."""

    async def run(lab: Lab) -> None:
        async with lab.turnwire() as rig:
            await lab.drive_turnwire(rig, WARM_UP)
        print_table(("Measure", "Measured"))
        for benchmark in benchmarks:
            if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
                async for name, figure in benchmark(lab):
                    print(f"| {name} | {figure} |", flush=True)

    with open_lab() as lab:
        uvloop.run(run(lab))
