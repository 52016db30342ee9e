"""Checks that executors have announced their tools, and that agents name tools that exist."""

from collections.abc import AsyncIterator

from pydantic import ValidationError

from turnwire_generator.conversation import Catalogs, UnusableToolsError
from turnwire_ops.doctor.broker import Login
from turnwire_ops.doctor.finding import Finding, some
from turnwire_ops.records import read_topic
from turnwire_schemas.base import explain
from turnwire_schemas.calls import Catalog
from turnwire_schemas.config import Config


async def check_tools(logins: list[Login], config: Config) -> AsyncIterator[Finding]:
    catalogs = Catalogs(config)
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
        catalogs.add(executor, catalog)
        names = [tool.name for tool in catalog.tools]
        yield Finding("ok", subject, f"announced {some(names) or 'no tools'}")

    for agent in config.agents:
        if not catalogs.silent(agent):
            yield _check_agent(agent, catalogs)


def _check_agent(agent: str, catalogs: Catalogs) -> Finding:
    """Put its tools together as a generator would."""
    try:
        toolset = catalogs.toolset(agent, catalogs.latest(agent), None)
    except UnusableToolsError as unusable:
        return Finding("failed", f"agent {agent}", str(unusable))
    return Finding("ok", f"agent {agent}", f"may use {some(list(toolset.tools)) or 'no tools'}")
