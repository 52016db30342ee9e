"""Installs the peers, each in an environment of its own, and runs them."""

import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import rattler

from bench.lab import Lab
from bench.load import Figures, Phase
from tests.deploy.programs import from_pypi
from turnwire_ops.local.ports import free_port

_TUNING = ("uvloop", "psutil", "openai[aiohttp]")
_LANGGRAPH = (
    "langgraph==1.3.6",
    "langgraph-checkpoint-postgres",
    "langchain-openai",
    "psycopg[binary,pool]",
)
_CALFKIT = ("calfkit==0.13.0", "faststream==0.7.1")  # It does not start on a later FastStream.
_POSTGRES = "postgresql ==18.6"


async def floor(lab: Lab, *phases: Phase) -> list[Figures]:
    return await lab.drive("aiohttp", sys.executable, phases, {})


async def langgraph(lab: Lab, *phases: Phase) -> list[Figures]:
    python = from_pypi("langgraph", *_LANGGRAPH, *_TUNING) / "python"
    async with _postgres() as (url, pid):
        return await lab.drive(
            "langgraph", python, _patient(phases), {"store": pid}, POSTGRES_URL=url
        )


async def calfkit(lab: Lab, *phases: Phase) -> list[Figures]:
    python = from_pypi("calfkit", *_CALFKIT, *_TUNING) / "python"
    worker, env = (
        (python, "-m", "bench.contenders.with_calfkit"),
        {"KAFKA": lab.kafka.address("OPEN")},
    )
    with (
        lab.process("calfkit-agent", *worker, "agent", **env) as agent,
        lab.process("calfkit-tool", *worker, "tool", **env) as tool,
    ):
        pids = {"agent": agent.pid, "tool": tool.pid, "store": lab.kafka.nodes[0].pid}
        start_up = replace(phases[0], warm_up_s=15, seconds=0)
        return (await lab.drive("calfkit", python, (start_up, *_patient(phases)), pids, **env))[1:]


def _patient(phases: tuple[Phase, ...]) -> tuple[Phase, ...]:
    """With 1,000 users a peer's turns take some ten seconds, and end in waves."""
    return tuple(replace(p, warm_up_s=15, seconds=30) if p.at_once > 100 else p for p in phases)


@asynccontextmanager
async def _postgres() -> AsyncIterator[tuple[str, int]]:
    """With its defaults. It refuses to run as root, so root runs it as `nobody`."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        system = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], [_POSTGRES], virtual_packages=system)
        await rattler.install(packages, Path(folder, "postgres"), show_progress=False)
        programs = Path(folder, "postgres", "bin")
        data, port = Path(folder, "data"), free_port()

        async def run(program: str, *arguments: object) -> None:
            command = [programs / program, "-D", data, *arguments]
            options = {"user": user, "cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
            await asyncio.to_thread(subprocess.run, command, **options)

        await run("initdb", "-U", "bench", "-A", "trust")
        await run("pg_ctl", "-l", data / "log", "-o", f"-h 127.0.0.1 -p {port} -k ''", "start")
        try:
            pid = int((data / "postmaster.pid").read_text().split()[0])
            yield f"postgresql://bench@127.0.0.1:{port}/postgres", pid
        finally:
            await run("pg_ctl", "-m", "immediate", "stop")
