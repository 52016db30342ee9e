"""Reads of what is stored.

A query goes to one partition of `<ns>.requests.<client>`, behind the requests that were sent before
it. That partition's owner answers with one page, on `<ns>.answers.<client>`.
"""

from datetime import datetime
from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from pydantic import Field

from turnwire_schemas.base import Id, JsonObject, Record, Versioned
from turnwire_schemas.events import (
    Error,
    HookDelayed,
    Terminal,
    ToolBackgrounded,
    ToolCalled,
    ToolDeferred,
    ToolRequested,
)
from turnwire_schemas.history import Entry, Head, Index, Key
from turnwire_schemas.images import ImageId
from turnwire_schemas.limits import MAX_ID_CHARS
from turnwire_schemas.repeats import WaitingApproval as WaitingApproval

PageT = TypeVar("PageT", bound=Record)
MAX_LIMIT = 1000
Limit = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
Position = tuple[Annotated[int, Field(ge=0, le=2**62)], str]
"""A place in a list: a time in milliseconds since 1970, and a conversation's or a call's id."""
State = Literal["running", "waiting", "scheduled", "completed", "failed", "cancelled", "erased"]
OPEN_STATES = ("running", "waiting", "scheduled")
PREVIEW_CHARS = 160

DEFAULT_TIMEOUT_S = 10
MAX_TIMEOUT_S = 300
NOT_FOUND = "not_found"
"""The code of an answer about a conversation that holds nothing."""
PIECE_HEADER = "piece"
"""On each record of an answer that needs several: `<attempt> <index from 0> <count>`."""


class Query(Record, Generic[PageT]):
    """A kind of query has a `type`. One with a `conversation_id` goes to that one's partition."""

    page: ClassVar[type[Record]]
    """What answers it."""


class QueryRecord(Record):
    """A query on the requests topic."""

    type: Literal["query"] = "query"
    id: Id
    """The key of its answer. Make it unique."""
    timeout_s: float = Field(default=DEFAULT_TIMEOUT_S, gt=0, le=MAX_TIMEOUT_S)
    """It is dropped this long after Kafka accepted it."""
    query: JsonObject


class QueryAnswer(Versioned, Generic[PageT]):
    """It has a `page` or an `error`."""

    type: Literal["answer"] = "answer"
    id: str
    page: PageT | None = None
    error: Error | None = None


class History(Record):
    """Stored messages of one thread, and how their conversation stands."""

    conversation_id: str
    seq: int
    """Of the latest event that this includes. To stay current, apply the events after it."""
    head: Head
    entries: list[Entry]
    """The oldest first. The place of an open call's result is skipped, so read that page again once
    the call has ended. A page ends at about 256 KiB, but no message is cut."""
    threads: list[str] = []
    """The other threads to read: `summary`, and each call among these that a sub-agent took."""
    next: int | None = None
    """The `cursor` of the next page, if there is one."""


class HistoryQuery(Query[History]):
    page = History
    type: Literal["history"] = "history"
    conversation_id: Id
    thread: Key = ""
    """Empty for the conversation's own history, a call's id for a sub-agent's, or `summary`."""
    from_end: bool = False
    """Start with the latest messages, and page towards the oldest."""
    cursor: Index | None = None
    limit: Limit = 100


class StoredConversation(Record):
    conversation_id: str
    seq: int
    """Of its latest event."""
    updated_at: datetime
    state: State
    """`waiting` is for an approval, a client tool or a deferred result, and `scheduled` for a
    message's time. The others are of its latest turn."""
    agent: str | None
    preview: str | None
    """The start of the message that began its latest turn."""
    user: str | None = None


class ListPart(Record):
    """One partition's part of a list."""

    conversations: list[StoredConversation]
    until: Position | None = None
    """How far it has looked, if not to the end."""


class ListQuery(Query[ListPart]):
    page = ListPart
    type: Literal["conversations"] = "conversations"
    user: Id | None = None
    prefix: str = Field(default="", max_length=MAX_ID_CHARS)
    """Of the id."""
    state: State | None = None
    with_erased: bool = False
    """Also those of which only the `seq` is left. They show as `erased`."""
    by_id: bool = False
    """In the order of their ids' bytes, rather than the most recently active first."""
    after: Position | None = None
    limit: Limit = 50


class ApprovalsPart(Record):
    """One partition's waiting approvals, the longest waiting first."""

    approvals: list[WaitingApproval]
    total: int
    until: Position | None = None
    """The last one's, if there are more."""


class ApprovalsQuery(Query[ApprovalsPart]):
    page = ApprovalsPart
    type: Literal["approvals"] = "approvals"
    conversation_id: Id | None = None
    call_id: Id | None = None
    after: Position | None = None
    limit: Limit = 50


WaitEvent = WaitingApproval | ToolCalled | ToolRequested | ToolDeferred | ToolBackgrounded


class OpenTurn(Record):
    request_id: str
    agent: str
    step: int
    trace_id: str


class Standing(Record):
    """What a conversation waits for."""

    seq: int
    updated_at: datetime
    turn: OpenTurn | None
    ending: Annotated[Terminal, Field(discriminator="type")] | None
    """Of its latest turn, for 7 days."""
    agent: str | None
    """Its open turn's, or else the one that it was handed to, or else its latest step's."""
    previous_agent: str | None
    """The one that handed it over, if that was recent."""
    waits: list[Annotated[WaitEvent, Field(discriminator="type")]]
    """For each open call, events that say what it waits for. They are rebuilt from the state."""
    hooks: list[HookDelayed] = []
    """One for each text that is with a hook, however briefly."""
    head: Head


class StandingQuery(Query[Standing]):
    page = Standing
    type: Literal["standing"] = "standing"
    conversation_id: Id


class Conversations(Record):
    """A page of a client's conversations, the most recently active first.

    A page can be short, so go on until `next` is null. A conversation that becomes active meanwhile
    moves to the front, and later pages miss it. An export reaches every one.
    """

    conversations: list[StoredConversation]
    next: str | None = None
    """The `cursor` of the next page, if there is one."""


class Approvals(Record):
    """A page of the calls that wait for a person, the longest waiting first."""

    approvals: list[WaitingApproval]
    total: int
    next: str | None = None
    """The `cursor` of the next page, if there is one."""


class StoredImage(Record):
    url: str
    """The data URL, as it came."""


class ImageQuery(Query[StoredImage]):
    page = StoredImage
    type: Literal["image"] = "image"
    conversation_id: Id
    image: ImageId
