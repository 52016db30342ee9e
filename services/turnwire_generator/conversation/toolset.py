"""Which tools an agent may use: what executors announce, cut down by the configuration."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal

from turnwire_generator.conversation.approval_rules import Rule, compile_rules
from turnwire_generator.conversation.equality import by_value, fingerprint, same
from turnwire_generator.prompt import ToolOffer
from turnwire_schemas.base import JsonObject, unknown
from turnwire_schemas.calls import Catalog, HookSpec, ToolSpec
from turnwire_schemas.config import HANDOFF_PREFIX, Config, ExecutorConfig
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.history import Setup
from turnwire_schemas.limits import MAX_SUB_AGENT_DEPTH
from turnwire_schemas.validation import Validator

if TYPE_CHECKING:
    from turnwire_generator.tool_search import ToolIndex


_SNAPSHOTS_KEPT = 32
"""For each executor. A turn that began under an older one goes on with the latest."""
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_TASK = {
    "type": "object",
    "properties": {
        "task": {
            "type": "string",
            "minLength": 1,
            "description": "What to do, with all that it needs to know. It sees nothing else.",
        }
    },
    "required": ["task"],
    "additionalProperties": False,
}

Kind = Literal["executor", "delegate", "handoff", "client"]


class UnusableToolsError(Exception):
    """The agent's tools cannot be put together, so its turn fails."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.error = Error.of(code, message)


@dataclass(frozen=True)
class GrantedTool:
    spec: ToolSpec
    executor: str
    grant: ExecutorConfig
    pins: dict[str, str]
    """Argument to context field."""
    rules: list[Rule]
    keywords: list[str]
    kind: Kind = "executor"

    @cached_property
    def offer(self) -> ToolOffer:
        return ToolOffer(self.spec.name, self.spec.description, self.spec.parameters)

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self.spec.parameters, is_stored=True)

    def read(self, written: JsonObject, context: JsonObject) -> tuple[JsonObject, str | None]:
        """A model's arguments, converted where they need it, and their `problem`."""
        arguments, fault = self._validator.read(written)
        return arguments, self._refusal(arguments, fault, context)

    def problem(self, arguments: JsonObject, context: JsonObject) -> str | None:
        """Say why the call must not run just as it is. The context's values stay hidden."""
        return self._refusal(arguments, self._validator.problem(arguments), context)

    def _refusal(self, arguments: JsonObject, fault: str | None, context: JsonObject) -> str | None:
        if fault:
            return f"Invalid arguments for {self.spec.name}: {fault}"
        for argument, field in self.pins.items():
            if context.get(field) is None:
                return f"The call is refused: the request's context has no {field!r}."
            if not same(arguments.get(argument), context[field]):
                return f"The call is refused: {argument!r} is not what the user chose."
        for field in self.spec.required_context:
            if field not in self.grant.context:
                return f"The call is refused: its executor is not granted the context's {field!r}."
            if field not in context:
                return f"The call is refused: the request's context has no {field!r}."
        return None

    def fingerprint(self, arguments: JsonObject) -> str:
        """The same for calls that differ only in spelling, or in whether they give a default."""
        properties = self.spec.parameters.get("properties", {})
        defaults = {n: p.get("default") for n, p in properties.items() if isinstance(p, dict)}
        values = {name: by_value(value) for name, value in arguments.items()}
        given = {n: v for n, v in values.items() if not same(v, by_value(defaults.get(n)))}
        return fingerprint(self.spec.name, given)

    def share_of(self, context: JsonObject) -> JsonObject:
        return {field: context[field] for field in self.grant.context if field in context}


Tools = dict[str, GrantedTool]


class Toolset:
    def __init__(self, tools: Tools, shadowed: str | None = None) -> None:
        self.tools = tools
        self.shadowed = shadowed
        """A client tool that was left out, as the agent has one of its name."""
        self.fixed = [name for name, tool in tools.items() if tool.kind != "executor"]
        """Those that are offered however many tools there are."""
        self.offers = tuple(tool.offer for tool in tools.values())
        self.setups: dict[str, Setup] = {}
        """By model. `prompts.setup` fills it."""

    @cached_property
    def index(self) -> "ToolIndex":
        # It brings numpy, which only agents with many tools should wait for.
        from turnwire_generator.tool_search import ToolIndex

        return ToolIndex(self.offers, {name: tool.keywords for name, tool in self.tools.items()})

    def read(
        self, name: str, written: JsonObject, context: JsonObject | None
    ) -> tuple[JsonObject, str | None]:
        if name not in self.tools:
            return written, unknown("tool", name, self.tools)
        return self.tools[name].read(written, context or {})

    def narrow(self, patterns: Iterable[str]) -> "Toolset":
        names = {name: name for name in self.tools}
        names |= {f"{tool.executor}.{name}": name for name, tool in self.tools.items()}
        kept = {names[match] for match in _matches(patterns, names, ErrorCode.INVALID_REQUEST)}
        return Toolset({name: tool for name, tool in self.tools.items() if name in kept})


class Catalogs:
    """The snapshots that the executors have announced lately.

    Raises:
        BadRuleError: An approval rule cannot be compiled.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._snapshots: dict[str, dict[str, Catalog]] = {}
        """By executor, oldest first."""
        self._latest: dict[str, str] = {}
        self._executors = {name: agent.executors for name, agent in config.agents.items()}
        self._agents = {name: _agents_as_tools(config, name) for name in config.agents}
        self._rules = {n: compile_rules(n, a) for n, a in config.agents.items()}
        self.rules_see_calls = any(r.sees_calls for rules in self._rules.values() for r in rules)
        self.hooks = {hook for agent in config.agents.values() for hook in agent.all_hooks}
        """All that are configured."""
        self.handoffs = {name: _reachable(config, name) for name in config.agents}
        """Where each agent's conversations can get to, by one handoff or several."""
        self.tool_names = {name for tools in self._agents.values() for name in tools}
        self.toolset = lru_cache(maxsize=256)(self._toolset)
        self.newest = lru_cache(maxsize=256)(self._newest)

    def add(self, executor: str, catalog: Catalog) -> None:
        self._latest[executor] = catalog.snapshot
        kept = self._snapshots.setdefault(executor, {})
        kept.pop(catalog.snapshot, None)
        kept[catalog.snapshot] = catalog
        if len(kept) > _SNAPSHOTS_KEPT:
            del kept[next(iter(kept))]
        self.tool_names.update(spec.name for spec in catalog.tools)
        self.toolset.cache_clear()
        self.newest.cache_clear()

    @property
    def has_silent(self) -> bool:
        return len(self._latest) < len(self._config.executors)

    def silent(self, agent: str) -> list[str]:
        """The agent's executors that have never announced their tools."""
        return [name for name in self._executors[agent] if name not in self._latest]

    def latest(self, agent: str) -> tuple[str, ...]:
        return tuple([self._latest.get(name, "") for name in self._executors[agent]])

    def whole(self, agent: str, snapshots: tuple[str, ...]) -> Toolset:
        """The agent's tools, before a request narrows them or adds its own."""
        return self.toolset(agent, snapshots, None, "", 0)

    def hook(self, path: str) -> HookSpec | None:
        executor, _, name = path.partition(".")
        catalog = self._snapshots.get(executor, {}).get(self._latest.get(executor, ""))
        return next((h for h in catalog.hooks if h.name == name), None) if catalog else None

    def _toolset(
        self,
        agent: str,
        snapshots: tuple[str, ...],
        narrowed_to: tuple[str, ...] | None,
        client_tools: str = "",
        depth: int = 0,
    ) -> Toolset:
        if not (client_tools or depth or narrowed_to is not None):
            return self._put_together(agent, snapshots)
        whole = self.whole(agent, snapshots)
        tools = dict((whole if narrowed_to is None else whole.narrow(narrowed_to)).tools)
        if depth:
            kinds = ("executor", "delegate") if depth < MAX_SUB_AGENT_DEPTH else ("executor",)
            tools = {name: tool for name, tool in tools.items() if tool.kind in kinds}
        shadowed = None
        for declared in json.loads(client_tools or "[]"):
            if declared["name"] in whole.tools:
                shadowed = declared["name"]
            else:
                tools[declared["name"]] = _without_executor("client", **declared)
        return Toolset(tools, shadowed)

    def _put_together(self, agent: str, snapshots: tuple[str, ...]) -> Toolset:
        if silent := self.silent(agent):
            message = f"Executor {silent[0]!r} has never announced its tools. Is it running?"
            raise UnusableToolsError(ErrorCode.TOOLS_UNAVAILABLE, message)
        config, declared = self._config.agents[agent], self._declared(agent, snapshots)
        _matches(config.tools, declared, ErrorCode.TOOLS_UNAVAILABLE)
        named = [*[rule.tool for rule in config.require_approval], *config.keywords]
        _matches(named, declared, ErrorCode.MISCONFIGURED)
        tools = self._grant(agent, declared, config.pin)
        if twins := sorted(tools.keys() & self._agents[agent].keys()):
            message = f"{twins[0]!r} is both a tool and a delegate or handoff. Rename one."
            raise UnusableToolsError(ErrorCode.MISCONFIGURED, message)
        return Toolset(tools | self._agents[agent])

    def _newest(self, agent: str, name: str) -> GrantedTool:
        """One tool as it is now, whatever has become of the agent's others."""
        config, everything = self._config.agents[agent], self._declared(agent, ())
        declared = {path: spec for path, spec in everything.items() if spec.name == name}
        pins = {pin: f for pin, f in config.pin.items() if pin.rpartition(".")[0] in declared}
        tools = self._grant(agent, declared, pins)
        if name not in tools:
            raise UnusableToolsError(ErrorCode.TOOLS_UNAVAILABLE, f"There is no {name!r} any more.")
        return tools[name]

    def _declared(self, agent: str, snapshots: tuple[str, ...]) -> dict[str, ToolSpec]:
        declared: dict[str, ToolSpec] = {}
        for executor in filter(self._latest.__contains__, self._executors[agent]):
            # The turn may have begun under another configuration, or before this replica read on.
            kept = self._snapshots[executor]
            catalog = kept[next(filter(kept.__contains__, snapshots), self._latest[executor])]
            declared |= {f"{executor}.{spec.configured_name}": spec for spec in catalog.tools}
        return declared

    def _grant(self, name: str, declared: dict[str, ToolSpec], pinned: dict[str, str]) -> Tools:
        agent, pins = self._config.agents[name], _pins_by_tool(pinned, declared)
        allowed = {path for pattern in agent.tools for path in _found(pattern, declared)}
        tools: Tools = {}
        for path, spec in filter(lambda item: item[0] in allowed, declared.items()):
            if twin := tools.get(spec.name):
                raise UnusableToolsError(
                    ErrorCode.MISCONFIGURED,
                    f"The agent has two tools named {spec.name!r}: {twin.executor}.{spec.name} "
                    f"and {path}. Allow only one, or rename one.",
                )
            executor = path.partition(".")[0]
            grant = self._config.executors[executor]
            rules = [rule for rule in self._rules[name] if _found(rule.config.tool, {path: spec})]
            words = [w for p, ws in agent.keywords.items() if _found(p, {path: spec}) for w in ws]
            tools[spec.name] = GrantedTool(spec, executor, grant, pins[path], rules, words)
        return tools


def _reachable(config: Config, name: str) -> list[str]:
    found = list(config.agents[name].handoffs)
    for agent in found:
        found += [other for other in config.agents[agent].handoffs if other not in found]
    return found


def _agents_as_tools(config: Config, name: str) -> Tools:
    agent, tools = config.agents[name], []
    for other in agent.delegates:
        purpose = config.agents[other].description or f"Give a task to the {other} agent."
        tools.append(_without_executor("delegate", other, purpose, _TASK))
    for other in agent.handoffs:
        purpose = f"Hand this conversation to the {other} agent. {config.agents[other].description}"
        name = f"{HANDOFF_PREFIX}{other}"
        tools.append(_without_executor("handoff", name, purpose.strip(), _NO_ARGUMENTS))
    return {tool.spec.name: tool for tool in tools}


def _without_executor(
    kind: Kind, name: str, description: str, parameters: JsonObject
) -> GrantedTool:
    spec = ToolSpec.model_construct(name=name, description=description, parameters=parameters)
    return GrantedTool(spec, "", ExecutorConfig(), {}, [], [], kind)


def _matches(patterns: Iterable[str], names: dict[str, Any], code: ErrorCode) -> set[str]:
    """A pattern that matches nothing is an error: a typo must not switch a safeguard off."""
    matches = set()
    for pattern in patterns:
        if not (found := _found(pattern, names)):
            raise UnusableToolsError(code, unknown("tool", pattern, names))
        matches.update(found)
    return matches


def _found(pattern: str, names: dict[str, Any]) -> list[str]:
    return [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]


def _pins_by_tool(
    pinned: dict[str, str], declared: dict[str, ToolSpec]
) -> dict[str, dict[str, str]]:
    pins: dict[str, dict[str, str]] = {path: {} for path in declared}
    arguments = {
        f"{path}.{argument}": (path, argument)
        for path, spec in declared.items()
        if isinstance(properties := spec.parameters.get("properties"), dict)
        for argument in properties
    }
    for pin, field in pinned.items():
        if pin not in arguments:
            message = unknown("pinned argument", pin, arguments)
            raise UnusableToolsError(ErrorCode.MISCONFIGURED, message)
        path, argument = arguments[pin]
        pins[path][argument] = field
    return pins
