"""Stands the export's tools in for the executors' own, which a replay never imports.

Each agent gets an executor of its own, whose tools are read-only and need no approval. Pins and
hooks go too: the record's results already show what approvers, pins and hooks did.
"""

import re
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from turnwire_generator.conversation import Catalogs
from turnwire_schemas.calls import Catalog, ToolSpec
from turnwire_schemas.config import HANDOFF_PREFIX, AgentConfig, Config, ExecutorConfig
from turnwire_schemas.history import OfferedTool, Setup

_UNCUT = ExecutorConfig().model_copy(update={"max_result_bytes": sys.maxsize})
_RENAMED = re.compile(r".*_[0-9a-f]{8}")
"""An MCP tool whose name a model would refuse. The configuration calls it something else."""


class StandIns(NamedTuple):
    config: Config
    catalogs: Catalogs


class RecordedTools:
    def __init__(self, config: Config, setups: Iterable[Setup]) -> None:
        self.config = config
        self.notes: dict[str, None] = {}
        """What the reader of the report must know, each once."""
        self._setups = {setup.id: setup for setup in setups}
        self._latest = {setup.agent: setup for setup in self._setups.values()}
        self._agents = {*config.agents, *self._latest}
        self._known = {t.name: t for s in self._setups.values() for t in self._of_executors(s)}
        self.stand_ins = lru_cache(maxsize=64)(self._stand_ins)

    def lacks_all_for(self, agent: str) -> bool:
        wanted = self.config.agents[agent]
        return bool(wanted.tools) and not self._granted(wanted, self._latest.get(agent))

    def _stand_ins(self, first: str, setup_ids: tuple[str, ...]) -> StandIns:
        """For a turn that `first` begins. An agent with no setup in it gets its latest tools."""
        own = [self._setups[each] for each in reversed(setup_ids) if each in self._setups]
        setups = self._latest | {setup.agent: setup for setup in own}
        agents, catalogs = {}, {}
        for number, (name, agent) in enumerate(self.config.agents.items()):
            executor, tools = f"recorded-{number}", self._granted(agent, setups.get(name))
            catalogs[executor] = Catalog(tools=[*map(_harmless, tools)])
            names = [tool.name for tool in tools]
            agents[name] = _served_by(agent, executor, names)
            if name == first or any(setup.agent == name for setup in own):
                self._note_gaps(name, agent, names)
        executors = dict.fromkeys(catalogs, _UNCUT)
        config = self.config.model_copy(update={"agents": agents, "executors": executors})
        stand_ins = StandIns(config, Catalogs(config))
        for executor, catalog in catalogs.items():
            stand_ins.catalogs.add(executor, catalog)
        return stand_ins

    def _granted(self, agent: AgentConfig, setup: Setup | None) -> list[OfferedTool]:
        """An export does not say whose a tool is, so only the part after `executor.` can count."""
        patterns = [*map(bare, agent.tools)]
        had = self._of_executors(setup) if setup else self._known.values()
        tools = {
            tool.name: tool
            for tool in had
            if any(fnmatchcase(tool.name, each) for each in patterns)
            or (patterns and _RENAMED.fullmatch(tool.name))
        }
        added = {name: self._known[name] for name in patterns if name in self._known}
        return [*(tools | added | tools).values()]

    def _of_executors(self, setup: Setup) -> list[OfferedTool]:
        """The configuration makes its own delegates and handoffs."""
        return [
            tool
            for tool in setup.tools
            if not (tool.name in self._agents and tool.parameters.get("required") == ["task"])
            and not (
                tool.name.startswith(HANDOFF_PREFIX)
                and tool.description.startswith("Hand this conversation to ")
            )
        ]

    def _note_gaps(self, name: str, agent: AgentConfig, tools: list[str]) -> None:
        if not any(map(_RENAMED.fullmatch, tools)):
            for path in agent.tools:
                if not any(fnmatchcase(tool, bare(path)) for tool in tools):
                    self.notes[f"{name} was not offered {path}: the export has no such tool."] = (
                        None
                    )
        if agent.all_hooks:
            self.notes[f"The hooks of {name} did not run, so its replies are unhooked."] = None


def bare(pattern: str) -> str:
    return pattern.partition(".")[2]


def _harmless(tool: OfferedTool) -> ToolSpec:
    return ToolSpec.model_construct(**dict(tool), effect="read_only", needs_approval=False)


def _served_by(agent: AgentConfig, executor: str, tools: list[str]) -> AgentConfig:
    keywords: dict[str, list[str]] = {}
    for pattern, words in agent.keywords.items():
        if any(fnmatchcase(tool, bare(pattern)) for tool in tools):
            keywords.setdefault(f"{executor}.{bare(pattern)}", []).extend(words)
    return agent.model_copy(
        update={
            "tools": [f"{executor}.*"] if tools else [],
            "keywords": keywords,
            "pin": {},
            "require_approval": [],
            "hooks": None,
        }
    )
