"""A vLLM server of our own, for a model that has `engine: vllm`."""

import os
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from turnwire.errors import SetupError
from turnwire_ops.local.environment import basics
from turnwire_ops.local.ports import LOOPBACK, answers, free_port
from turnwire_ops.local.process import Process
from turnwire_ops.terminal import err

_START_TIMEOUT_S = 3600
"""The first start downloads the model."""
_PASSED_ON = ("VLLM_", "CUDA_", "NCCL_", "GLOO_", "HF_", "LD_", "OTEL_", "XDG_", "HTTPS_PROXY")


class Vllm:
    """Serves one model on loopback. VLLM_PYTHON names its interpreter, if that is not ours."""

    def __init__(self, model: str, arguments: list[str], *, log: Path) -> None:
        python = os.environ.get("VLLM_PYTHON") or (find_spec("vllm") and sys.executable)
        if not python:
            raise SetupError(
                "`engine: vllm` needs Turnwire's `vllm` extra, or VLLM_PYTHON set to the Python "
                "of an environment that has vLLM."
            )
        self._port = free_port()
        self.url = f"http://{LOOPBACK}:{self._port}/v1"
        command = [
            *(python, "-m", "vllm.entrypoints.openai.api_server", f"--model={model}"),
            *("--enable-prefix-caching", "--enable-prompt-tokens-details", *arguments),
            *(f"--host={LOOPBACK}", f"--port={self._port}"),
        ]
        env = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": LOOPBACK} | basics(*_PASSED_ON)
        self.process = Process(command, env=env, log=log)

    def start(self) -> None:
        err.print(f"Starting vLLM, which can take minutes. Its log is {self.process.log}")
        is_healthy = partial(answers, self._port, "/health")
        self.process.start_serving("vLLM", is_healthy, timeout_s=_START_TIMEOUT_S)
