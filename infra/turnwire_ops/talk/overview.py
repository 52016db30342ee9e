"""Says what a conversation waits for, from what is stored or else from its events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from turnwire import SetupError, TurnError
from turnwire.client.connection import Connection
from turnwire.client.feed import Feed
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.talk.calls import Calls
from turnwire_ops.talk.history import events_at, history
from turnwire_ops.talk.reading import PATIENCE_S, go_by_events
from turnwire_ops.talk.wording import all_of, asker, clock, signature
from turnwire_schemas.events import (
    AgentChanged,
    ApprovalRequested,
    ConversationErased,
    Event,
    HookDelayed,
    HookEnded,
    MessageQueued,
    MessageScheduled,
    StepFinished,
    Terminal,
    ToolCalled,
    ToolDeferred,
    ToolFinished,
    ToolProgress,
    ToolRequested,
    TurnCancelled,
    TurnFailed,
    TurnStarted,
)
from turnwire_schemas.history import QueuedRequest, UnendedCall
from turnwire_schemas.open_calls import ANSWERS, CallEvent, OpenCall
from turnwire_schemas.queries import NOT_FOUND, Standing, StandingQuery

_TEXT_CHARS = 300
_WAIT = "waiting for"


@dataclass(slots=True)
class LatestTurn:
    """Where a conversation's latest turn stands."""

    since: datetime
    """When the turn last moved on."""
    request_id: str | None = None
    agent: str | None = None
    trace_id: str | None = None
    step: int = 0
    ending: Terminal | ConversationErased | None = None

    @property
    def is_open(self) -> bool:
        return bool(self.request_id) and self.ending is None

    def after(self, event: Event, trace_id: str) -> "LatestTurn":
        if isinstance(event, ConversationErased):
            return LatestTurn(event.time, ending=event)
        if isinstance(event, TurnStarted):
            return LatestTurn(event.time, event.request_id, event.agent, trace_id)
        if not isinstance(event, CallEvent | StepFinished | Terminal):
            return self
        if event.request_id != self.request_id:
            if self.is_open or (self.request_id and not isinstance(event, Terminal)):
                # A queued turn ended, or a call of an earlier one moved on.
                return self
            # The turn was refused, or its start is older than the topic's retention.
            return LatestTurn(event.time, event.request_id, None, trace_id).after(event, trace_id)
        if self.ending:  # One of its calls moved on, in the background.
            return self
        self.since = event.time
        if isinstance(event, StepFinished) and not event.parent_call_id:
            self.step = event.step
        elif isinstance(event, Terminal):
            self.ending = event
        return self


@dataclass(slots=True)
class Overview:
    """A conversation's latest turn, and all that waits beside it."""

    turn: LatestTurn
    calls: Calls = field(default_factory=Calls)
    handed_to: str | None = None
    previous_agent: str | None = None
    waiting: dict[str, QueuedRequest] = field(default_factory=dict)
    """Queued and scheduled requests."""
    unknown_outcomes: list[UnendedCall] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    """What each open call last said of itself."""
    hooks: dict[str, HookDelayed] = field(default_factory=dict)

    def apply(self, event: Event, trace_id: str) -> None:
        self.calls.apply(event)
        self.turn = self.turn.after(event, trace_id)
        match event:
            case AgentChanged():
                self.handed_to, self.previous_agent = event.agent, event.previous
            case ConversationErased():
                self.handed_to = self.previous_agent = None
                self.hooks.clear()
            case HookDelayed():
                self.hooks[event.wait_id] = event
            case HookEnded():
                self.hooks.pop(event.wait_id, None)
            case MessageScheduled() | MessageQueued():
                self.waiting[event.request_id] = QueuedRequest(
                    **event.model_dump(exclude={"type"}), type="message"
                )
            case TurnStarted() | TurnFailed() | TurnCancelled():
                self.waiting.pop(event.request_id, None)
            case ToolDeferred() | ToolProgress():
                self.notes[event.call_id] = event.note
            case ToolFinished():
                self.notes.pop(event.call_id, None)

    def add_detail(self, event: Event, trace_id: str) -> None:
        """Take what is not stored: a call's progress, and an ended turn's trace."""
        if isinstance(event, ToolProgress):
            self.notes[event.call_id] = event.note
        elif isinstance(event, Terminal | ConversationErased) and not self.turn.is_open:
            self.turn = LatestTurn(event.time, agent=self.turn.agent, ending=event)
            if not isinstance(event, ConversationErased):
                self.turn.request_id, self.turn.trace_id = event.request_id, trace_id

    def facts(self, now: datetime) -> Iterator[tuple[str, str]]:
        turn, hooks = self.turn, self.hooks.values()
        answered = {each.held_call_id for each in hooks if each.holds in ANSWERS}
        calls = [call for call_id, call in self.calls.open.items() if call_id not in answered]
        own = [c for c in calls if c.wait.request_id == turn.request_id and not c.in_background]
        background = [call for call in calls if call.in_background]
        holds_the_turn = any(h.request_id == turn.request_id and h.holds != "note" for h in hooks)
        if turn.is_open and not (own or holds_the_turn):
            yield _WAIT, f"the model, in step {turn.step + 1}, for {_ago(turn.since, now)}"
        elif not (own or background or self.waiting or hooks):
            yield _WAIT, "nothing"
        for hook in hooks:
            held = f"the {hook.holds} of {hook.held_call_id or hook.request_id}"
            yield _WAIT, f"the hook {hook.hook} to pass {held}, for {_ago(hook.since, now)}"
        for call, depth in _as_a_tree(own):
            yield from self._wait(_WAIT, call, now, depth)
        for call in background:
            yield from self._wait("background", call, now, 0)
        for each in self.waiting.values():
            name, when = "queued", ""
            if each.not_before:
                name, when = "scheduled", f" for {clock(each.not_before)}"
            yield name, f"{each.request_id}{when}: {(each.content or '')[:_TEXT_CHARS]}"
        for unknown in self.unknown_outcomes:
            yield "unknown", f"whether {unknown.tool} went through, in {unknown.id}"
        if turn.ending:
            yield "ended", f"{_ago(turn.since, now)} ago: {_outcome(turn.ending)}"
        agent = self.handed_to or turn.agent
        if self.previous_agent:
            agent = f"{agent}, who took over from {self.previous_agent}"
        known = {"agent": agent, "request": turn.request_id, "trace": turn.trace_id}
        yield from ((name, value) for name, value in known.items() if value)

    def _wait(
        self, name: str, call: OpenCall[CallEvent], now: datetime, depth: int
    ) -> Iterator[tuple[str, str]]:
        wait = call.wait
        text = f"{'  ' * depth}{asker(wait)}{_awaited(call)}, for {_ago(wait.time, now)}"
        if isinstance(wait, ApprovalRequested):
            yield name, f"{text}: turnwire approve {wait.call_id}"
            if warning := self.calls.warning(wait):
                yield "warning", warning
        else:
            note = self.notes.get(wait.call_id, "")[:_TEXT_CHARS]
            yield name, f"{text}: {note}" if note else text


async def read_overview(settings: KafkaSettings, conversation_id: str) -> Overview | None:
    try:
        async with Connection(settings, Feed()) as connection:
            query = StandingQuery(conversation_id=conversation_id)
            standing = await connection.query(query, timeout_s=PATIENCE_S)
    except (SetupError, TurnError) as failure:
        if isinstance(failure, TurnError) and failure.error.code == NOT_FOUND:
            return None
        go_by_events(failure)
        return await _from_events(settings, conversation_id)
    overview = _from_state(standing)
    times = [standing.ending.time] if standing.ending else []
    async for event, trace_id in events_at(
        settings, conversation_id, [*times, standing.updated_at]
    ):
        if (event.seq or 0) <= standing.seq:
            overview.add_detail(event, trace_id)
    return overview


def _from_state(standing: Standing) -> Overview:
    turn = LatestTurn(standing.updated_at, agent=standing.agent)
    if running := standing.turn:
        turn.request_id, turn.trace_id = running.request_id, running.trace_id
        turn.step = running.step - 1
    elif ending := standing.ending:
        turn.since, turn.request_id, turn.ending = ending.time, ending.request_id, ending
    overview = Overview(turn, previous_agent=standing.previous_agent)
    overview.waiting = {each.request_id: each for each in standing.head.queued}
    overview.unknown_outcomes = standing.head.unknown_outcomes
    overview.hooks = {each.wait_id: each for each in standing.hooks}
    for event in standing.waits:
        overview.calls.apply(event)
        if isinstance(event, ToolDeferred):
            overview.notes[event.call_id] = event.note
    return overview


async def _from_events(settings: KafkaSettings, conversation_id: str) -> Overview | None:
    overview = None
    async for event, trace_id in history(settings, conversation_id):
        overview = overview or Overview(LatestTurn(event.time))
        overview.apply(event, trace_id)
    return overview


def _as_a_tree(
    calls: list[OpenCall[CallEvent]], parent: str | None = None, depth: int = 0
) -> Iterator[tuple[OpenCall[CallEvent], int]]:
    """Each call with its depth, and under it those of its sub-agent."""
    known = {call.wait.call_id for call in calls}
    for call in calls:
        if (call.wait.parent_call_id if call.wait.parent_call_id in known else None) == parent:
            yield call, depth
            yield from _as_a_tree(calls, call.wait.call_id, depth + 1)


def _awaited(call: OpenCall[CallEvent]) -> str:
    match call.wait:
        case ApprovalRequested():
            return f"approval of {all_of(call.wait)}"
        case ToolCalled(executor=""):
            return f"the sub-agent {signature(call.wait)}"
        case ToolCalled():
            return f"the executor {call.wait.executor!r} to run {signature(call.wait)}"
        case ToolRequested():
            return f"the client to run {signature(call.wait)}"
    made = signature(call.call) if isinstance(call.call, ToolCalled) else call.call.tool
    until = getattr(call.latest, "expires_at", call.latest.time)
    return f"the deferred result of {made}, until {clock(until)}"


def _outcome(ending: Terminal | ConversationErased) -> str:
    match ending:
        case TurnFailed():
            return f"{ending.error.code}: {ending.error.message}"
        case TurnCancelled():
            return ending.reason
    return ending.type.partition(".")[2]


def _ago(then: datetime, now: datetime) -> str:
    return str(timedelta(seconds=max(0, round((now - then).total_seconds()))))
