"""A whole system on this machine: Kafka, the local models and every service."""

import fcntl
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NoReturn, Self

import yaml

from turnwire.errors import SetupError
from turnwire_ops.files import write_private
from turnwire_ops.local.kafka import LocalKafka
from turnwire_ops.local.models import LocalModel
from turnwire_ops.local.services import GATEWAY, Replica, services
from turnwire_ops.local.supervisor import Supervisor
from turnwire_ops.provisioning.admin import Admin
from turnwire_ops.provisioning.credentials import Credentials, holds_password, read_folder
from turnwire_ops.provisioning.reconcile import Reconciliation
from turnwire_ops.state_folder import StateFolder
from turnwire_ops.waiting import wait_until
from turnwire_schemas.config import Config, OperatorConfig


class Stack:
    """Serves requests while it is entered. Leaving it stops every process that it started.

    Args:
        config: What to run.
        project: Where the configuration's relative paths start, and where the services run.
        folder: Holds all state. A later stack carries on from it.
        env: Variables to give every service.
    """

    kafka: LocalKafka
    credentials: Credentials
    replicas: list[Replica]

    def __init__(
        self, config: Config, *, project: Path, folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.folder = StateFolder(folder.absolute())
        self._config = _with_an_operator(config)
        self._project = project.absolute()
        self._env = env or {}
        self._models: dict[str, LocalModel] = {}

    def __enter__(self) -> Self:
        with ExitStack() as running:
            self._start(running)
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def supervise(self) -> NoReturn:
        """Restart whatever dies, until interrupted or until a service reports a `SetupError`."""
        while True:
            self._supervisor.watch(on_restart=self._write_ready)
            time.sleep(0.1)

    def _start(self, running: ExitStack) -> None:
        folder = self.folder
        # First, so that a missing secret is reported before any download.
        wanted = list(services(self._config, project=self._project, folder=folder))
        running.enter_context(_sole_use(folder))
        folder.ready.unlink(missing_ok=True)

        self._start_models(running)
        self._write_config()
        self.kafka = running.enter_context(LocalKafka(folder.kafka, logs=folder.logs))
        self.credentials = self._provision()
        # Otherwise each service would greet a new user with an error that means nothing.
        is_up = Admin(self.kafka.superuser).coordinates_groups
        wait_until(is_up, timeout_s=60, failure="Kafka's group coordinator did not start.")
        self.replicas = [
            Replica(
                service,
                number,
                credentials=self.credentials,
                shared_env=self._env,
                project=self._project,
                folder=folder,
            )
            for service in wanted
            for number in range(service.replicas)
        ]
        model_servers = [model.server.process for model in self._models.values()]
        self._supervisor = Supervisor(self.kafka, model_servers, self.replicas)
        running.callback(self._supervisor.stop)
        self._supervisor.start()

        running.callback(folder.ready.unlink, missing_ok=True)
        self._write_ready()

    def _start_models(self, running: ExitStack) -> None:
        for number, (name, model) in enumerate(self._config.models.items()):
            if model.local:
                log = self.folder.logs / f"{model.engine}-{number}.log"
                self._models[name] = running.enter_context(LocalModel(model, log=log))

    def _provision(self) -> Credentials:
        folder = self.folder.credentials
        # One broker holds one copy, whatever production asks for.
        kafka = self._config.kafka.model_copy(update={"replication_factor": None})
        config = self._config.model_copy(update={"kafka": kafka})
        known = read_folder(folder)
        # Nothing else uses this broker, so a password whose file was deleted can be replaced.
        lost = [p for p in config.principals if not holds_password(config, p, known)]
        return Reconciliation(config, self.kafka.superuser, folder=folder, rotate=lost).apply()

    def _write_config(self) -> None:
        models = self._config.models | {name: m.config for name, m in self._models.items()}
        for name, model in models.items():
            if model.ca_file:
                models[name] = model.model_copy(update={"ca_file": self._project / model.ca_file})
        resolved = self._config.model_copy(update={"models": models}).model_dump(mode="json")
        write_private(self.folder.config, yaml.safe_dump(resolved, sort_keys=False))

    def _write_ready(self) -> None:
        pids, http = defaultdict(list), defaultdict(list)
        pids["kafka"] = [node.pid for node in self.kafka.nodes]
        for name, model in self._models.items():
            pids[f"model.{name}"] = [model.server.process.pid]
        for replica in self.replicas:
            pids[replica.role].append(replica.process.pid)
            http[replica.role].append(replica.url)
        ready = {
            "kafka": self.kafka.bootstrap,
            GATEWAY: http[GATEWAY][0],
            "pids": pids,
            "http": http,
        }
        write_private(self.folder.ready, json.dumps(ready, indent=2) + "\n")


def _with_an_operator(config: Config) -> Config:
    if config.gateway.operators:
        return config
    operators = {"dev": OperatorConfig(role="approve")}
    gateway = config.gateway.model_copy(update={"operators": operators})
    return config.model_copy(update={"gateway": gateway})


@contextmanager
def _sole_use(folder: StateFolder) -> Iterator[None]:
    try:
        if not folder.root.exists():
            write_private(folder.root / ".gitignore", "*\n")
        lock = folder.lock.open("w")
    except OSError as error:
        raise SetupError(f"{folder.root}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Another `turnwire dev` is using {folder.root}. Stop it, or give another --dir."
            ) from None
        yield
