"""What the index answers with."""

from datetime import datetime
from typing import NamedTuple

from turnwire_schemas.base import Record
from turnwire_schemas.open_calls import Wait
from turnwire_schemas.queries import StoredConversation
from turnwire_schemas.repeats import WaitingApproval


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


class ToolUse(Record):
    tool: str
    executor: str | None
    """Empty for a sub-agent. Null if none of its calls was dispatched."""
    answered_by: Wait | None
    """`executor`, `sub-agent` or `client`. Null for a handoff, or if every call was refused."""
    calls: int
    statuses: dict[str, int]
    p50_s: float | None
    """From dispatch to result, also a deferred one. The wait for an approval is not part of it."""
    p95_s: float | None
    last_called_at: datetime


class Tools(Record):
    tools: list[ToolUse]
    """The most used first, over each client's latest calls."""
