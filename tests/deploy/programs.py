"""Third-party programs, installed on first use and kept in the user's cache."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import pytest
import rattler

from turnwire_ops.local.cache import filling

REPOSITORY = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnwire-tests"


def run(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Return a command's output, or fail the test with it."""
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def need(program: str) -> None:
    """Skip the test if a toolchain is missing. CI must have them all."""
    if not shutil.which(program):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"`{program}` is not installed.")


def from_conda_forge(package: str, version: str, build: str = "*") -> Path:
    """The `bin` folder of an environment that holds a conda package."""

    async def install(prefix: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{package} =={version} {build}"],
            gateway=rattler.Gateway(cache_dir=CACHE / "conda"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=CACHE / "conda", show_progress=False)

    with ThreadPoolExecutor() as thread:  # The caller may be inside an event loop.
        return _cached(
            f"{package}-{version}", lambda p: thread.submit(asyncio.run, install(p)).result()
        )


def from_pypi(name: str, *requirements: str, overrides: Path | None = None) -> Path:
    """The `bin` folder of a virtual environment of their own."""

    def install(prefix: Path) -> None:
        uv = [sys.executable, "-m", "uv", "--no-config"]
        options = ["--overrides", overrides] if overrides else []
        run(*uv, "venv", "--python", sys.executable, prefix)
        run(*uv, "pip", "install", "--python", prefix / "bin/python", *options, *requirements)

    wanted = repr([sys.version, requirements, overrides and overrides.read_text()])
    return _cached(f"{name}-{sha256(wanted.encode()).hexdigest()[:8]}", install)


def from_npm(name: str, package: str) -> Path:
    """The `node_modules` folder that holds a package."""
    npm = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]
    folder = _cached(f"{name}-{package.rpartition('@')[2]}", lambda p: run(*npm, p, package))
    return folder.with_name("node_modules")


def _cached(name: str, install: Callable[[Path], None]) -> Path:
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    with filling(folder):
        if not (folder / "installed").exists():
            shutil.rmtree(folder / "prefix", ignore_errors=True)
            install(folder / "prefix")
            (folder / "installed").touch()
    return folder / "prefix" / "bin"
