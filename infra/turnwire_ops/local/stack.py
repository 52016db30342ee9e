"""A whole system on this machine: Kafka, the local models and every service."""

import fcntl
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import Self

import yaml

from turnwire.errors import SetupError
from turnwire_ops.files import write_private
from turnwire_ops.local.kafka import LocalKafka
from turnwire_ops.local.models import LocalModel
from turnwire_ops.local.ports import free_port
from turnwire_ops.local.services import GATEWAY, Replica, ServiceSpec, environment, services
from turnwire_ops.local.supervisor import Supervisor
from turnwire_ops.provisioning import layout
from turnwire_ops.provisioning.admin import Admin
from turnwire_ops.provisioning.credentials import Credentials, holders, holds_password, read_folder
from turnwire_ops.provisioning.reconcile import Reconciliation
from turnwire_ops.state_folder import StateFolder
from turnwire_ops.terminal import err, plain
from turnwire_ops.waiting import wait_until
from turnwire_schemas.config import Config, KafkaConfig, OperatorConfig


class Stack:
    """Serves requests while it is entered. Leaving it stops every process that it started.

    Args:
        config: What to run.
        project: Where the configuration's relative paths start, and where the services run.
        folder: Holds all state. A later stack carries on from it.
        env: Variables to give every service.
        waits: Whether entering it waits until every service serves, and fails if one cannot.
    """

    kafka: LocalKafka
    credentials: Credentials

    def __init__(
        self,
        config: Config,
        *,
        project: Path,
        folder: Path,
        env: Mapping[str, str] | None = None,
        waits: bool = True,
    ) -> None:
        self.folder = StateFolder(folder.absolute())
        self.replicas: list[Replica] = []
        self.has_served = False
        self.config = _with_an_operator(config)
        self._project = project.absolute()
        self._env = env or {}
        self._waits = waits
        self._services: list[ServiceSpec] = []
        self._models: dict[str, LocalModel] = {}
        self._provisioned: object = None
        self._reloading: set[str] = set()
        self._ready_text = ""

    def __enter__(self) -> Self:
        with ExitStack() as running:
            self._start(running)
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def watch(self) -> None:
        """Restart whatever has died, and see reloads through. Call it several times a second."""
        supervisor = self._supervisor
        supervisor.watch()
        self.has_served |= not (supervisor.starting or supervisor.broken)
        if self.has_served:
            self._write_ready()
        if self._reloading and not supervisor.starting:
            broken = {replica.instance for replica in supervisor.broken}
            if names := sorted(self._reloading - broken):
                err.print(plain(f"Reloaded {', '.join(names)}.", "green"))
            else:
                err.print(plain("Not reloaded. Turns wait for what is stopped.", "red"))
            self._reloading.clear()

    def reconfigure(self, config: Config) -> bool:
        """Replace the replicas that a new configuration affects. Return whether there are any.

        Raises:
            SetupError: It cannot be used. The services run on as they were.
        """
        config = _with_an_operator(config)
        wanted = list(services(config, project=self._project, folder=self.folder))
        with self._new_models(config):  # First, as provisioning revokes what still runs.
            if _layout_of(config) != self._provisioned:
                self._provisioned = None  # It may fail half-way.
                self._provision(config)
        self.config, self._services = config, wanted
        self._write_config()
        return self._reload(also=self._supervisor.broken)

    def reload_code(self, *, retry: bool) -> None:
        """Replace the replicas whose files have changed and, with `retry`, the broken ones."""
        broken = self._supervisor.broken if retry else []
        if broken or any(replica.sources.changed() for replica in self.replicas):
            self._reload(also=broken)

    def _start(self, running: ExitStack) -> None:
        folder = self.folder
        # First, so that a missing secret is reported before any download.
        self._services = list(services(self.config, project=self._project, folder=folder))
        running.enter_context(_sole_use(folder))
        folder.ready.unlink(missing_ok=True)

        running.callback(self._replace_models, {})
        with self._new_models(self.config):
            self.kafka = running.enter_context(LocalKafka(folder.kafka, logs=folder.logs))
        self._write_config()
        self._provision(self.config)
        # Otherwise each service would greet a new user with an error that means nothing.
        is_up = Admin(self.kafka.superuser).coordinates_groups
        wait_until(is_up, timeout_s=60, failure="Kafka's group coordinator did not start.")
        self._gateway_port = _kept_port(folder.gateway_port)
        self._supervisor = Supervisor(self.kafka)
        running.callback(self._supervisor.stop)
        running.callback(folder.ready.unlink, missing_ok=True)
        self._run(keeping=[])
        if self._waits:
            self._supervisor.wait_until_ready()
            self.has_served = True
            self._write_ready()

    def _reload(self, *, also: Collection[Replica]) -> bool:
        before = self.replicas
        for replica in before:
            _drop_bytecode(replica.sources.changed())
        self._run(keeping=[each for each in before if each not in also and self._is_current(each)])
        replaced = {replica.instance for replica in set(before) ^ set(self.replicas)}
        self._reloading |= replaced
        return bool(replaced)

    def _is_current(self, replica: Replica) -> bool:
        return (
            replica.service in self._services
            and replica.environment == environment(replica.service, self.credentials, self._env)
            and not replica.sources.changed()
        )

    def _run(self, *, keeping: list[Replica]) -> None:
        kept = {(replica.role, replica.number): replica for replica in keeping}
        self.replicas = [
            kept.get((service.role, number))
            or Replica(
                service,
                number,
                credentials=self.credentials,
                shared_env=self._env,
                project=self._project,
                folder=self.folder,
                # The others get a new one: an executor's last is taken until its calls have ended.
                port=self._gateway_port if service.role == GATEWAY else None,
            )
            for service in self._services
            for number in range(service.replicas)
        ]
        self._supervisor.run(self.replicas, [m.server.process for m in self._models.values()])

    @contextmanager
    def _new_models(self, config: Config) -> Iterator[None]:
        """Start the servers that are missing. They replace the others unless the block fails."""
        models = {}
        with ExitStack() as started:
            for number, (name, model) in enumerate(config.models.items()):
                if name in self._models and self._models[name].serves(model):
                    models[name] = self._models[name]
                elif model.local:
                    log = self.folder.logs / f"{model.engine}-{number}.log"
                    models[name] = started.enter_context(LocalModel(model, log=log))
            yield
            started.pop_all()
        self._replace_models(models)

    def _replace_models(self, models: dict[str, LocalModel]) -> None:
        unused, self._models = set(self._models.values()) - set(models.values()), models
        for model in unused:
            model.server.process.stop()

    def _provision(self, wanted: Config) -> None:
        folder = self.folder.credentials
        # One broker holds one copy, and has users and ACLs, whatever production's cluster has.
        own = {"replication_factor", "topic_settings", "manage_users", "manage_acls"}
        kafka = KafkaConfig(**wanted.kafka.model_dump(exclude=own))
        config = wanted.model_copy(update={"kafka": kafka})
        known = read_folder(folder)
        # Nothing else uses this broker, so a password whose file was deleted can be replaced.
        lost = [p for p in config.principals if not holds_password(config, p, known)]
        reconciliation = Reconciliation(config, self.kafka.superuser, folder=folder, rotate=lost)
        self.credentials = reconciliation.apply()
        self._provisioned = _layout_of(wanted)

    def _write_config(self) -> None:
        models = dict(self.config.models)
        for name, model in models.items():
            if name in self._models:
                models[name] = self._models[name].resolve(model)
            else:
                models[name] = model.with_files_in(self._project)
        resolved = self.config.model_copy(update={"models": models}).model_dump(mode="json")
        write_private(self.folder.config, yaml.safe_dump(resolved, sort_keys=False))

    def _write_ready(self) -> None:
        pids, http = defaultdict(list), defaultdict(list)
        pids["kafka"] = [node.pid for node in self.kafka.nodes]
        for name, model in self._models.items():
            pids[f"model.{name}"] = [model.server.process.pid]
        broken = self._supervisor.broken
        for replica in self.replicas:
            if replica not in broken:
                pids[replica.role].append(replica.process.pid)
                http[replica.role].append(replica.url)
        gateway = next(replica.url for replica in self.replicas if replica.role == GATEWAY)
        ready = {"kafka": self.kafka.bootstrap, GATEWAY: gateway, "pids": pids, "http": http}
        if (text := json.dumps(ready, indent=2) + "\n") != self._ready_text:
            write_private(self.folder.ready, text)
            self._ready_text = text


def _layout_of(config: Config) -> object:
    """All that provisioning depends on."""
    return list(layout.topics(config)), layout.acls(config), holders(config), config.kafka


def _drop_bytecode(files: list[Path]) -> None:
    """Python would take it for current after an edit of equal length within the same second."""
    for file in files:
        with suppress(OSError):
            Path(cache_from_source(str(file))).unlink()


def _kept_port(file: Path) -> int:
    last = file.read_text().strip() if file.exists() else ""
    port = free_port(int(last) if last.isdecimal() else None)
    write_private(file, f"{port}\n")
    return port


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
