"""Makes whole reads out of pages, and lists out of the parts that partitions give."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from turnwire.client.connection import Connection
from turnwire.client.queries import together
from turnwire_schemas.queries import (
    DEFAULT_TIMEOUT_S,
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

_MAX_ROUNDS = 8
"""For a page. It then stays short."""


@dataclass(slots=True)
class Found(Generic[T]):
    items: list[tuple[str, T]]
    """Each with its client."""
    until: Position | None
    """How far it has looked, if not to the end."""
    total: int = 0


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
    found = await listed([connection], query, whole=whole)
    following = found.until and cursor_of(found.until)
    return Conversations(conversations=[each for _, each in found.items], next=following)


async def approvals(
    connection: Connection,
    query: ApprovalsQuery,
    *,
    whole: bool,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> Approvals:
    found = await waiting([connection], query, whole=whole, timeout_s=timeout_s)
    following = found.until and cursor_of(found.until)
    return Approvals(approvals=[each for _, each in found.items], total=found.total, next=following)


async def listed(
    connections: Sequence[Connection],
    query: ListQuery,
    *,
    whole: bool = False,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> Found[StoredConversation]:
    async def ask(
        connection: Connection, after: Position | None
    ) -> list[Found[StoredConversation]]:
        asked = query.model_copy(update={"after": after, "limit": share})
        return [
            Found([(connection.settings.client, each) for each in part.conversations], part.until)
            for part in await connection.query_all(asked, timeout_s=timeout_s)
        ]

    def position(each: StoredConversation) -> Position:
        return _milliseconds(each.updated_at), each.conversation_id

    share = _share(query.limit, len(await connections[0].partitions()))
    limit = None if whole else query.limit
    return await _gather(connections, ask, position, query.after, limit, descending=True)


async def waiting(
    connections: Sequence[Connection],
    query: ApprovalsQuery,
    *,
    whole: bool = False,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> Found[WaitingApproval]:
    async def parts(connection: Connection, after: Position | None) -> list[ApprovalsPart]:
        asked = query.model_copy(update={"after": after})
        if query.conversation_id:
            return [await connection.query(asked, timeout_s=timeout_s)]
        share = _share(query.limit, len(await connection.partitions()))
        return await connection.query_all(
            asked.model_copy(update={"limit": share}), timeout_s=timeout_s
        )

    async def ask(connection: Connection, after: Position | None) -> list[Found[WaitingApproval]]:
        client = connection.settings.client
        return [
            Found([(client, each) for each in part.approvals], part.until, part.total)
            for part in await parts(connection, after)
        ]

    def position(each: WaitingApproval) -> Position:
        return _milliseconds(each.time), each.call_id

    return await _gather(connections, ask, position, query.after, None if whole else query.limit)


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


def _share(limit: int, partitions: int) -> int:
    """What to ask of each partition, so that one round nearly always fills a page."""
    even = limit / partitions
    return min(limit, math.ceil(even + 2 * math.sqrt(even)) + 1)


async def _gather(
    connections: Sequence[Connection],
    ask: Callable[[Connection, Position | None], Awaitable[list[Found[T]]]],
    position: Callable[[T], Position],
    after: Position | None,
    limit: int | None,
    *,
    descending: bool = False,
) -> Found[T]:
    """Each round keeps what lies before the nearest place where a part stopped looking."""
    found, rounds = Found[T]([], after), 0
    while True:
        answers = await together([ask(connection, found.until) for connection in connections])
        parts = [part for each in answers for part in each]
        ends = sorted([part.until for part in parts if part.until], reverse=descending)
        items = [item for part in parts for item in part.items]
        items.sort(key=lambda item: position(item[1]), reverse=descending)
        found.until, found.total = next(iter(ends), None), sum([part.total for part in parts])
        for item in items:
            place = position(item[1])
            if ends and (place < ends[0] if descending else place > ends[0]):
                break
            if len(found.items) == limit:
                found.until = position(found.items[-1][1])
                break
            found.items.append(item)
        rounds += 1
        if found.until is None or (limit and (len(found.items) == limit or rounds == _MAX_ROUNDS)):
            return found
