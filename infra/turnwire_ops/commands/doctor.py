"""`turnwire doctor`"""

import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path

from turnwire.errors import SetupError
from turnwire.runtime.config import load_config
from turnwire_ops.access import DEFAULT_ACCESS, AccessOptions
from turnwire_ops.doctor.broker import Login, check_acls, check_alone, check_topics
from turnwire_ops.doctor.model import check_model, with_fallbacks
from turnwire_ops.doctor.tools import check_tools
from turnwire_ops.doctor.verdict import Verdict
from turnwire_ops.rules_check import check_rules
from turnwire_ops.state_folder import DEFAULT_CONFIG
from turnwire_ops.terminal import line, out
from turnwire_schemas.config import Config
from turnwire_schemas.names import GENERATOR

_STYLES = {"ok": "green", "failed": "bold red", "skipped": "dim"}


def doctor(*, config: Path | None = None, access: AccessOptions = DEFAULT_ACCESS) -> None:
    """Check broker, rights, topics, tools and models. The exit code is 1 if a check fails.

    With a folder of `turnwire dev` it checks every principal. With variables it checks that one,
    and skips what it cannot read. It does not check that an executor is still running.

    Args:
        config: The configuration file. By default, what `turnwire dev` runs, or turnwire.yaml.
    """
    running = access.folder
    if config is None and running and running.ready.exists():
        config = running.config
    elif config is None and DEFAULT_CONFIG.exists():
        config = DEFAULT_CONFIG
    healthy = True
    for verdict in _examine(config, access):
        status = line(f"{verdict.status:<9}", _STYLES[verdict.status])
        out.print(status, line(f"{verdict.subject}: {verdict.detail}"), sep="")
        healthy &= verdict.status != "failed"
    if not healthy:
        sys.exit(1)


def _examine(path: Path | None, access: AccessOptions) -> Iterator[Verdict]:
    config = load_config(path) if path else None
    logins: list[Login] = []
    try:
        for principal in config.principals if config and access.folder else [GENERATOR]:
            logins.append(Login(access.settings(principal)))
    except SetupError as error:
        yield Verdict("failed", "broker", str(error))
    else:
        settings = logins[0].settings
        yield Verdict("ok", "broker", f"{settings.kafka_bootstrap}, {settings.security_protocol}")
    if config is None or path is None:
        yield from map(check_alone, logins)
        yield Verdict("skipped", "topics, tools and models", "these checks need --config")
        return

    try:
        check_rules(config)
    except SetupError as error:
        yield Verdict("failed", "approval rules", str(error))
        config = _without_rules(config)
    if logins:
        running = access.folder
        project = running.root.parent if running and path == running.config else path.parent
        yield from _check_namespace(logins, config, project)
    for name, model in config.models.items():
        verdict = asyncio.run(check_model(name, model.with_files_in(path.parent)))
        yield with_fallbacks(verdict, name, config)


def _without_rules(config: Config) -> Config:
    """So that the other checks can go on."""
    agents = {n: a.model_copy(update={"require_approval": []}) for n, a in config.agents.items()}
    return config.model_copy(update={"agents": agents})


def _check_namespace(logins: list[Login], config: Config, folder: Path) -> Iterator[Verdict]:
    if (namespace := logins[0].settings.namespace) != config.namespace:
        detail = f"TURNWIRE_NAMESPACE is {namespace!r}, but the file's is {config.namespace!r}."
        yield Verdict("failed", "namespace", detail)
        return
    by_principal = {login.principal(config): login for login in logins}
    for principal, login in by_principal.items():
        yield from check_acls(login, config, principal)
    yield from check_topics(by_principal, config)
    yield from check_tools(logins, config, folder)
