"""Makes whole reads out of pages, and a client's lists out of its partitions' parts."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from typing import TypeVar

from turnwire.client.connection import Connection
from turnwire_schemas.queries import (
    DEFAULT_TIMEOUT_S,
    MAX_LIMIT,
    Approvals,
    ApprovalsPart,
    ApprovalsQuery,
    Conversations,
    History,
    HistoryQuery,
    ListQuery,
    Position,
    StoredConversation,
    WaitingApproval,
)

T = TypeVar("T")


async def history(connection: Connection, query: HistoryQuery, *, whole: bool) -> History:
    first = page = await connection.query(query)
    entries, threads = [*page.entries], dict.fromkeys(page.threads)
    while whole and page.next is not None:
        page = await connection.query(query.model_copy(update={"cursor": page.next}))
        entries += page.entries
        threads |= dict.fromkeys(page.threads)
    entries.sort(key=lambda entry: entry.index)
    latest = first if query.from_end else page
    return latest.model_copy(update={"entries": entries, "threads": [*threads], "next": page.next})


async def conversations(connection: Connection, query: ListQuery, *, whole: bool) -> Conversations:
    async def read(after: Position | None) -> tuple[list[StoredConversation], Position | None]:
        parts = await connection.query_all(query.model_copy(update={"after": after}))
        pairs = [(part.conversations, part.until) for part in parts]
        return merge(pairs, listed_at, MAX_LIMIT if whole else query.limit, descending=True)

    found, until = await _gather(read, query.after, whole)
    return Conversations(conversations=found, next=until and cursor_of(until))


async def approvals(
    connection: Connection,
    query: ApprovalsQuery,
    *,
    whole: bool,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> Approvals:
    totals: list[int] = []

    async def read(after: Position | None) -> tuple[list[WaitingApproval], Position | None]:
        following = query.model_copy(update={"after": after})
        parts = await approval_parts(connection, following, timeout_s=timeout_s)
        totals.append(sum([part.total for part in parts]))
        pairs = [(part.approvals, part.until) for part in parts]
        return merge(pairs, asked_at, MAX_LIMIT if whole else query.limit)

    found, until = await _gather(read, query.after, whole)
    return Approvals(approvals=found, total=totals[-1], next=until and cursor_of(until))


async def approval_parts(
    connection: Connection, query: ApprovalsQuery, *, timeout_s: float = DEFAULT_TIMEOUT_S
) -> list[ApprovalsPart]:
    if query.conversation_id:
        return [await connection.query(query, timeout_s=timeout_s)]
    return await connection.query_all(query, timeout_s=timeout_s)


def merge(
    parts: Iterable[tuple[Sequence[T], Position | None]],
    position: Callable[[T], Position],
    limit: int,
    *,
    descending: bool = False,
) -> tuple[list[T], Position | None]:
    """Return the first items, and where the next page starts.

    Args:
        parts: Each part's items, and how far it has looked. Past that, it may have more to come.
        position: An item's place in the order.
        limit: The most items to return.
        descending: The order.
    """
    items: list[T] = []
    ends: list[Position] = []
    for found, until in parts:
        items += found
        ends += [until] if until else []
    items.sort(key=position, reverse=descending)
    end = (max if descending else min)(ends, default=None)
    if end:
        items = [i for i in items if (position(i) >= end if descending else position(i) <= end)]
    return items[:limit], position(items[limit - 1]) if len(items) > limit else end


def listed_at(conversation: StoredConversation) -> Position:
    return _milliseconds(conversation.updated_at), conversation.conversation_id


def asked_at(approval: WaitingApproval) -> Position:
    return _milliseconds(approval.time), approval.call_id


def cursor_of(position: Position) -> str:
    return f"{position[0]},{position[1]}"


def position_of(cursor: str | None) -> Position | None:
    if cursor is None:
        return None
    time, comma, name = cursor.partition(",")
    if not (comma and time.isascii() and time.isdigit()):
        raise ValueError("cursor: give the `next` of an earlier page.")
    return int(time), name


def _milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1000)


async def _gather(
    read: Callable[[Position | None], Awaitable[tuple[list[T], Position | None]]],
    after: Position | None,
    whole: bool,
) -> tuple[list[T], Position | None]:
    found, until = await read(after)
    while until and (whole or not found):
        more, until = await read(until)
        found += more
    return found, until
