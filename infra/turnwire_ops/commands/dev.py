"""`turnwire dev`"""

import shlex
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from turnwire.errors import SetupError
from turnwire_ops.local.reloading import Project, supervise
from turnwire_ops.local.services import GATEWAY
from turnwire_ops.local.signals import interrupt_on_signals
from turnwire_ops.local.stack import Stack
from turnwire_ops.state_folder import DEFAULT_CONFIG, DEFAULT_FOLDER
from turnwire_ops.terminal import err, plain
from turnwire_schemas.config import Config


def dev(*, config: Path = DEFAULT_CONFIG, dir: Path = DEFAULT_FOLDER) -> None:
    """Run Kafka and every service on this machine, and reload what you edit, until interrupted.

    The folder holds `ready.json`, with the addresses and process ids, and `credentials/`, `logs/`,
    `kafka/` and `cache/`. Delete it to start afresh. A service gets only its own credentials, the
    variables that the configuration names for it, `OTEL_*` and the usual ones such as `PATH`. What
    dies is restarted. `KAFKA_JVM_PERFORMANCE_OPTS` gives the broker more options, and `VLLM_PYTHON`
    names the Python of an environment that has vLLM.

    Args:
        config: The configuration file.
        dir: Holds all state, logs and credentials. A later run carries on from it.
    """
    interrupt_on_signals()
    project = Project(config)
    # A person can mend a mistake while this waits. A script would wait for ever.
    is_patient = sys.stderr.isatty() and config.exists()
    with suppress(KeyboardInterrupt):
        settings = _read_once_mended(project) if is_patient else project.read()
        stack = Stack(settings, project=config.parent, folder=dir, waits=not is_patient)
        err.print("Starting Kafka and the services.")
        with stack:
            supervise(stack, project, on_ready=partial(_announce, stack, dir))


def _read_once_mended(project: Project) -> Config:
    while True:
        try:
            return project.read()
        except SetupError as error:
            err.print(plain(f"{error}\nWaiting for you to mend this and save.", "red"))
            project.wait_for_a_change()


def _announce(stack: Stack, dir: Path) -> None:
    addresses = {
        "kafka": stack.kafka.bootstrap,
        **{replica.instance: replica.url for replica in stack.replicas},
        "logs": str(stack.folder.logs),
        "credentials": str(stack.folder.credentials),
    }
    for name, address in addresses.items():
        err.print(f"  {name:<15} {address}")
    err.print(_console_advice(stack))
    option = "" if dir == DEFAULT_FOLDER else f" --dir {shlex.quote(str(dir))}"
    if "default" not in stack.config.clients:
        option += f" --client {next(iter(stack.config.clients))}"
    err.print(f"Ready. Try `turnwire chat{option}` in another terminal.", style="bold green")


def _console_advice(stack: Stack) -> str:
    url = next(replica.url for replica in stack.replicas if replica.role == GATEWAY)
    operator = next(holder for holder in stack.credentials if holder.startswith("operator."))
    file = stack.folder.credentials / f"{operator}.env"
    return f"The console is at {url}/ and its token is TURNWIRE_API_KEY in {file}"
