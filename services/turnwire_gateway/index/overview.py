"""Reads the figures of a range of time from the totals, and counts what waits now."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from turnwire_gateway.index import histogram
from turnwire_gateway.index.figures import Backlog, Figures, Group, Overview, Step, Waiting
from turnwire_gateway.index.totals import RANGES, RangeName, Total
from turnwire_schemas.config import Price

_OF_CLIENT = "ifnull(client = :client, true)"
_TOTALS = f"""
SELECT start, client, agent, model, code, turns, cancelled, input, output, cached, durations
FROM totals WHERE step_s = :step_s AND start BETWEEN :since AND :now
    AND {_OF_CLIENT} AND ifnull(agent = :agent, true) AND ifnull(model = :model, true)
"""
_SENT = f"""
SELECT executor, type, count(*), min(since) FROM waits
WHERE executor != '' AND type IN ('tool.called', 'tool.deferred') AND {_OF_CLIENT} GROUP BY 1, 2
"""
_ASKED = f"""
SELECT count(*), min(since) FROM waits WHERE type = 'approval.requested' AND {_OF_CLIENT}
"""
_UNSETTLED = f"SELECT count(*), min(since) FROM unsettled WHERE {_OF_CLIENT}"


@dataclass(slots=True)
class _Sum(Total):
    cost: float | None = None
    failures: Counter[str] = field(default_factory=Counter)

    def add(self, part: Total, cost: float | None) -> None:
        self.turns += part.turns
        self.cancelled += part.cancelled
        self.input += part.input
        self.output += part.output
        self.cached += part.cached
        self.durations += part.durations
        if cost is not None:
            self.cost = (self.cost or 0) + cost

    def figures(self) -> dict[str, Any]:
        return {
            "turns": self.turns,
            "failed": self.failures.total(),
            "cancelled": self.cancelled,
            "failures": dict(self.failures.most_common()),
            "p50_s": histogram.percentile(self.durations, 50),
            "p95_s": histogram.percentile(self.durations, 95),
            "input_tokens": self.input,
            "output_tokens": self.output,
            "cached_tokens": self.cached,
            "cost": self.cost,
        }


def overview(
    db: sqlite3.Connection,
    client: str | None,
    name: RangeName,
    *,
    now: float,
    prices: Mapping[str, Price],
    executors: Iterable[str] = (),
    agent: str | None = None,
    model: str | None = None,
) -> Overview:
    """With no `client`, of them all. The `executors` are listed even if no call waits for them."""
    step_s, since = RANGES[name].step_s, RANGES[name].since(now)
    values = {"step_s": step_s, "since": since, "now": now}
    whose = {"client": client, "agent": agent, "model": model}
    steps = {start: _Sum() for start in range(since, int(now) + 1, step_s)}
    parts = defaultdict[tuple[str, ...], _Sum](_Sum)
    for row in db.execute(_TOTALS, values | whose):
        code, total = row[4], Total(*row[5:10])
        total.durations = histogram.decode(row[10])
        price = prices.get(row[3])
        cost = price.of(total.input, total.cached, total.output) if price else None
        for each in (steps[row[0]], parts[row[1:4]]):
            each.add(total, cost)
            if code:
                each.failures[code] += total.turns
    clients, agents, models = (_grouped(parts, place) for place in range(3))
    return Overview(
        since=_moment(since),
        until=_moment(now),
        step_s=step_s,
        total=Figures(**_merged(parts.values()).figures()),
        steps=[Step(start=_moment(start), **each.figures()) for start, each in steps.items()],
        clients=clients,
        agents=agents,
        models=models,
        executors=_backlogs(db, client, executors),
        approvals=_waiting(*db.execute(_ASKED, whose).fetchone()),
        unknown_outcomes=_waiting(*db.execute(_UNSETTLED, whose).fetchone()),
    )


def _merged(parts: Iterable[_Sum]) -> _Sum:
    whole = _Sum()
    for part in parts:
        whole.add(part, part.cost)
        whole.failures += part.failures
    return whole


def _grouped(parts: Mapping[tuple[str, ...], _Sum], place: int) -> list[Group]:
    named = defaultdict[str, list[_Sum]](list)
    for names, part in parts.items():
        named[names[place]].append(part)
    return [Group(name=name, **_merged(named[name]).figures()) for name in sorted(named)]


def _backlogs(db: sqlite3.Connection, client: str | None, always: Iterable[str]) -> list[Backlog]:
    found = {row[:2]: row[2:] for row in db.execute(_SENT, {"client": client})}
    return [
        Backlog(
            executor=executor,
            sent=_waiting(*found.get((executor, "tool.called"), ())),
            deferred=_waiting(*found.get((executor, "tool.deferred"), ())),
        )
        for executor in sorted({*always, *(executor for executor, _ in found)})
    ]


def _waiting(calls: int = 0, since: float | None = None) -> Waiting:
    return Waiting(calls=calls, since=None if since is None else _moment(since))


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
