"""Installs the clients under test in the user's cache, apart from Turnwire's own dependencies."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler
from uv import find_uv_bin

from turnwire_ops.local.cache import cache_folder, filling

HERE = Path(__file__).parent
NODE_VERSION = "22.22.3"


def python_packages() -> Path:
    """A folder for `PYTHONPATH`, with what `requirements.lock` lacks."""
    requirements = HERE / "python" / "requirements.txt"

    def install(folder):
        uv = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable]
        subprocess.run(
            [*uv, "--target", folder / "site", "--no-deps", "-r", requirements], check=True
        )

    return _once("python", requirements.read_text() + sys.version, install) / "site"


def node_project() -> Path:
    """A folder with `node_modules`, and with Node in `prefix/bin`."""

    def install(folder):
        asyncio.run(_install_node(folder))
        for name in ("package.json", "package-lock.json"):
            shutil.copy(HERE / "node" / name, folder)
        env = os.environ | {"PATH": f"{folder}/prefix/bin{os.pathsep}{os.environ['PATH']}"}
        npm = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(npm, cwd=folder, env=env, check=True)

    return _once("node", (HERE / "node" / "package-lock.json").read_text() + NODE_VERSION, install)


async def _install_node(folder):
    downloads = folder / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [f"nodejs =={NODE_VERSION}"],
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder / "prefix", cache_dir=downloads, show_progress=False)
    shutil.rmtree(downloads)


def _once(name, pins, install):
    folder = cache_folder(f"test-clients-{name}-{hashlib.sha256(pins.encode()).hexdigest()[:12]}")
    with filling(folder):
        if not (folder / "installed").exists():
            install(folder)
            (folder / "installed").touch()
    return folder
