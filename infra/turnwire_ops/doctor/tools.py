"""Checks that executors have announced their tools, and that agents name what exists."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from turnwire_generator.conversation import Catalogs, UnusableToolsError
from turnwire_ops.doctor.broker import Login
from turnwire_ops.doctor.verdict import Verdict, some
from turnwire_ops.records import read_topic
from turnwire_schemas.base import explain, unknown
from turnwire_schemas.calls import Catalog
from turnwire_schemas.config import AgentConfig, Config
from turnwire_schemas.validation import Validator

_LOAD_TIMEOUT_S = 60


def check_tools(logins: list[Login], config: Config, folder: Path) -> Iterator[Verdict]:
    catalogs, hooks = Catalogs(config), dict[str, list[str]]()
    for executor, entry in config.executors.items():
        topic, subject = config.names.catalog(executor), f"executor {executor}"
        reader = next((login for login in logins if ("READ", topic) in login.acls), None)
        if reader is None:
            yield Verdict("skipped", subject, "these credentials cannot read its catalog")
            continue
        records = asyncio.run(read_topic(reader.settings, topic))
        if not records:
            advice = f"Start it: `turnwire executor {executor} --module MODULE`."
            problem = check_module(entry.module, folder, entry.env, announced=None)
            detail = f"It has never announced its tools. {problem or advice}"
            yield Verdict("failed", subject, detail)
            continue
        try:
            catalog = Catalog.decode(records[-1].value)
        except ValidationError as error:
            yield Verdict("failed", subject, f"Its catalog is unreadable: {explain(error)}")
            continue
        catalogs.add(executor, catalog)
        hooks[executor] = [hook.name for hook in catalog.hooks]
        names = [tool.configured_name for tool in catalog.tools]
        names += [f"{name} (a hook)" for name in hooks[executor]]
        if problem := check_module(entry.module, folder, entry.env, announced=names):
            yield Verdict("failed", subject, problem)
        else:
            yield Verdict("ok", subject, f"announced {some(names) or 'no tools'}")
        for tool in catalog.tools:
            if refusal := Validator(tool.parameters, is_stored=True).refusal:
                yield Verdict("failed", subject, f"{tool.name} cannot be called: {refusal}")

    for agent, settings in config.agents.items():
        if missing := list(_missing_hooks(agent, settings, hooks)):
            yield from missing
        elif not catalogs.silent(agent):
            yield _check_agent(agent, catalogs)


def check_module(
    sources: list[str], folder: Path, env: dict[str, str], *, announced: list[str] | None
) -> str | None:
    """Say what is wrong with an executor's modules. Its catalog may be from before they broke.

    One that cannot be imported here, as without its libraries or secrets, is not judged.
    """
    if not sources:
        return None
    module = ", ".join(sources)
    try:
        loading = subprocess.run(
            [sys.executable, "-m", "turnwire_ops.doctor.loading", *sources],
            cwd=folder,
            env=env | dict(os.environ),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=_LOAD_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return f"Importing {module} takes over {_LOAD_TIMEOUT_S} s."
    output = loading.stdout.decode()
    if loading.returncode == os.EX_CONFIG:
        return output.strip()
    if announced is not None and (new := [n for n in output.splitlines() if n not in announced]):
        return f"It has not announced {some(new)}, which {module} declares. Restart it."
    return None


def _missing_hooks(name: str, agent: AgentConfig, hooks: dict[str, list[str]]) -> Iterator[Verdict]:
    for configured in dict.fromkeys(agent.all_hooks):
        executor, _, hook = configured.partition(".")
        if executor in hooks and hook not in hooks[executor]:
            known = [f"{executor}.{each}" for each in hooks[executor]]
            detail = f"agents.{name}.hooks: {unknown('hook', configured, known)}"
            yield Verdict("failed", f"agent {name}", detail)


def _check_agent(agent: str, catalogs: Catalogs) -> Verdict:
    """Put its tools together as a generator would."""
    try:
        toolset = catalogs.whole(agent, catalogs.latest(agent))
    except UnusableToolsError as unusable:
        return Verdict("failed", f"agent {agent}", str(unusable))
    return Verdict("ok", f"agent {agent}", f"may use {some(list(toolset.tools)) or 'no tools'}")
