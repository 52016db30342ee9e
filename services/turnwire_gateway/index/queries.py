"""Reads the index. Every answer is bounded in rows and in bytes.

Where a query takes a `client`, None stands for all of them.
"""

import json
import sqlite3
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from turnwire_gateway.index.views import (
    Conversation,
    ConversationPage,
    Inbox,
    StoredEvent,
    WaitingCall,
)
from turnwire_schemas.events import ApprovalRequested, Event
from turnwire_schemas.open_calls import CallEvent
from turnwire_schemas.queries import State
from turnwire_schemas.repeats import earlier_call

CURSOR_PATTERN = r"^\d+\.\d+,[a-z0-9-]+,"

_MAX_INBOX_BYTES = 1024 * 1024
_MAX_WAITS_BYTES = 16 * _MAX_INBOX_BYTES
_CALL_EVENT = TypeAdapter[CallEvent](CallEvent)
_EVENT = TypeAdapter[Event](Event, config=ConfigDict(defer_build=True))
_TOLD_BY_THE_EVENT = "seq", "time", "reason", "earlier_call_id", "context"
"""Format version 1 stored none of them."""
_OF_CLIENT = "(:client IS NULL OR client = :client)"
_SUMMARIES = """
SELECT client, name, c.seq, updated, state, agent,
    (SELECT CAST(preview AS TEXT) FROM events e JOIN bodies ON event = e.id
        WHERE e.id = last_message),
    (SELECT CAST(user AS TEXT) FROM events e JOIN bodies ON event = e.id
        WHERE e.id = user_event) AS its_user
FROM conversations c
"""
_SUMMARY = "client", "conversation_id", "seq", "updated_at", "state", "agent", "preview", "user"


def conversation(db: sqlite3.Connection, client: str, name: str) -> Conversation | None:
    row = db.execute(f"{_SUMMARIES} WHERE name = ? AND client = ?", (name, client)).fetchone()
    return _summary(row) if row else None


def conversations(
    db: sqlite3.Connection,
    client: str | None,
    *,
    limit: int,
    state: State | None = None,
    prefix: str = "",
    user: str | None = None,
    cursor: str | None = None,
) -> ConversationPage:
    conditions, values = [_OF_CLIENT], _position(cursor)
    if state:
        # SQLite uses a partial index only if the query repeats its condition.
        conditions.append("state = :state" + " AND state != 'completed'" * (state != "completed"))
    if prefix:
        conditions.append("substr(name, 1, length(:prefix)) = :prefix")
    if user:
        conditions.append("its_user = :user")
    if cursor:
        conditions.append("(updated, name, client) < (:time, :name, :owner)")
    values |= {"client": client, "state": state, "prefix": prefix, "user": user, "limit": limit + 1}
    order = "ORDER BY updated DESC, name DESC, client DESC LIMIT :limit"
    rows = db.execute(f"{_SUMMARIES} WHERE {' AND '.join(conditions)} {order}", values).fetchall()
    following = None
    if len(rows) > limit:
        owner, name, _, updated, *_ = rows[limit - 1]
        following = _cursor(updated, owner, name)
    return ConversationPage(conversations=[_summary(row) for row in rows[:limit]], next=following)


def events(
    db: sqlite3.Connection, client: str, name: str, *, after: int, limit: int, max_bytes: int
) -> list[StoredEvent]:
    """The events after `seq` number `after`, up to the first that passes `max_bytes`."""
    rows = db.execute(
        "SELECT seq, trace_id, json FROM events JOIN bodies ON event = id"
        " WHERE conversation = (SELECT id FROM conversations WHERE name = ? AND client = ?)"
        " AND seq > ? ORDER BY seq LIMIT ?",
        (name, client, after, limit),
    )
    return [StoredEvent(*row) for row in _up_to(max_bytes, rows)]


def inbox(
    db: sqlite3.Connection,
    client: str | None,
    *,
    limit: int,
    cursor: str | None = None,
    name: str | None = None,
) -> Inbox:
    """With a `name`, only the calls of conversations that have it."""
    waiting = f"type = 'approval.requested' AND {_OF_CLIENT}"
    if name is not None:
        waiting += " AND conversation IN (SELECT id FROM conversations WHERE name = :only)"
    values = _position(cursor) | {"client": client, "limit": limit, "only": name}
    following = f"{waiting} AND (since, call_id) > (:time, :name)"
    page = (
        "SELECT since, client, conversation,"
        " (SELECT json FROM bodies WHERE in_background AND event = latest_event), json"
        " FROM open_calls JOIN bodies USING (event)"
        f" WHERE {following} ORDER BY since, call_id LIMIT :limit"
    )
    calls, end, room = [], None, _MAX_INBOX_BYTES
    for since, owner, conversation_row, moved, body in _up_to(room, db.execute(page, values)):
        fields = json.loads(body) | {"client": owner}
        if moved:
            fields |= {"in_background": True, "expires_at": json.loads(moved)["expires_at"]}
        call = WaitingCall(**fields)
        unknown = _unknown_outcomes(db, conversation_row, call.tool)
        calls.append(_with_earlier_call(call, unknown))
        end = _cursor(since, owner, call.call_id)
        if (room := room - len(body) - sum(map(len, unknown))) <= 0:
            break
    [total] = db.execute(f"SELECT count(*) FROM open_calls WHERE {waiting}", values).fetchone()
    more = f"SELECT 1 FROM open_calls WHERE {following}"
    return Inbox(
        approvals=calls,
        total=total,
        next=end if end and db.execute(more, values | _position(end)).fetchone() else None,
    )


def as_asked(db: sqlite3.Connection, stored: list[WaitingCall]) -> list[WaitingCall]:
    """The calls, each as its own event has it, if that is at hand."""
    query = (
        "SELECT conversation, json FROM open_calls JOIN bodies USING (event)"
        " WHERE call_id = ? AND client = ? AND type = 'approval.requested'"
    )
    calls = []
    for call in stored:
        asked, unknown = call, []
        if row := db.execute(query, (call.call_id, call.client)).fetchone():
            event = ApprovalRequested.model_validate_json(row[1])
            told = {name: getattr(event, name) for name in _TOLD_BY_THE_EVENT}
            asked, unknown = call.model_copy(update=told), _unknown_outcomes(db, row[0], call.tool)
        calls.append(_with_earlier_call(asked, unknown))
    return calls


def waits(db: sqlite3.Connection, client: str, name: str) -> list[Event]:
    """The events that began what a conversation's turns wait for from outside, in order."""
    rows = db.execute(
        "WITH c AS (SELECT id FROM conversations WHERE name = ? AND client = ?)"
        " SELECT json FROM bodies WHERE event IN ("
        "  SELECT event FROM open_calls"
        "  WHERE conversation IN c AND NOT in_background AND type != 'tool.called'"
        "  UNION SELECT event FROM held WHERE conversation IN c AND type = 'message.scheduled'"
        ") ORDER BY event",
        (name, client),
    )
    return [_EVENT.validate_json(body) for [body] in _up_to(_MAX_WAITS_BYTES, rows)]


def _unknown_outcomes(db: sqlite3.Connection, conversation_row: int, tool: str) -> list[bytes]:
    rows = db.execute(
        "SELECT json FROM unknown_outcomes u JOIN bodies USING (event) JOIN events ON id = event"
        " WHERE u.conversation = ? AND tool = ? ORDER BY event DESC",
        (conversation_row, tool),
    )
    return [body for [body] in reversed(_up_to(_MAX_INBOX_BYTES, rows))]


def _with_earlier_call(call: WaitingCall, unknown_outcomes: list[bytes]) -> WaitingCall:
    earlier = earlier_call(call, [_CALL_EVENT.validate_json(body) for body in unknown_outcomes])
    if earlier is None:
        return call
    reason = "pending" if earlier.in_background else "outcome_unknown"
    why = {"reason": reason, "earlier_call_id": earlier.call_id, "earlier_call": earlier}
    return call.model_copy(update=why)


def _summary(row: tuple[Any, ...]) -> Conversation:
    return Conversation.model_validate(dict(zip(_SUMMARY, row, strict=True)))


def _up_to(max_bytes: int, rows: sqlite3.Cursor) -> list[Any]:
    """Take rows until their last columns add up to `max_bytes`."""
    taken = []
    while max_bytes > 0 and (row := rows.fetchone()):
        taken.append(row)
        max_bytes -= len(row[-1])
    rows.close()
    return taken


def _cursor(time: float, client: str, name: str) -> str:
    """It holds nothing of this file's own, so any replica can carry on from it."""
    return f"{time!r},{client},{name}"


def _position(cursor: str | None) -> dict[str, Any]:
    time, owner, name = (cursor or "0,,").split(",", 2)
    return {"time": float(time), "owner": owner, "name": name}
