"""Adds events to the index, and removes those that were erased or have expired."""

import sqlite3
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import structlog
from pydantic import ValidationError

from turnwire.runtime.kafka import KafkaRecord, header
from turnwire.runtime.traceparent import trace_id_of
from turnwire_gateway.index import totals
from turnwire_gateway.index.facts import ENDINGS, Facts
from turnwire_gateway.index.turn_rows import PendingTurns, Place, Turn, agent_of
from turnwire_schemas.base import explain
from turnwire_schemas.events import ApprovalRequested
from turnwire_schemas.open_calls import ANSWERS, OpenCall, track, wait_after
from turnwire_schemas.queries import PREVIEW_CHARS

log = structlog.get_logger()

_EXPIRED_AT_ONCE = 1000
_OPEN_CALLS = """
SELECT event, call_id, since, type, executor,
    call_event, call_type, called, latest_event, in_background, turn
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


class _CallEvent(NamedTuple):
    event: int
    call_id: str
    time: float
    type: str
    executor: str | None
    turn: int | None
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
    user_event: int | None = None
    open_calls: dict[str, OpenCall[_CallEvent]] = field(default_factory=dict)
    held: dict[str, tuple[int, str]] = field(default_factory=dict)
    """The event of each message that waits, and its type, by the traceparent of its turn."""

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
        if any(kind == "message.queued" for _, kind in self.held.values()):
            return "running"
        return "scheduled" if self.held else self.turn_state


def _row_of(call: OpenCall[_CallEvent]) -> tuple[object, ...]:
    rest = call.call.executor, call.call.event, call.call.type, call.call.time, call.latest.event
    return *call.wait[:4], *rest, call.in_background, call.call.turn


def _call_in(row: Sequence[Any]) -> OpenCall[_CallEvent]:
    *begun, call_event, call_type, called, latest_event, background, turn = row
    wait = _CallEvent(*[*begun, turn])
    call = wait._replace(event=call_event, type=call_type, time=called)
    return OpenCall(call, wait, wait._replace(event=latest_event), bool(background))


def bookmarks(db: sqlite3.Connection) -> list[Bookmark]:
    return [Bookmark(*row) for row in db.execute("SELECT * FROM bookmarks")]


def add(
    db: sqlite3.Connection,
    client: str,
    records: Sequence[KafkaRecord],
    cutoff: float,
    agents: Container[str] = (),
) -> bool:
    """Store one partition's next records, but for those from before `cutoff`.

    A refused message counts for the agent that it names only if that is one of `agents`.

    Returns:
        Whether anything was erased, and so `scrub` is due.
    """
    by_conversation = defaultdict(list)
    for record in records:
        try:
            facts = Facts.model_validate_json(record.value or b"")
            if facts.type == "approval.requested":  # The inbox decodes a page of them at once.
                ApprovalRequested.model_validate_json(record.value)
        except ValidationError as error:
            log.warning("Skipping an event", offset=record.offset, cause=explain(error))
            continue
        if facts.conversation_id and facts.seq and facts.time.timestamp() >= cutoff:
            by_conversation[facts.conversation_id].append((facts, record))
    with db:
        batch = _Batch(db, client, agents)
        for name, events in by_conversation.items():
            batch.add(name, events)
        batch.flush()
        last = records[-1]
        bookmark = Bookmark(last.topic, last.partition, last.offset, last.timestamp)
        db.execute("REPLACE INTO bookmarks VALUES (?, ?, ?, ?)", bookmark)
    return batch.has_erased


def expire(db: sqlite3.Connection, cutoff: float) -> bool:
    """Remove some of what happened before `cutoff`, and say whether there was any."""
    oldest = {"cutoff": cutoff, "limit": _EXPIRED_AT_ONCE}
    with db:
        totals.expire(db, cutoff)
        before = db.total_changes
        # In this order, no row is left that points to one whose id may be used again.
        for table, time in (("turns", "time"), ("events", "time"), ("conversations", "updated")):
            expired = f"SELECT id FROM {table} WHERE {time} < :cutoff ORDER BY {time} LIMIT :limit"
            if db.execute(f"DELETE FROM {table} WHERE id IN ({expired})", oldest).rowcount:
                break
        for table in ("bodies", "unknown_outcomes"):
            first = "SELECT ifnull(min(id), 9e18) FROM events"
            db.execute(f"DELETE FROM {table} WHERE event < ({first})")
    return db.total_changes > before


class _Batch:
    def __init__(self, db: sqlite3.Connection, client: str, agents: Container[str]) -> None:
        self.has_erased = False
        self._db = db
        self._client = client
        self._events: list[tuple[int, int, int, float, str]] = []
        self._bodies: list[tuple[int, bytes, bytes, bytes, bytes]] = []
        self._turns = PendingTurns(db, client, agents)
        self._event_id, self._conversation_id = db.execute(
            "SELECT (SELECT ifnull(max(event), 0) FROM bodies), ifnull(max(id), 0)"
            " FROM conversations"
        ).fetchone()

    def add(self, name: str, events: list[tuple[Facts, KafkaRecord]]) -> None:
        row = self._db.execute(
            "SELECT id, seq, updated, turn_state, agent, open_turn, last_message, user_event"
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
        for turn, (event, kind) in c.held.items():
            self._db.execute("INSERT INTO held VALUES (?, ?, ?, ?)", (event, c.id, turn, kind))
        for call in c.open_calls.values():
            values = (*_row_of(call), c.id, self._client)
            self._db.execute("REPLACE INTO open_calls VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)", values)
        if c.seq:
            states = c.seq, c.updated, c.state, c.turn_state
            latest = c.agent, c.open_turn, c.last_message, c.user_event
            self._db.execute(
                "REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (c.id, self._client, name, *states, *latest),
            )

    def flush(self) -> None:
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", self._events)
        self._db.executemany("INSERT INTO bodies VALUES (?, ?, ?, ?, ?)", self._bodies)
        self._events, self._bodies = [], []
        self._turns.flush()

    def _take_waits(self, c: _Conversation) -> None:
        if calls := [_call_in(call) for call in self._db.execute(_OPEN_CALLS, (c.id,))]:
            c.open_calls = {call.wait.call_id: call for call in calls}
            self._db.execute("DELETE FROM open_calls WHERE conversation = ?", (c.id,))
        its_own = "FROM held WHERE conversation = ?"
        if held := self._db.execute(f"SELECT turn, event, type {its_own}", (c.id,)).fetchall():
            c.held = {turn: (event, kind) for turn, event, kind in held}
            self._db.execute(f"DELETE {its_own}", (c.id,))

    def _apply(self, c: _Conversation, facts: Facts, record: KafkaRecord) -> None:
        starts_again = facts.seq == 1 and c.seq  # Just before its old events expire here.
        if starts_again or facts.type == "conversation.erased":
            self._erase(c)
        event = self._event_id = self._event_id + 1
        c.seq, c.updated = facts.seq or 0, facts.time.timestamp()
        traceparent = header(record, "traceparent")
        trace_id = trace_id_of(traceparent)
        turn = self._turns.apply(facts, Place(event, c.id, c.updated, trace_id))
        if facts.user:
            c.user_event = event
        match facts.type:
            case "message.scheduled" | "message.queued":
                c.held[traceparent] = event, facts.type
                c.last_message = c.last_message or event
            case "hook.delayed":
                self._open_hook(c, turn, facts)
                if facts.delays_a_message:
                    c.held[traceparent] = event, "message.queued"
            case "hook.ended":
                self._db.execute("DELETE FROM open_hooks WHERE wait_id = ?", (facts.wait_id,))
            case "turn.started":
                c.turn_state, c.agent, c.open_turn = "running", facts.agent, traceparent
                c.held.pop(traceparent, None)
                if facts.call_id is None:
                    c.last_message = event
            case "agent.changed":
                c.agent = facts.agent
            case "conversation.appended" if c.turn_state == "erased":
                c.turn_state = "completed"
            case "conversation.forked" | "conversation.imported":
                c.turn_state, c.last_message = "completed", event
            case ending if ending in ENDINGS:
                c.held.pop(traceparent, None)
                if c.open_turn in (None, traceparent):
                    c.turn_state, c.open_turn = ENDINGS[ending], None
                    c.last_message = (turn and turn.message) or c.last_message
        if facts.call_id:
            self._track(c, turn, facts.call_id, facts)
        self._events.append((event, c.id, c.seq, c.updated, trace_id))
        preview, user = facts.message[:PREVIEW_CHARS].encode(), (facts.user or "").encode()
        request = (facts.request_id or "").encode() if turn and turn.event == event else b""
        self._bodies.append((event, preview, user, request, record.value))

    def _open_hook(self, c: _Conversation, turn: Turn | None, facts: Facts) -> None:
        since = facts.since.timestamp() if facts.since else c.updated
        answered = facts.held_call_id if facts.holds in ANSWERS else None
        wait = self._event_id, facts.wait_id, since, facts.hook_executor, answered
        row = (*wait, turn.id if turn else None, self._client)
        self._db.execute("REPLACE INTO open_hooks VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def _track(self, c: _Conversation, turn: Turn | None, call: str, facts: Facts) -> None:
        kind, about = facts.type, (facts.executor, turn.id if turn else None, facts.status)
        now = _CallEvent(self._event_id, call, c.updated, kind, *about)
        before, unknown = track(c.open_calls, now)
        for each in unknown:
            row = (each.event, c.id, facts.tool)
            self._db.execute("REPLACE INTO unknown_outcomes VALUES (?, ?, ?)", row)
        if kind == "tool.late_result":
            self._db.execute(
                "DELETE FROM unsettled WHERE conversation = ? AND call_id = ?", (c.id, call)
            )
        elif kind == "tool.finished":
            self._store_result(
                c, now, before.call if before else None, facts.tool, agent_of(facts, turn)
            )

    def _store_result(
        self, c: _Conversation, end: _CallEvent, sent: _CallEvent | None, tool: str, agent: str
    ) -> None:
        run: tuple[object, ...] = (None, None, None)
        if sent and sent.type != "tool.deferred":
            seconds = None if sent.type == "approval.requested" else end.time - sent.time
            run = (sent.executor, wait_after(sent.type, sent.executor), seconds)
        result = (end.event, self._client, tool[:128], end.status, end.time, agent, *run)
        self._db.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", result)
        if end.status == "outcome_unknown":
            row = (end.event, c.id, end.call_id, end.time, end.turn, self._client)
            self._db.execute("REPLACE INTO unsettled VALUES (?, ?, ?, ?, ?, ?)", row)

    def _erase(self, c: _Conversation) -> None:
        self.flush()
        self._db.execute("DELETE FROM events WHERE conversation = ?", (c.id,))
        self._db.execute("DELETE FROM turns WHERE conversation = ?", (c.id,))
        c.turn_state, c.agent, c.open_turn = "erased", None, None
        c.last_message = c.user_event = None
        c.open_calls, c.held, self.has_erased = {}, {}, True
