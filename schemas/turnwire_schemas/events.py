"""What the generator publishes on `<ns>.events.<client>` and `<ns>.tokens.<client>`."""

import operator
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from turnwire_schemas.base import JsonObject, Record, Versioned
from turnwire_schemas.calls import Status
from turnwire_schemas.requests import PastMessage

AFTER_PREFIX = "after-"
"""With a background call's id, the `request_id` of the turn that tells of its end."""


class ErrorCode(StrEnum):
    """Why a turn failed or a request was rejected."""

    UNREADABLE = "unreadable"
    """The record is not a UTF-8 JSON object, or repeats a key. It also goes to the dead letters."""
    INVALID_REQUEST = "invalid_request"
    """A field is wrong. The message names it."""
    TOO_LARGE = "too_large"
    """Something is over a limit on size. The message names the limit."""
    UNKNOWN_AGENT = "unknown_agent"
    """The agent does not exist, or is not this client's."""
    NOT_APPLICABLE = "not_applicable"
    """There is nothing to cancel, the call is not waiting for this decision or result, or an
    approver's edit is invalid and the call still waits."""
    FORBIDDEN = "forbidden"
    """An approval rule does not let this person decide, or make this edit."""
    BLOCKED = "blocked"
    """A hook refused the message or the reply."""
    BUSY = "busy"
    """A turn is open and `when_busy` was `reject`, or `after_seq` was out of date."""
    OVERLOADED = "overloaded"
    """The conversation's queue is full, or the client has reached one of its limits."""
    TOOLS_UNAVAILABLE = "tools_unavailable"
    """No executor has announced a tool that the agent lists, or a hook gave no answer."""
    MISCONFIGURED = "misconfigured"
    """Two tools share a name, or a `pin`, `require_approval` or `keywords` entry matches
    nothing."""
    MODEL_UNAVAILABLE = "model_unavailable"
    """The model was down until the deadline."""
    MODEL_ERROR = "model_error"
    """The model's server refused the request, its quota is spent, or its filter left no answer."""
    CONTEXT_OVERFLOW = "context_overflow"
    """The instructions, the tools and the open turn cannot be made to fit the window."""
    BAD_MODEL_OUTPUT = "bad_model_output"
    """Three answers in a row could not be used."""
    REPEATED_CALL = "repeated_call"
    """The model went on making the same call, past the agent's `max_repeats`."""
    STEP_LIMIT = "step_limit"
    """The turn reached the agent's `max_steps`."""
    TOKEN_BUDGET = "token_budget"
    """The turn reached the agent's `max_turn_tokens`."""
    DEADLINE_EXCEEDED = "deadline_exceeded"
    """The turn did not end within its `deadline_s`."""
    INTERNAL = "internal"
    """A bug. The generator's log has the cause."""


_RETRYABLE = {
    ErrorCode.BUSY,
    ErrorCode.OVERLOADED,
    ErrorCode.TOOLS_UNAVAILABLE,
    ErrorCode.MODEL_UNAVAILABLE,
    ErrorCode.BAD_MODEL_OUTPUT,
    ErrorCode.DEADLINE_EXCEEDED,
}


def _if_set() -> Any:
    """A field that is left out of the record while it is null."""
    return Field(default=None, exclude_if=operator.not_)


class Error(Record):
    code: Annotated[ErrorCode | str, Field(union_mode="left_to_right")]
    """Later releases may add codes."""
    message: str
    retryable: bool
    """Whether the same request could succeed later, under a new `request_id`."""
    retry_after_s: int | None = _if_set()
    """How long to wait first, where that is known."""

    @classmethod
    def of(cls, code: ErrorCode, message: str, *, retry_after_s: int | None = None) -> "Error":
        retryable = code in _RETRYABLE
        return cls(code=code, message=message, retryable=retryable, retry_after_s=retry_after_s)


class Usage(Record):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The input tokens that the server read from its prefix cache."""


class ConversationEvent(Versioned):
    conversation_id: str
    request_id: str
    time: datetime
    seq: int
    """Counts up by one within a conversation, and starts again from 1 once an erased or empty
    conversation's events have expired."""


class StepEvent(ConversationEvent):
    """An event of a step or of its calls, which may be a sub-agent's."""

    parent_call_id: str | None = _if_set()
    """The call that the sub-agent is answering."""
    agent: str | None = _if_set()
    """The sub-agent."""


class MessageScheduled(ConversationEvent):
    """A message waits for its `not_before`."""

    type: Literal["message.scheduled"] = "message.scheduled"
    content: str
    """Empty if it has yet to pass a hook."""
    not_before: datetime


class MessageQueued(ConversationEvent):
    """A message waits for the turns before it, or for a generator that has its agent."""

    type: Literal["message.queued"] = "message.queued"
    content: str
    """Its first 16 KiB. Empty if it has yet to pass a hook."""
    received_at: datetime


class TurnStarted(ConversationEvent):
    """A message left the queue and its turn began."""

    type: Literal["turn.started"] = "turn.started"
    agent: str
    content: str
    received_at: datetime
    """When Kafka accepted the request."""
    not_before: datetime | None = _if_set()
    """The time that it was scheduled for."""
    history: list[PastMessage] | None = None
    """The earlier messages that the request started the conversation from."""
    call_id: str | None = _if_set()
    """The background call whose end began this turn. `content` is then empty."""
    user: str | None = _if_set()
    """The conversation's."""
    images: list[str] | None = _if_set()
    """The ids of the images in `content` and `history`, where each is `[image <id>]`."""
    hooks_since: datetime | None = _if_set()
    """When its text began to wait for hooks, if it had any to pass."""


class AttemptFailed(StepEvent):
    """A call to a model failed. The step is tried again, there or at the agent's next model."""

    type: Literal["attempt.failed"] = "attempt.failed"
    step: int
    model: str
    started_at: datetime
    cause: str


class StepFinished(StepEvent):
    """The model answered once."""

    type: Literal["step.finished"] = "step.finished"
    step: int
    """Counts from 1 within the turn. A sub-agent counts its own."""
    started_at: datetime
    usage: Usage
    content: str
    """The text beside the calls."""
    calls: int = 0
    """How many calls it made. The first event of each follows."""
    problem: str | None = None
    """Why the answer could not be used. The model is told, and tries again."""
    omitted_messages: int = 0
    """How many of the oldest messages were left out to fit the context window."""
    model: str | None = None
    """The one that answered, by its name in the configuration. Null if not recorded."""
    agent_version: str | None = None
    """Changes whenever the agent's configuration does."""
    hooks_since: datetime | None = _if_set()
    """When its text began to wait for hooks, if it had any to pass."""


Held = Literal["message", "history", "reply", "task", "result", "deferral", "note"]


class HookEvent(StepEvent):
    wait_id: str
    """The same in a `hook.delayed` and its `hook.ended`."""
    hook: str
    """As `executor.hook`."""
    holds: Held | str
    """What waits: a `message`, the `history` of an append or an import, the model's `reply`, a
    sub-agent's `task`, a call's `result` or `deferral`, or a `note` of progress or a late result.
    Later releases may add kinds."""
    held_call_id: str | None = _if_set()
    """The call whose text it is."""
    since: datetime
    """When the hook was called."""


class HookDelayed(HookEvent):
    """A text has waited a second for a hook. One that answers sooner has no events."""

    type: Literal["hook.delayed"] = "hook.delayed"


class HookEnded(HookEvent):
    """The wait for a delayed hook is over, with or without its answer. An erasure also ends it."""

    type: Literal["hook.ended"] = "hook.ended"


class ApprovalRequested(StepEvent):
    """A call is waiting for a person."""

    type: Literal["approval.requested"] = "approval.requested"
    call_id: str
    tool: str
    arguments: JsonObject
    expires_at: datetime
    reason: Literal["declared", "rule", "outcome_unknown", "pending"] | str | None = None
    """The tool asks for it, `require_approval` does, an earlier call may have gone through, or one
    is still pending in the background."""
    earlier_call_id: str | None = None
    """With `outcome_unknown` or `pending`, the call that this one may repeat."""
    context: JsonObject | None = None
    """The fields of the request's `context` that the tool will get. Null if not recorded."""
    approvers: list[str] | None = _if_set()
    """The groups that its rules name. A decision needs one group of each rule."""
    editable: bool = True
    """Whether an approver may change the arguments."""


class ToolCalled(StepEvent):
    """A call was sent to its executor, or to a sub-agent."""

    type: Literal["tool.called"] = "tool.called"
    call_id: str
    tool: str
    arguments: JsonObject
    executor: str
    """Empty for a sub-agent, whose name is then `tool`."""
    decided_by: str | None = None
    """The `by` of its approval."""
    decision_id: str | None = None
    """The `request_id` of its approval."""
    edited: bool | None = _if_set()
    """The approver changed `arguments`. Those of the model are in `approval.requested`."""
    hooks_since: datetime | None = _if_set()
    """When a sub-agent's task began to wait for hooks, if it had any to pass."""


class ToolRequested(StepEvent):
    """A call of a client tool is waiting for a `result` request."""

    type: Literal["tool.requested"] = "tool.requested"
    call_id: str
    tool: str
    arguments: JsonObject
    expires_at: datetime


class ToolNote(StepEvent):
    call_id: str
    tool: str
    note: str


class ToolDeferred(ToolNote):
    """The tool has let go of its worker, and its result will come later."""

    type: Literal["tool.deferred"] = "tool.deferred"
    expires_at: datetime


class ToolProgress(ToolNote):
    """A running or deferred call says how far it is. The model does not see this."""

    type: Literal["tool.progress"] = "tool.progress"


class ToolBackgrounded(ToolNote):
    """A waiting call no longer holds its turn up. `note` is what the model is told.

    The call's later events keep their `request_id`, so they can follow that turn's end.
    """

    type: Literal["tool.backgrounded"] = "tool.backgrounded"
    expires_at: datetime
    """Of its present wait. The request's `deadline_s` no longer applies."""


class ToolOutcome(StepEvent):
    call_id: str
    tool: str
    status: Status | str
    """Later releases may add statuses."""
    content: str
    truncated: bool = False
    original_bytes: int
    """The size of the result before any cut."""


class ToolFinished(ToolOutcome):
    """A call ended. Every call that the model made gets one, also if it was refused."""

    type: Literal["tool.finished"] = "tool.finished"
    decided_by: str | None = None
    """The `by` of its approval or rejection."""
    decision_id: str | None = None
    """The `request_id` of the approval, `result` or `cancel` that decided it."""
    images: list[str] | None = _if_set()
    """The ids of the images in `content`."""
    arguments: JsonObject | None = _if_set()
    """Those of a call that was refused as `invalid`, and so has no other event. Up to 16 KiB."""
    hooks_since: datetime | None = _if_set()
    """When its text began to wait for hooks, if it had any to pass."""


class ToolLateResult(ToolOutcome):
    """The true result of a call that had ended `outcome_unknown`, or was deferred and given up."""

    type: Literal["tool.late_result"] = "tool.late_result"
    decided_by: str | None = _if_set()
    """The `by` of a `settle` request."""
    decision_id: str | None = _if_set()
    """Its `request_id`."""


class AgentChanged(ConversationEvent):
    """Messages that name no agent go to another from now on."""

    type: Literal["agent.changed"] = "agent.changed"
    agent: str
    previous: str


class TurnCompleted(ConversationEvent):
    """Terminal: the turn has its reply."""

    type: Literal["turn.completed"] = "turn.completed"
    content: str
    output: Any = None
    """The validated answer, if the request had a `response_schema`."""
    usage: Usage
    """Over all its steps, with those of its sub-agents."""
    truncated: bool = False
    """The model stopped at its token limit, or the server's content filter stopped it."""


class Unstarted(Record):
    """The message of a turn that has no `turn.started`."""

    agent: str
    received_at: datetime
    content: str = ""
    """Its first 16 KiB, if it was refused as it was read and had no hook to pass."""


class Unfinished(Record):
    """The model call that a turn ended in."""

    step: int
    model: str
    started_at: datetime
    content: str = ""
    """The first 64 KiB of what had been streamed. It is not part of the history."""


class TurnEndedEarly(ConversationEvent):
    unstarted: Unstarted | None = _if_set()
    unfinished: Unfinished | None = _if_set()
    hooks_since: datetime | None = _if_set()
    """When its text began to wait for hooks, if it had any to pass."""


class TurnFailed(TurnEndedEarly):
    """Terminal: the turn has no reply. It may have had side effects, as `tool.finished` says."""

    type: Literal["turn.failed"] = "turn.failed"
    error: Error


class TurnCancelled(TurnEndedEarly):
    """Terminal: the turn was stopped on request."""

    type: Literal["turn.cancelled"] = "turn.cancelled"
    reason: Literal["cancelled", "interrupted", "erased"] | str
    """Later releases may add reasons."""


Terminal = TurnCompleted | TurnFailed | TurnCancelled


class RequestRepeated(ConversationEvent):
    """The `request_id` was seen before, so nothing was done again."""

    type: Literal["request.repeated"] = "request.repeated"
    outcome: Annotated[Terminal, Field(discriminator="type")] | None
    """The first request's terminal event. Null while it is open, once erased, or for an append."""
    ended: bool
    """Whether the first request has ended."""
    step: int | None = _if_set()
    """If its turn is running, the first step that has not finished."""
    tokens_since: datetime | None = _if_set()
    """If that step may have tokens already, none is older than this."""


class RequestRejected(Versioned):
    """A record was unreadable or could not apply. Ids and `seq` are null where unknown."""

    type: Literal["request.rejected"] = "request.rejected"
    conversation_id: str | None
    request_id: str | None
    time: datetime
    seq: int | None
    error: Error
    call_id: str | None = None
    """The call that a rejected approval, `result` or `cancel` named."""


class ConversationAppended(ConversationEvent):
    """Messages were stored with no model call."""

    type: Literal["conversation.appended"] = "conversation.appended"
    messages: list[PastMessage]
    images: list[str] | None = _if_set()
    """The ids of the images in `messages`."""


class ConversationSummarized(ConversationEvent):
    """The model now sees a summary in place of the oldest turns, or that failed."""

    type: Literal["conversation.summarized"] = "conversation.summarized"
    messages: int
    """How many places of the history, from its start, the summary covers."""
    model: str
    usage: Usage
    """It is not part of the turn's."""
    error: Error | None = None
    """Why no new summary was made. The turns are left out instead."""
    truncated: bool = False
    """The summary was cut off, though a shorter one was asked for. Its end is lost."""


class ConversationCopied(ConversationEvent):
    messages: int
    user: str | None = None


class ConversationForked(ConversationCopied):
    """The conversation now holds a copy of another."""

    type: Literal["conversation.forked"] = "conversation.forked"
    source: str
    through: str | None = None


class ConversationImported(ConversationCopied):
    """An exported conversation was stored."""

    type: Literal["conversation.imported"] = "conversation.imported"


class ConversationErased(ConversationEvent):
    """The history was deleted, on request or at the end of its time to live."""

    type: Literal["conversation.erased"] = "conversation.erased"


TurnEvent = (
    MessageScheduled
    | MessageQueued
    | TurnStarted
    | AttemptFailed
    | StepFinished
    | HookDelayed
    | HookEnded
    | ApprovalRequested
    | ToolCalled
    | ToolRequested
    | ToolDeferred
    | ToolProgress
    | ToolBackgrounded
    | ToolFinished
    | ToolLateResult
    | AgentChanged
    | ConversationSummarized
    | Terminal
    | RequestRepeated
    | RequestRejected
)
Event = (
    TurnEvent
    | ConversationAppended
    | ConversationForked
    | ConversationImported
    | ConversationErased
)

EVENT_TYPES: dict[str, type[Event]] = {
    kind.model_fields["type"].default: kind for kind in get_args(Event)
}


class Token(Versioned):
    """A piece of a reply. Tokens can be lost and are not ordered against events, which decide."""

    type: Literal["token"] = "token"
    conversation_id: str
    request_id: str
    step: int
    attempt: str
    """Unique to one model call. A new one discards the step's earlier tokens."""
    index: int
    """Counts from 0 within the attempt."""
    text: str
    """It can hold several of the model's tokens, if they came together."""
    parent_call_id: str | None = _if_set()
    """With `agent`, it marks a sub-agent's text, which is not part of the reply."""
    agent: str | None = _if_set()
