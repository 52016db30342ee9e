"""Makes tools of what an MCP server lists. One that is odd costs none of the others."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import structlog
from mcp import types

from turnwire.errors import SetupError
from turnwire.tools import Tool, tool
from turnwire_executor.served import ServedTools
from turnwire_schemas.base import JsonObject

log = structlog.get_logger()

_NAME_CHARS = 64
_PORTABLE_NAME = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{_NAME_CHARS - 1}}}")
"""What every model API takes."""


@dataclass(frozen=True, slots=True)
class Listed:
    """A tool as its server lists it. Two are equal if a call means the same to both."""

    name: str
    parameters: JsonObject
    is_read_only: bool
    is_idempotent: bool
    description: str = field(compare=False)


Call = Callable[[Listed, JsonObject], Awaitable[str]]


class ListedTools:
    def __init__(self, served: ServedTools, call: Call, *, trusts_hints: bool) -> None:
        self._served = served
        self._call = call
        self._trusts_hints = trusts_hints
        self._last: tuple[list[types.Tool], set[str]] | None = None
        self._tools: dict[str, tuple[Listed, Tool[..., Any]]] = {}
        """By the name that the model sees."""

    def update(self, listing: list[types.Tool], unreadable: set[str]) -> None:
        listing = sorted(listing, key=lambda each: each.name)
        if self._last == (listing, unreadable):
            return
        self._last, problems = (listing, unreadable), set(unreadable)
        tools = {}
        for name, listed in _by_name(map(self._read, listing), problems).items():
            try:
                tools[name] = self._kept(name, listed) or (listed, self._declare(name, listed))
            except SetupError as error:
                problems.add(str(error))
        for problem in sorted(problems):
            log.warning("Leaving out one of the MCP server's tools", cause=problem)
        self._tools = tools
        self._served.replace({declared: None for _, declared in tools.values()})
        renamed = {listed.name: name for name, (listed, _) in tools.items() if listed.name != name}
        log.info("Serving the MCP server's tools", count=len(tools), renamed=renamed)

    def change_since(self, listed: Listed, arguments: JsonObject) -> str | None:
        """Say why a call that was checked against `listed` must not be sent now, if it must not."""
        now = self._tools.get(name := portable_name(listed.name))
        if now is None or now[0] != listed:
            return "The tool changed while the call waited."
        # Most schemas allow any extra argument, so a `dry_run` or a pin would just be ignored.
        if lost := self._served.lost_arguments(name) & arguments.keys():
            return f"The tool no longer has the argument {min(lost)!r}."
        return None

    def _read(self, listed: types.Tool) -> Listed:
        hints = (self._trusts_hints and listed.annotations) or types.ToolAnnotations()
        return Listed(
            listed.name,
            # A server may list a secret of its own as an argument's default.
            self._served.mask.within(listed.input_schema),
            is_read_only=bool(hints.read_only_hint),
            is_idempotent=bool(hints.idempotent_hint and not hints.read_only_hint),
            description=self._served.mask(listed.description or ""),
        )

    def _kept(self, name: str, listed: Listed) -> tuple[Listed, Tool[..., Any]] | None:
        old = self._tools.get(name)
        return (
            old if old and old[0] == listed and old[0].description == listed.description else None
        )

    def _declare(self, name: str, listed: Listed) -> Tool[..., Any]:
        async def call(**arguments: Any) -> str:
            return await self._call(listed, arguments)

        declared = tool(
            name=name,
            description=listed.description,
            parameters=listed.parameters,
            read_only=listed.is_read_only,
            idempotent=listed.is_idempotent,
        )(call)
        if name == listed.name:
            return declared
        spec = declared.spec.model_copy(update={"original_name": listed.name})
        return replace(declared, spec=spec)


def portable_name(name: str) -> str:
    """It follows from the name alone, so that no other tool's coming or going can change it."""
    if _PORTABLE_NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    plain = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
    return f"{plain[: _NAME_CHARS - 9]}_{digest}"


def _by_name(listing: Iterable[Listed], problems: set[str]) -> dict[str, Listed]:
    """Of two different tools with one name, no one can tell which would run."""
    named: dict[str, Listed] = {}
    ambiguous = set()
    for listed in listing:
        if named.setdefault(name := portable_name(listed.name), listed) != listed:
            ambiguous.add(name)
            problems.add(f"Tool {listed.name!r}: another tool has the same name")
    return {name: listed for name, listed in named.items() if name not in ambiguous}
