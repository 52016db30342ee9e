"""Finds turns, the latest first."""

import sqlite3
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from turnwire_gateway.index.turn_rows import ENDED, NONE, hashed, mark
from turnwire_gateway.index.views import ListedTurn, TurnPage

CURSOR_PATTERN = r"^\d+\.\d+,\d{1,18}$"
MOST_LOOKED_AT = 100_000
"""For one page, however few of them match. Meanwhile, the index does nothing else."""

_CONDITIONS = {
    "client": "client = :client",
    "code": "code = lower(:code)",
    "agent": "agent = :agent",
    "model": "model = :model",
    "min_s": "seconds >= :min_s",
    "request_id": "request = :request_id",
    "trace_id": "trace = :trace_id",
}
_MARKS = {"step_agent": "agent", "step_model": "model", "executor": "executor"}
_WAITING = {
    "approval": "SELECT turn FROM waits WHERE type = 'approval.requested'",
    "executor": "SELECT turn FROM waits WHERE type = 'tool.called' AND executor != ''",
    "deferred": "SELECT turn FROM waits WHERE type = 'tool.deferred'",
    "client": "SELECT turn FROM waits WHERE type = 'tool.requested'",
    "settlement": "SELECT turn FROM unsettled WHERE true",
}
_PAGE = f"""
SELECT t.tiebreak, t.client, c.name, CAST(b.request AS TEXT), e.trace_id, t.time, t.state, t.code,
    nullif(t.agent, '{NONE}'), nullif(t.model, '{NONE}'), t.seconds, t.tokens,
    (SELECT CAST(preview AS TEXT) FROM events JOIN bodies ON event = id WHERE id = t.message)
FROM (SELECT * FROM {{}} ORDER BY time DESC, tiebreak DESC LIMIT :limit) t
CROSS JOIN conversations c ON c.id = t.conversation
CROSS JOIN events e ON e.id = t.event CROSS JOIN bodies b ON b.event = e.id
ORDER BY t.time DESC, t.tiebreak DESC
"""


def turns(
    db: sqlite3.Connection, /, *, limit: int, cursor: str | None = None, **filters: Any
) -> TurnPage:
    """`filters` are the parameters of `GET /v1/turns`. Those that are None do not narrow it."""
    wanted = {name: value for name, value in filters.items() if value is not None}
    if "trace_id" in wanted:
        wanted["trace_id"] = wanted["trace_id"].lower()
    values = _values(wanted, cursor) | {"limit": limit + 1}
    index, within = _index_for(wanted)
    within += " AND time >= :since AND (time, tiebreak) < (:until, :tiebreak)"
    floor = None
    if index in ("turns_by_time", "turns_not_completed"):
        reach = f"SELECT time, tiebreak FROM turns INDEXED BY {index} WHERE {within}"
        last = f"{reach} ORDER BY time DESC, tiebreak DESC LIMIT 1 OFFSET {MOST_LOOKED_AT - 1}"
        if floor := db.execute(last, values).fetchone():
            values |= {"since": floor[0], "floor": floor[1]}
            within += " AND (time > :since OR tiebreak >= :floor)"
    source = f"turns INDEXED BY {index}" if index else "turns NOT INDEXED"
    conditions = " AND ".join([within, *_conditions(wanted)])
    rows = db.execute(_PAGE.format(f"{source} WHERE {conditions}"), values).fetchall()
    end = (rows[limit - 1][5], rows[limit - 1][0]) if len(rows) > limit else floor
    found = [_listed(row[1:]) for row in rows[:limit]]
    return TurnPage(turns=found, next=end and f"{end[0]:.6f},{end[1]}")


def _values(wanted: Mapping[str, Any], cursor: str | None) -> dict[str, Any]:
    times = {name: at.timestamp() for name, at in wanted.items() if isinstance(at, datetime)}
    end = times.get("until", float("inf")), 0
    if cursor:
        time, tiebreak = cursor.split(",")
        end = min(end, (float(time), int(tiebreak)))
    values = {**wanted, "since": times.get("since", 0), "until": end[0], "tiebreak": end[1]}
    return values | {name: hashed(wanted[name]) for name in {"request_id", "trace_id"} & {*wanted}}


def _index_for(wanted: Mapping[str, Any]) -> tuple[str | None, str]:
    """The index that narrows the search most, and the condition that SQLite needs to use it."""
    if wait := wanted.get("waiting_for"):
        is_of_one = "executor" in wanted and wait in ("executor", "deferred")
        return None, f"id IN ({_WAITING[wait]}{' AND executor = :executor' * is_of_one})"
    for name in ("request", "trace"):
        if f"{name}_id" in wanted:
            return f"turns_by_{name}", "true"
    if "code" in wanted or wanted.get("state") not in (None, "completed", "ended"):
        return "turns_not_completed", "state != 'completed'"
    return "turns_by_time", "true"


def _conditions(wanted: Mapping[str, Any]) -> list[str]:
    conditions = [condition for name, condition in _CONDITIONS.items() if name in wanted]
    if state := wanted.get("state"):
        conditions.append(f"state IN {ENDED}" if state == "ended" else "state = :state")
    conditions += [_did(word, wanted[name]) for name, word in _MARKS.items() if name in wanted]
    if agent := wanted.get("with_agent"):
        conditions.append(
            f"(agent = :with_agent OR {_did('began', agent)} OR {_did('agent', agent)})"
        )
    if tool := wanted.get("tool"):
        conditions.append(f"({_did('tool', tool)} OR {_did('sent', tool)})")
    if statuses := wanted.get("call_status"):
        names = {wanted["tool"], wanted["tool"].rpartition(".")[2]}
        ends = (_did("status", status, name) for status in statuses for name in names)
        conditions.append(f"({' OR '.join(ends)})")
    return conditions


def _did(*words: str) -> str:
    return f"instr(marks, '{mark(*words)}')"


def _listed(row: tuple[Any, ...]) -> ListedTurn:
    return ListedTurn.model_validate(dict(zip(ListedTurn.model_fields, row, strict=True)))
