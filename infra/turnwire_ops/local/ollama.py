"""An Ollama server of our own, run from the user's program or from one that is installed here."""

import asyncio
import json
import os
import shutil
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import rattler

from turnwire.errors import SetupError
from turnwire_ops.local.cache import cache_folder, filling
from turnwire_ops.local.environment import basics
from turnwire_ops.local.ports import LOOPBACK, free_port, is_listening
from turnwire_ops.local.process import Process
from turnwire_ops.terminal import err, progress
from turnwire_schemas.base import JsonObject

VERSION = "0.24.0"
DEFAULT_CONTEXT_TOKENS = 4096


class Ollama:
    """Serves the models in the folder `store`, on loopback."""

    def __init__(
        self, store: Path, *, log: Path, context_tokens: int = DEFAULT_CONTEXT_TOKENS
    ) -> None:
        self._port = free_port()
        self.url = f"http://{LOOPBACK}:{self._port}"
        env = basics("OLLAMA_", "CUDA_", "HIP_", "ROCR_", "LD_LIBRARY_PATH", "HTTPS_PROXY") | {
            "HOME": str(cache_folder("ollama-home")),
            "OLLAMA_HOST": f"{LOOPBACK}:{self._port}",
            "OLLAMA_MODELS": str(store),
            "OLLAMA_CONTEXT_LENGTH": str(context_tokens),
            "OLLAMA_KEEP_ALIVE": "-1",
            "OLLAMA_NO_CLOUD": "1",
        }
        self.process = Process([shutil.which("ollama") or _install(), "serve"], env=env, log=log)

    def start(self) -> None:
        self.process.start_serving("Ollama", partial(is_listening, self._port), timeout_s=60)

    def run(self, action: str, request: JsonObject, *, description: str) -> None:
        """Serve just one call of `/api/<action>`, and show its progress until it ends."""
        self.start()
        with closing(HTTPConnection(LOOPBACK, self._port)) as http, progress() as bars:
            bar = bars.add_task(description, total=None)
            try:
                http.request("POST", f"/api/{action}", json.dumps(request))
                for update in map(json.loads, http.getresponse()):
                    if "error" in update:
                        raise SetupError(f"{description} failed: {update['error']}")
                    if "total" in update:
                        bars.update(bar, total=update["total"], completed=update.get("completed"))
                    if update.get("status") == "success":
                        bars.update(bar, total=1, completed=1)
                        return
            except (OSError, HTTPException) as error:
                raise SetupError(f"{description} failed: {error}") from None
            finally:
                self.process.stop()
        raise SetupError(f"{description} did not finish. See {self.process.log}.")


def _install() -> str:
    folder = cache_folder(f"ollama-{VERSION}")
    with filling(folder):
        if not (folder / "installed").exists():
            err.print(f"Installing Ollama {VERSION} (CPU build) in {folder}")
            try:
                asyncio.run(_install_from_conda_forge(folder))
            except Exception as error:  # rattler's exceptions have no common base.
                raise SetupError(
                    f"Could not install Ollama: {error}. An `ollama` on the PATH is used instead."
                ) from None
            shutil.rmtree(folder / "downloads")
            (folder / "installed").touch()
    return os.fspath(folder / "prefix" / "bin" / "ollama")


async def _install_from_conda_forge(folder: Path) -> None:
    downloads = folder / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [f"ollama =={VERSION} cpu*"],
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=folder / "prefix", cache_dir=downloads)
