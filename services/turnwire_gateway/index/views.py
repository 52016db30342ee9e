"""What the index answers with."""

from datetime import datetime
from typing import Literal, NamedTuple

from turnwire_schemas.base import Record
from turnwire_schemas.open_calls import Wait
from turnwire_schemas.queries import StoredConversation
from turnwire_schemas.repeats import WaitingApproval

TurnState = Literal["scheduled", "queued", "running", "completed", "failed", "cancelled"]


class StoredEvent(NamedTuple):
    seq: int
    trace_id: str
    json: bytes


class Conversation(StoredConversation):
    client: str


class ConversationPage(Record):
    conversations: list[Conversation]
    """The most recently active first."""
    next: str | None
    """The `cursor` of the next page, if there is one."""
    partial: bool = False
    """No generator answered, so this reaches back only as far as the events do."""


class WaitingCall(WaitingApproval):
    client: str


class Inbox(Record):
    approvals: list[WaitingCall]
    """The longest waiting first."""
    total: int
    next: str | None
    """The `cursor` of the next page, if there is one."""
    partial: bool = False
    """No generator answered, so this reaches back only as far as the events do."""


class ListedTurn(Record):
    client: str
    conversation_id: str
    request_id: str
    trace_id: str
    time: datetime
    """When it ended. Until then, the time of its first event."""
    state: TurnState
    code: str | None
    """Its error's, if it failed."""
    agent: str | None
    """The latest, after a handoff. Null while it waits to start, or if it named an unknown one."""
    model: str | None
    """That of its latest step. Null if it has called none."""
    seconds: float | None
    """From Kafka's receipt of its message, or its `not_before`, to its end. Null until then, and
    if it ended before its `not_before`."""
    tokens: int
    """Input and output, with those of its sub-agents and summaries."""
    preview: str | None
    """The start of its message."""


class TurnPage(Record):
    turns: list[ListedTurn]
    """The latest first."""
    next: str | None
    """The `cursor` of the next page, if there is one."""


class ToolUse(Record):
    tool: str
    executor: str | None
    """Empty for a sub-agent. Null if it has none, or if no event or setting tells which."""
    answered_by: Wait | None
    """`executor`, `sub-agent` or `client`. Null for a handoff, or where that is not known."""
    calls: int
    runs: int
    """The calls that ended `ok` or as one of the `errors`."""
    errors: int
    """The calls that ended `error`, `timeout` or `outcome_unknown`."""
    statuses: dict[str, int]
    p50_s: float | None
    """From dispatch to result, also a deferred one. The wait for an approval is not part of it."""
    p95_s: float | None
    last_called_at: datetime


class Tools(Record):
    tools: list[ToolUse]
    """The most used first, over each client's latest calls."""
