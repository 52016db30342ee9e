"""Keeps a row for each turn, and counts its end and its tokens.

A row holds nothing that a user or a model wrote. What it is searched by is hashed, and what is
shown of it is read from its events' bodies.
"""

import sqlite3
import zlib
from collections.abc import Container
from dataclasses import dataclass, fields
from hashlib import blake2b
from operator import attrgetter
from typing import NamedTuple

from turnwire_gateway.index import histogram
from turnwire_gateway.index.facts import ENDINGS, Facts
from turnwire_gateway.index.totals import PendingTotals, tokens_in

NONE = "-"
"""Stands for an agent or a model where a turn had none."""
ENDED = tuple(ENDINGS.values())

_STATES = {"message.scheduled": "scheduled", "message.queued": "queued", "turn.started": "running"}
_STATES |= ENDINGS
_AT_ONCE_S = 1
"""Quicker refusals are no part of latency, which a flood of them would make look good."""


class Place(NamedTuple):
    """Where an event is."""

    event: int
    conversation: int
    time: float
    trace_id: str


@dataclass(slots=True)
class Turn:
    id: int
    conversation: int
    request: int
    trace: int
    tiebreak: int
    time: float
    event: int
    state: str = "running"
    agent: str = NONE
    model: str = NONE
    code: str | None = None
    due: float | None = None
    seconds: float | None = None
    tokens: int = 0
    message: int | None = None
    marks: str = ""

    def note(self, *words: str) -> None:
        if (made := mark(*words)) not in self.marks:
            self.marks += made


_COLUMNS = [each.name for each in fields(Turn)]
_CHANGING = _COLUMNS[_COLUMNS.index("time") :]
_VALUES = attrgetter(*_COLUMNS)
_LATEST = f"""
SELECT {", ".join(_COLUMNS)} FROM turns INDEXED BY turns_by_conversation
WHERE conversation = ? AND request = ? ORDER BY id DESC LIMIT 1
"""
_STORE = f"""
INSERT INTO turns (client, {", ".join(_COLUMNS)}) VALUES (?{", ?" * len(_COLUMNS)})
ON CONFLICT DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _CHANGING)}
"""


def hashed(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())


def mark(*words: str) -> str:
    """What a turn's `marks` have if it did this, such as `("tool", name)`."""
    return f" {zlib.crc32(' '.join(words).encode()):08x}"


class PendingTurns:
    """The turns that one batch of a client's events changes."""

    def __init__(self, db: sqlite3.Connection, client: str, agents: Container[str]) -> None:
        self._db = db
        self._client = client
        self._latest: dict[tuple[int, str], Turn | None] = {}
        self._changed: dict[int, Turn] = {}
        self._totals = PendingTotals()
        self._agents = agents

    def apply(self, facts: Facts, place: Place) -> Turn | None:
        """Return the event's turn. There is none if the turn's start has expired."""
        request_id = facts.request_id or ""
        state = "queued" if facts.delays_a_message else _STATES.get(facts.type)
        key = place.conversation, request_id
        if key not in self._latest:
            row = self._db.execute(_LATEST, (place.conversation, hashed(request_id))).fetchone()
            self._latest[key] = Turn(*row) if row else None
        turn = self._latest[key]
        if state and (turn is None or turn.state in ENDED):
            turn = self._latest[key] = self._new(facts, place)
        if turn:
            self._changed[turn.id] = turn
            if state:
                self._move(turn, state, facts, place)
            else:
                _note_work(turn, facts)
            if facts.hook:
                turn.note("executor", facts.hook_executor)
        if facts.usage and facts.type in ("step.finished", "conversation.summarized"):
            self._spend(turn, facts, place.time, *tokens_in(facts.usage))
        return turn

    def flush(self) -> None:
        self._db.executemany(_STORE, [(self._client, *_VALUES(t)) for t in self._changed.values()])
        self._totals.flush(self._db, self._client)
        self._latest, self._changed = {}, {}

    def _new(self, facts: Facts, place: Place) -> Turn:
        tiebreak = hashed(f"{self._client} {facts.seq} {facts.conversation_id}")
        hashes = hashed(facts.request_id or ""), hashed(place.trace_id), tiebreak
        return Turn(place.event, place.conversation, *hashes, place.time, place.event)

    def _move(self, turn: Turn, state: str, facts: Facts, place: Place) -> None:
        is_scheduled, turn.state = turn.state == "scheduled", state
        if facts.message:
            turn.message = place.event
        received_at = facts.unstarted.received_at if facts.unstarted else facts.received_at
        if due := facts.not_before or received_at:
            turn.due = max(turn.due or 0, due.timestamp())
        if state == "running":
            turn.agent = facts.agent or NONE
        elif state in ENDED:
            self._end(turn, facts, place, is_scheduled=is_scheduled)

    def _end(self, turn: Turn, facts: Facts, place: Place, *, is_scheduled: bool) -> None:
        turn.time, turn.event = place.time, place.event
        if turn.state == "failed":
            turn.code = (facts.error and facts.error.code) or NONE
        if facts.unfinished:
            turn.model = facts.unfinished.model or turn.model
        if facts.unstarted:
            # A client can send any text as an agent's name.
            turn.agent = facts.unstarted.agent if facts.unstarted.agent in self._agents else NONE
        total = self._totals.at(turn.time, turn.agent, turn.model, turn.code or "")
        total.turns += 1
        total.cancelled += turn.state == "cancelled"
        if turn.due and not (is_scheduled and turn.time < turn.due):
            turn.seconds = max(0, turn.time - turn.due)
            if not facts.unstarted or turn.seconds >= _AT_ONCE_S:
                total.durations += histogram.of(turn.seconds)

    def _spend(
        self, turn: Turn | None, facts: Facts, time: float, read: int, written: int, cached: int
    ) -> None:
        agent, model = agent_of(facts, turn), facts.model or NONE
        total = self._totals.at(time, agent, model)
        total.input += read
        total.output += written
        total.cached += cached
        if turn:
            turn.tokens += read + written
            turn.note("agent", agent)
            turn.note("model", model)


def agent_of(facts: Facts, turn: Turn | None) -> str:
    """Who made a step or a call."""
    return facts.agent or (turn.agent if turn else NONE)


def _note_work(turn: Turn, facts: Facts) -> None:
    if facts.call_id:
        turn.note("tool", facts.tool)
        if facts.type == "tool.finished":
            turn.note("status", facts.status, facts.tool)
        elif facts.executor:
            turn.note("executor", facts.executor)
            turn.note("sent", f"{facts.executor}.{facts.tool}")
        elif facts.executor == "":
            turn.note("began", facts.tool)
    elif facts.type == "agent.changed" and turn.state == "running":
        turn.agent = facts.agent
    elif facts.type in ("step.finished", "attempt.failed") and not facts.parent_call_id:
        turn.model = facts.model or NONE
