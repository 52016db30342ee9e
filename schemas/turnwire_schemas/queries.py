"""Reads of what is stored.

A query goes to one partition of `<ns>.requests.<client>`, behind the requests that were sent before
it. That partition's owner answers with one page, on `<ns>.answers.<client>`.
"""

from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from pydantic import Field

from turnwire_schemas.base import Id, JsonObject, Record, Versioned
from turnwire_schemas.events import Error
from turnwire_schemas.history import Entry, Head, Index, Key

PageT = TypeVar("PageT", bound=Record)
Limit = Annotated[int, Field(ge=1, le=1000)]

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
    """Of the latest event that this includes."""
    head: Head
    entries: list[Entry]
    """The oldest first. The place of an open call's result is skipped."""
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
