"""`turnwire inspect`"""

import asyncio
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from turnwire.errors import SetupError
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.access import DEFAULT_ACCESS, AccessOptions
from turnwire_ops.talk.calls import Calls
from turnwire_ops.talk.history import history
from turnwire_ops.talk.prompts import print_prompts
from turnwire_ops.talk.wording import all_of, asker, clock, signature
from turnwire_ops.terminal import err, line, out
from turnwire_schemas.events import (
    AgentChanged,
    ApprovalRequested,
    ConversationErased,
    Event,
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
from turnwire_schemas.open_calls import CallEvent, OpenCall

_TEXT_CHARS = 300
_WAIT = "waiting for"


def inspect(
    conversation_id: str,
    /,
    *,
    prompt: bool = False,
    turn: str | None = None,
    json: bool = False,
    client: str | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """Say what a conversation is waiting for, and give its latest turn's trace id.

    The exit code is 1 if Kafka has no event of it.

    Args:
        conversation_id: The conversation.
        prompt: Print what the model was sent at each step of the latest turn.
        turn: With `--prompt`, another turn: its request id, or its place from 1.
        json: With `--prompt`, print each step as one line of JSON.
        client: The client that it belongs to.
    """
    if not prompt and (turn or json):
        raise SetupError("--turn and --json go with --prompt.")
    settings = access.client(client)
    if prompt:
        sys.exit(asyncio.run(print_prompts(settings, conversation_id, turn, as_json=json)))
    overview = asyncio.run(_read(settings, conversation_id))
    if overview is None:
        problem = f"The client {settings.client!r} has no event of {conversation_id!r}."
        err.print(line(f"{problem} If a request was sent, no generator has taken it yet."))
        sys.exit(1)
    for name, value in [("conversation", conversation_id), *overview.facts(datetime.now(UTC))]:
        out.print(line(f"{name:<14}{value}"))


@dataclass(slots=True)
class Standing:
    """Where a conversation's latest turn stands, going by its events."""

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

    def after(self, event: Event, trace_id: str) -> "Standing":
        if isinstance(event, ConversationErased):
            return Standing(event.time, ending=event)
        if isinstance(event, TurnStarted):
            return Standing(event.time, event.request_id, event.agent, trace_id)
        if not isinstance(event, CallEvent | StepFinished | Terminal):
            return self
        if event.request_id != self.request_id:
            if self.is_open or (self.request_id and not isinstance(event, Terminal)):
                # A queued turn ended, or a call of an earlier one moved on.
                return self
            # The turn was refused, or its start is older than the topic's retention.
            return Standing(event.time, event.request_id, None, trace_id).after(event, trace_id)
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

    turn: Standing
    calls: Calls = field(default_factory=Calls)
    handoff: AgentChanged | None = None
    scheduled: dict[str, MessageScheduled] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    """What each open call last said of itself."""

    def apply(self, event: Event, trace_id: str) -> None:
        self.calls.apply(event)
        self.turn = self.turn.after(event, trace_id)
        match event:
            case AgentChanged():
                self.handoff = event
            case ConversationErased():
                self.handoff = None
            case MessageScheduled():
                self.scheduled[event.request_id] = event
            case TurnStarted() | TurnFailed() | TurnCancelled():
                self.scheduled.pop(event.request_id, None)
            case ToolDeferred() | ToolProgress():
                self.notes[event.call_id] = event.note
            case ToolFinished():
                self.notes.pop(event.call_id, None)

    def facts(self, now: datetime) -> Iterator[tuple[str, str]]:
        turn, calls = self.turn, self.calls.open.values()
        own = [c for c in calls if c.wait.request_id == turn.request_id and not c.in_background]
        background = [call for call in calls if call.in_background]
        if turn.is_open and not own:
            yield _WAIT, f"the model, in step {turn.step + 1}, for {_ago(turn.since, now)}"
        elif not (own or background or self.scheduled):
            yield _WAIT, "nothing"
        for call, depth in _as_a_tree(own):
            yield from self._wait(_WAIT, call, now, depth)
        for call in background:
            yield from self._wait("background", call, now, 0)
        for each in self.scheduled.values():
            when = f"{each.request_id} for {clock(each.not_before)}"
            yield "scheduled", f"{when}: {each.content[:_TEXT_CHARS]}"
        if turn.ending:
            yield "ended", f"{_ago(turn.since, now)} ago: {_outcome(turn.ending)}"
        agent = turn.agent
        if self.handoff:
            agent = f"{self.handoff.agent}, who took over from {self.handoff.previous}"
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


async def _read(settings: KafkaSettings, conversation_id: str) -> Overview | None:
    overview = None
    async for event, trace_id in history(settings, conversation_id):
        overview = overview or Overview(Standing(event.time))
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
