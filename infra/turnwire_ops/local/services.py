"""The command and the environment of each service that `turnwire dev` runs."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from turnwire_ops.local.environment import basics, declared
from turnwire_ops.local.launcher import IMPORT_LOG_VARIABLE
from turnwire_ops.local.ports import LOOPBACK, answers, free_port
from turnwire_ops.local.process import Process
from turnwire_ops.local.sources import Sources
from turnwire_ops.provisioning.credentials import Credentials, Variables
from turnwire_ops.rules_check import check_rules
from turnwire_ops.state_folder import StateFolder
from turnwire_schemas.config import DAY_S, Config, ExecutorConfig, split_source
from turnwire_schemas.names import GENERATOR, executor_principal

GATEWAY = "gateway"
"""The one role that is no principal: it reads the credentials of the clients that it serves."""

# `-P` keeps a project's `calendar.py` or `queue.py` from replacing Python's own.
_TURNWIRE = [sys.executable, "-P", "-u", "-m", "turnwire_ops.local.launcher"]
_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb"}
"""An MCP server is reloaded for its code, not for data that it may write to itself."""
_ONLY_FOR_ITS_PROCESS = {"module", "mcp", "secrets", "env", "replicas"}
_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY")
_OUTLAST_ANY_CALL = {"TURNWIRE_DRAIN_S": str(8 * DAY_S)}
"""A reload cuts off no call: each ends at its own timeout, which is at most 7 days."""


@dataclass(frozen=True, slots=True)
class ServiceSpec:
    """What the replicas of one service have in common."""

    role: str
    """Its key in `ready.json`, and the principal whose credentials it gets."""
    name: str
    arguments: list[str]
    replicas: int
    env: dict[str, str] = field(repr=False)
    drain_s: float
    """How long a replica that is being replaced may take to end, or to hand over."""
    settings: object = None
    """What it uses of the configuration file. A change to anything else need not restart it."""
    files: tuple[Path, ...] = ()
    """What else it reads as it starts, beside the modules that it imports."""

    @property
    def is_executor(self) -> bool:
        return self.role not in (GENERATOR, GATEWAY)


def services(config: Config, *, project: Path, folder: StateFolder) -> Iterator[ServiceSpec]:
    """Every service to run.

    Raises:
        SetupError: A variable that the configuration names is not set, or a rule is wrong.
    """
    check_rules(config)
    yield _generator(config, project, folder)
    for name, executor in config.executors.items():
        if executor.replicas and (executor.module or executor.mcp):
            yield _executor(name, executor, project)
    yield _gateway(config, folder)


class Replica:
    """One process of a service. Its name, port and cache stay the same when it restarts."""

    def __init__(
        self,
        service: ServiceSpec,
        number: int,
        *,
        credentials: Credentials,
        shared_env: Mapping[str, str],
        project: Path,
        folder: StateFolder,
        port: int | None = None,
    ) -> None:
        self.service = service
        self.number = number
        self.role = service.role
        self.instance = f"{service.name}-{number}"
        self.port = port or free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        # An executor may be called `generator`, so files are named after the role.
        file_name = f"{service.role}-{number}"
        self.environment = environment(service, credentials, shared_env)
        env = {
            **self.environment,
            "TURNWIRE_INSTANCE": self.instance,
            "TURNWIRE_CACHE_DIR": str(folder.cache(file_name)),
            "TURNWIRE_HTTP_PORT": str(self.port),
        }
        import_log = None
        if service.is_executor:
            import_log = folder.imports(file_name)
            import_log.parent.mkdir(exist_ok=True)
            import_log.unlink(missing_ok=True)
            env[IMPORT_LOG_VARIABLE] = str(import_log)
        self.sources = Sources(service.files, import_log)
        log = folder.logs / f"{file_name}.log"
        self.process = Process([*_TURNWIRE, *service.arguments], env=env, cwd=project, log=log)

    def is_ready(self) -> bool:
        return answers(self.port, "/readyz")


def environment(
    service: ServiceSpec, credentials: Credentials, shared: Mapping[str, str]
) -> Variables:
    own = {} if service.role == GATEWAY else credentials[service.role]
    return {**basics("OTEL_"), **shared, **service.env, **own}


def _generator(config: Config, project: Path, folder: StateFolder) -> ServiceSpec:
    env = {name: value for name, value in os.environ.items() if name.upper() in _PROXIES}
    for name, model in config.models.items():
        if model.api_key_env:
            env |= declared([model.api_key_env], key=f"models.{name}.api_key_env")
        env |= declared(model.headers_env.values(), key=f"models.{name}.headers_env")
    arguments = ["generator", "--config", str(folder.config)]
    return ServiceSpec(
        GENERATOR,
        GENERATOR,
        arguments,
        config.generator.replicas,
        env,
        # Its successor asks the model again, so a slow answer is not worth waiting for.
        drain_s=1,
        settings=config.model_dump(
            exclude={"gateway": True, "executors": {"__all__": _ONLY_FOR_ITS_PROCESS}}
        ),
        files=tuple(project / model.ca_file for model in config.models.values() if model.ca_file),
    )


def _gateway(config: Config, folder: StateFolder) -> ServiceSpec:
    files = ["--config", str(folder.config), "--credentials", str(folder.credentials)]
    settings = (
        config.model_dump(exclude={"models", "agents", "executors", "generator"}),
        {n: agent.model_dump(exclude={"instructions"}) for n, agent in config.agents.items()},
        {name: model.price for name, model in config.models.items() if model.price},
        sorted(config.executors),
    )
    return ServiceSpec(GATEWAY, GATEWAY, ["gateway", *files], 1, {}, drain_s=20, settings=settings)


def _executor(name: str, executor: ExecutorConfig, project: Path) -> ServiceSpec:
    arguments, env = ["executor", f"--name={name}"], _OUTLAST_ANY_CALL | executor.env
    secrets = declared(executor.secrets, key=f"executors.{name}.secrets")
    for module, part in map(split_source, executor.module):
        file = project / (module if module.endswith(".py") else f"{module}.py")
        found = str(file) if file.is_file() else module
        arguments += ["--module", f"{found}:{part}" if part else found]
        if (project / module.partition(".")[0]).is_dir():
            paths = [env.get("PYTHONPATH") or basics().get("PYTHONPATH"), str(project)]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if mcp := executor.mcp:
        arguments += ["--mcp", mcp.model_dump_json(exclude_defaults=True)]
        for key, variable in mcp.secrets.items():
            secrets |= declared([variable], key=f"executors.{name}.mcp.{key}")
    env |= secrets | {"TURNWIRE_SECRETS": ",".join(secrets)}
    scripts = [project / word for word in (executor.mcp.command if executor.mcp else [])]
    return ServiceSpec(
        executor_principal(name),
        name,
        arguments,
        executor.replicas,
        env,
        drain_s=60,
        files=tuple(file for file in scripts if file.suffix in _SCRIPTS),
    )
