"""Sums up each tool's latest calls."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

from turnwire_gateway.index.views import Tools, ToolUse
from turnwire_schemas.config import AgentConfig
from turnwire_schemas.open_calls import Wait

_ERRORS = ("error", "timeout", "outcome_unknown")
_LATEST = """
SELECT agent, tool, executor, answered_by, status, time, seconds FROM results
WHERE client = ? ORDER BY time DESC LIMIT 5000
"""


class _Tool(NamedTuple):
    name: str
    executor: str | None = None
    answered_by: Wait | None = None

    @property
    def was_sent(self) -> bool:
        return self.answered_by not in (None, "approval")


_Result = tuple[str, float, float | None]
"""Its status, its time, and how long it took."""


def tools(
    db: sqlite3.Connection, clients: Iterable[str], agents: Mapping[str, AgentConfig]
) -> Tools:
    by_agent = defaultdict[tuple[str, str, str | None, Wait | None], list[_Result]](list)
    for client in clients:
        for row in db.execute(_LATEST, (client,)):
            by_agent[row[:4]].append(row[4:])
    called = [(key[0], _Tool(*key[1:]), results) for key, results in by_agent.items()]
    sent = {(agent, tool.name): tool for agent, tool, _ in called if tool.was_sent}
    seen, groups = set(sent.values()), defaultdict[_Tool, list[_Result]](list)
    for agent, tool, results in called:
        if not tool.was_sent:
            tool = sent.get((agent, tool.name)) or _granted(agents.get(agent), tool, seen)
        groups[tool] += results
    uses = [_use(tool, results) for tool, results in groups.items()]
    return Tools(tools=sorted(uses, key=lambda use: (-use.calls, use.tool)))


def _granted(agent: AgentConfig | None, refused: _Tool, seen: Collection[_Tool]) -> _Tool:
    """A refused call's events name no executor, but its agent has only one tool of that name."""
    name = refused.name
    if agent and name in agent.delegates:
        return _Tool(name, "", "sub-agent")
    possible = {
        _Tool(name, executor, "executor")
        for executor, _, pattern in (each.partition(".") for each in (agent.tools if agent else ()))
        if fnmatchcase(name, pattern)
    }
    # A pattern also matches a name that the model made up, but such a call needs no approval.
    likely = possible.intersection(seen) or (possible if refused.answered_by else set())
    return likely.pop() if len(likely) == 1 else _Tool(name)


def _use(tool: _Tool, results: list[_Result]) -> ToolUse:
    statuses = Counter(status for status, _, _ in results)
    errors = sum(statuses[status] for status in _ERRORS)
    seconds = sorted(taken for _, _, taken in results if taken is not None)
    p50, p95 = (seconds[int(len(seconds) * share)] if seconds else None for share in (0.5, 0.95))
    return ToolUse(
        tool=tool.name,
        executor=tool.executor,
        answered_by=tool.answered_by,
        calls=len(results),
        runs=statuses["ok"] + errors,
        errors=errors,
        statuses=statuses,
        p50_s=p50,
        p95_s=p95,
        last_called_at=datetime.fromtimestamp(max(time for _, time, _ in results), UTC),
    )
