"""Checks that executors have announced their tools, and that agents name tools that exist."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from fnmatch import fnmatchcase

from pydantic import ValidationError

from turnwire_ops.doctor.broker import Login
from turnwire_ops.doctor.finding import Finding
from turnwire_ops.records import read_topic
from turnwire_schemas.base import explain, unknown
from turnwire_schemas.calls import Catalog
from turnwire_schemas.config import AgentConfig, Config


async def check_tools(logins: list[Login], config: Config) -> AsyncIterator[Finding]:
    tools: dict[str, list[str]] = {}
    for executor in config.executors:
        topic, subject = config.names.catalog(executor), f"executor {executor}"
        reader = next((login for login in logins if ("READ", topic) in login.rights), None)
        if reader is None:
            yield Finding("skipped", subject, "these credentials cannot read its catalog")
            continue
        records = await read_topic(reader.settings, topic)
        if not records:
            advice = f"Start it: `turnwire executor {executor} --module MODULE`."
            yield Finding("failed", subject, f"It has never announced its tools. {advice}")
            continue
        try:
            catalog = Catalog.model_validate_json(records[-1].value or b"")
        except ValidationError as error:
            yield Finding("failed", subject, f"Its catalog is unreadable: {explain(error)}")
            continue
        tools[executor] = [tool.name for tool in catalog.tools]
        yield Finding("ok", subject, f"announced {_some(tools[executor])}")

    for name, agent in config.agents.items():
        if tools.keys() >= set(agent.executors):
            for finding in _check_agent(f"agent {name}", agent, tools):
                yield finding


def _check_agent(
    subject: str, agent: AgentConfig, tools: dict[str, list[str]]
) -> Iterator[Finding]:
    offered = [f"{executor}.{tool}" for executor in agent.executors for tool in tools[executor]]
    patterns = [*agent.tools, *agent.require_approval, *(p.rpartition(".")[0] for p in agent.pin)]
    problems = [
        unknown("tool", pattern, offered)
        for pattern in patterns
        if not any(fnmatchcase(tool, pattern) for tool in offered)
    ]
    allowed = Counter(
        tool.partition(".")[2]
        for tool in offered
        if any(fnmatchcase(tool, pattern) for pattern in agent.tools)
    )
    problems += [
        f"Two of its executors have a tool called {name!r}. Allow only one in `tools`."
        for name, count in allowed.items()
        if count > 1
    ]
    yield from (Finding("failed", subject, problem) for problem in problems)
    if not problems:
        yield Finding("ok", subject, f"may use {_some(list(allowed))}")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(names[:8]) + more or "no tools"
