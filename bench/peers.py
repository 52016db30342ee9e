"""Installs the peers, each in an environment of its own, and runs them."""

import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import aiohttp
import rattler

from bench.lab import Lab
from bench.load import Figures, Phase
from tests.deploy.programs import from_npm, from_pypi
from tests.rig.services import until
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
_RESTATE = ("restate-sdk[serde]==1.5.5", "granian==3.0.0", "uvloop", "psutil", "aiohttp")
_RESTATE_SERVER = "@restatedev/restate-server@1.8.1"


async def floor(lab: Lab, *phases: Phase) -> list[Figures]:
    return await lab.drive("aiohttp", sys.executable, phases, {})


async def restate(lab: Lab, *phases: Phase, tool_is_apart: bool = False) -> list[Figures]:
    programs, pids = from_pypi("restate", *_RESTATE), {}
    (server,) = from_npm("restate-server", _RESTATE_SERVER).glob("@restatedev/*/bin/restate-server")
    node, admin, ingress = free_port(), free_port(), free_port()
    with ExitStack() as running:
        settings = {
            "BASE_DIR": running.enter_context(tempfile.TemporaryDirectory()),
            "BIND_IP": "127.0.0.1",
            "ADVERTISED_HOST": "127.0.0.1",
            "BIND_PORT": node,
            "ADMIN__BIND_PORT": admin,
            "INGRESS__BIND_PORT": ingress,
            "DISABLE_TELEMETRY": "true",
            "LOG_FILTER": "warn",
            "DEFAULT_NUM_PARTITIONS": 4,
            "LOG_SERVER__ROCKSDB_DISABLE_WAL_FSYNC": "true",  # One Kafka broker does not sync.
        }
        env = {f"RESTATE_{name}": str(value) for name, value in settings.items()}
        store = running.enter_context(lab.process("restate", server, port=ingress, **env))
        apart = {"TOOL_IS_APART": "true" if tool_is_apart else ""}
        granian = [programs / "granian", "--interface", "asginl", "--http", 2, "--loop", "uvloop"]
        for app in ("agent", "tools") if tool_is_apart else ("agent",):
            port = free_port()
            command = [*granian, "--port", port, f"bench.contenders.with_restate:{app}"]
            pids[app] = running.enter_context(lab.process(app, *command, port=port, **apart)).pid
            await until(partial(_deploy, admin, port))
        pids["store"], url = store.pid, f"http://127.0.0.1:{ingress}"
        return await lab.drive("restate", programs / "python", phases, pids, INGRESS_URL=url)


async def _deploy(admin_port: int, port: int) -> bool:
    url, deployment = f"http://127.0.0.1:{admin_port}/deployments", f"http://127.0.0.1:{port}"
    async with aiohttp.request("POST", url, json={"uri": deployment}) as response:
        return response.ok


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
    """With hundreds of users a peer's turns take some ten seconds, and end in waves."""
    slow = {"warm_up_s": 24, "seconds": 30, "spread_s": 12}
    return tuple(replace(p, **slow) if p.at_once > 100 else p for p in phases)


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
