"""Adds events to the index, and removes those that were erased or have expired."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import structlog
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from turnwire.runtime.kafka import KafkaRecord, header
from turnwire.runtime.traceparent import trace_id_of
from turnwire_schemas.base import explain
from turnwire_schemas.events import ApprovalRequested
from turnwire_schemas.open_calls import OpenCall, track, wait_after
from turnwire_schemas.queries import PREVIEW_CHARS

log = structlog.get_logger()

_EXPIRED_AT_ONCE = 1000
_ENDINGS = {"turn.completed": "completed", "turn.failed": "failed", "turn.cancelled": "cancelled"}
_OPEN_CALLS = """
SELECT event, call_id, since, type, executor,
    call_event, call_type, called, latest_event, in_background
FROM open_calls WHERE conversation = ?
"""
_OUTSIDE_WAITS = frozenset({"approval", "client", "deferred"})
_TRACELESS = frozenset({"request.rejected", "conversation.erased"})
"""The events that a request for a conversation that does not exist can cause."""


class Bookmark(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int


class _Facts(BaseModel):
    """What the index needs of an event, which may be of a type from a later release."""

    type: str
    conversation_id: str | None
    seq: int | None = Field(ge=0, lt=2**63)
    time: AwareDatetime
    agent: str = ""
    content: str = ""
    user: str | None = None
    call_id: str | None = None
    tool: str = ""
    executor: str | None = None
    status: str = ""


class _CallEvent(NamedTuple):
    event: int
    call_id: str
    time: float
    type: str
    executor: str | None
    status: str = ""


@dataclass(slots=True)
class _Conversation:
    id: int
    seq: int = 0
    updated: float = 0
    turn_state: str = "completed"
    agent: str | None = None
    open_turn: str | None = None
    last_message: int | None = None
    open_calls: dict[str, OpenCall[_CallEvent]] = field(default_factory=dict)
    scheduled: dict[str, int] = field(default_factory=dict)
    """The event of each message that waits for its time, by the traceparent of its turn."""

    @property
    def state(self) -> str:
        is_running = self.turn_state == "running"
        for call in self.open_calls.values():
            if call.waits_for == "approval":
                return "waiting"
            if call.waits_for in _OUTSIDE_WAITS and not (call.in_background and is_running):
                return "waiting"
        if is_running or any(call.in_background for call in self.open_calls.values()):
            return "running"
        return "scheduled" if self.scheduled else self.turn_state


def _row_of(call: OpenCall[_CallEvent]) -> tuple[object, ...]:
    rest = call.call.executor, call.call.event, call.call.type, call.call.time, call.latest.event
    return *call.wait[:4], *rest, call.in_background


def _call_in(row: Sequence[Any]) -> OpenCall[_CallEvent]:
    wait, (call_event, call_type, called, latest_event, background) = _CallEvent(*row[:5]), row[5:]
    call = wait._replace(event=call_event, type=call_type, time=called)
    return OpenCall(call, wait, wait._replace(event=latest_event), bool(background))


def bookmarks(db: sqlite3.Connection) -> list[Bookmark]:
    return [Bookmark(*row) for row in db.execute("SELECT * FROM bookmarks")]


def add(db: sqlite3.Connection, client: str, records: Sequence[KafkaRecord], cutoff: float) -> bool:
    """Store one partition's next records, but for those from before `cutoff`.

    Returns:
        Whether anything was erased, and so `scrub` is due.
    """
    by_conversation = defaultdict(list)
    for record in records:
        try:
            facts = _Facts.model_validate_json(record.value or b"")
            if facts.type == "approval.requested":  # The inbox decodes a page of them at once.
                ApprovalRequested.model_validate_json(record.value)
        except ValidationError as error:
            log.warning("Skipping an event", offset=record.offset, cause=explain(error))
            continue
        if facts.conversation_id and facts.seq and facts.time.timestamp() >= cutoff:
            by_conversation[facts.conversation_id].append((facts, record))
    with db:
        batch = _Batch(db, client)
        for name, events in by_conversation.items():
            batch.add(name, events)
        batch.flush()
        last = records[-1]
        bookmark = Bookmark(last.topic, last.partition, last.offset, last.timestamp)
        db.execute("REPLACE INTO bookmarks VALUES (?, ?, ?, ?)", bookmark)
    return batch.has_erased


def expire(db: sqlite3.Connection, cutoff: float) -> bool:
    """Remove some of what happened before `cutoff`, and say whether there was any."""
    before, oldest = db.total_changes, {"cutoff": cutoff, "limit": _EXPIRED_AT_ONCE}
    with db:
        for table, time in (("events", "time"), ("conversations", "updated")):
            expired = f"SELECT id FROM {table} WHERE {time} < :cutoff ORDER BY {time} LIMIT :limit"
            if db.execute(f"DELETE FROM {table} WHERE id IN ({expired})", oldest).rowcount:
                break
        for table in ("bodies", "unknown_outcomes"):
            first = "SELECT ifnull(min(id), 9e18) FROM events"
            db.execute(f"DELETE FROM {table} WHERE event < ({first})")
    return db.total_changes > before


class _Batch:
    def __init__(self, db: sqlite3.Connection, client: str) -> None:
        self.has_erased = False
        self._db = db
        self._client = client
        self._events: list[tuple[int, int, int, float, str]] = []
        self._bodies: list[tuple[int, bytes, bytes, bytes]] = []
        self._event_id, self._conversation_id = db.execute(
            "SELECT (SELECT ifnull(max(event), 0) FROM bodies), ifnull(max(id), 0)"
            " FROM conversations"
        ).fetchone()

    def add(self, name: str, events: list[tuple[_Facts, KafkaRecord]]) -> None:
        row = self._db.execute(
            "SELECT id, seq, updated, turn_state, agent, open_turn, last_message"
            " FROM conversations WHERE name = ? AND client = ?",
            (name, self._client),
        ).fetchone()
        self._conversation_id += row is None
        c = _Conversation(*row) if row else _Conversation(self._conversation_id)
        if row:
            self._take_waits(c)
        for facts, record in events:
            if c.seq or facts.type not in _TRACELESS:
                self._apply(c, facts, record)
        for turn, event in c.scheduled.items():
            self._db.execute("INSERT INTO scheduled VALUES (?, ?, ?)", (event, c.id, turn))
        for call in c.open_calls.values():
            values = (*_row_of(call), c.id, self._client)
            self._db.execute("REPLACE INTO open_calls VALUES (?,?,?,?,?,?,?,?,?,?,?,?)", values)
        if c.seq:
            columns = (
                c.seq,
                c.updated,
                c.state,
                c.turn_state,
                c.agent,
                c.open_turn,
                c.last_message,
            )
            self._db.execute(
                "REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (c.id, self._client, name, *columns),
            )

    def flush(self) -> None:
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", self._events)
        self._db.executemany("INSERT INTO bodies VALUES (?, ?, ?, ?)", self._bodies)
        self._events, self._bodies = [], []

    def _take_waits(self, c: _Conversation) -> None:
        if calls := [_call_in(call) for call in self._db.execute(_OPEN_CALLS, (c.id,))]:
            c.open_calls = {call.wait.call_id: call for call in calls}
            self._db.execute("DELETE FROM open_calls WHERE conversation = ?", (c.id,))
        held = "FROM scheduled WHERE conversation = ?"
        if scheduled := dict(self._db.execute(f"SELECT turn, event {held}", (c.id,))):
            c.scheduled = scheduled
            self._db.execute(f"DELETE {held}", (c.id,))

    def _apply(self, c: _Conversation, facts: _Facts, record: KafkaRecord) -> None:
        if facts.seq == 1 and c.seq:  # The id starts again, just before its old events expire here.
            self._erase(c)
        self._event_id += 1
        c.seq, c.updated = facts.seq or 0, facts.time.timestamp()
        traceparent, preview = header(record, "traceparent"), ""
        match facts.type:
            case "message.scheduled":
                c.scheduled[traceparent] = self._event_id
                if c.last_message is None:
                    c.last_message, preview = self._event_id, facts.content[:PREVIEW_CHARS]
            case "turn.started":
                c.turn_state, c.agent, c.open_turn = "running", facts.agent, traceparent
                c.scheduled.pop(traceparent, None)
                if facts.call_id is None:
                    c.last_message, preview = self._event_id, facts.content[:PREVIEW_CHARS]
            case "agent.changed":
                c.agent = facts.agent
            case "conversation.erased":
                self._erase(c)
            case "conversation.appended" if c.turn_state == "erased":
                c.turn_state = "completed"
            case "conversation.forked" | "conversation.imported":
                c.turn_state, c.last_message = "completed", self._event_id
            case ending if ending in _ENDINGS:
                c.scheduled.pop(traceparent, None)
                if c.open_turn in (None, traceparent):
                    c.turn_state, c.open_turn = _ENDINGS[ending], None
        if facts.call_id:
            self._track(c, facts.call_id, facts)
        self._events.append((self._event_id, c.id, c.seq, c.updated, trace_id_of(traceparent)))
        user = (facts.user or "").encode()
        self._bodies.append((self._event_id, preview.encode(), user, record.value))

    def _track(self, c: _Conversation, call: str, facts: _Facts) -> None:
        now = _CallEvent(self._event_id, call, c.updated, facts.type, facts.executor, facts.status)
        before, unknown = track(c.open_calls, now)
        for each in unknown:
            row = (each.event, c.id, facts.tool)
            self._db.execute("REPLACE INTO unknown_outcomes VALUES (?, ?, ?)", row)
        if facts.type == "tool.finished":
            run: tuple[object, ...] = (None, None, None)
            if before and (sent := before.call).type in ("tool.called", "tool.requested"):
                run = (sent.executor, wait_after(sent.type, sent.executor), now.time - sent.time)
            result = (now.event, self._client, facts.tool[:128], facts.status, now.time, *run)
            self._db.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)", result)

    def _erase(self, c: _Conversation) -> None:
        self.flush()
        self._db.execute("DELETE FROM events WHERE conversation = ?", (c.id,))
        c.turn_state, c.agent, c.open_turn, c.last_message = "erased", None, None, None
        c.open_calls, c.scheduled, self.has_erased = {}, {}, True
