"""Reads what the generators store, which outlasts the events.

The index adds what only events say. It stands in, marked as partial, when no generator answers.
"""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from turnwire.client import reading
from turnwire.client.queries import together
from turnwire.errors import SetupError, TurnError
from turnwire.runtime.kafka import partition_of
from turnwire_gateway.clients import GatewayClient
from turnwire_gateway.errors import unavailable
from turnwire_gateway.gateway import Gateway
from turnwire_gateway.index import queries
from turnwire_gateway.index.views import Conversation, ConversationPage, Inbox, WaitingCall
from turnwire_schemas.queries import (
    ApprovalsQuery,
    ListQuery,
    PageT,
    Position,
    Query,
    State,
)

T = TypeVar("T")
_Ask = Callable[[list[GatewayClient]], Awaitable[T]]

_PATIENCE_S = 3
"""For a read that the index can stand in for."""
_ENDED_BADLY = ("failed", "cancelled", "erased")
"""Few are in these states, and only the index can find them without looking at all the rest."""


async def page(gateway: Gateway, client: str, query: Query[PageT]) -> PageT:
    try:
        return await (await gateway.clients.get(client)).query(query)
    except SetupError as error:
        raise unavailable(str(error)) from None


async def conversation(gateway: Gateway, client: str, name: str) -> Conversation | None:
    """None also if no generator answers."""

    async def ask(connections: list[GatewayClient]) -> list[Conversation]:
        [connection] = connections
        home = partition_of(name, len(await connection.partitions()))
        first = ListQuery(prefix=name, by_id=True, limit=1)
        part = await connection.query(first, partition=home, timeout_s=_PATIENCE_S)
        return [Conversation(client=client, **vars(each)) for each in part.conversations]

    found = await _if_answered(gateway, [client], ask) or []
    return next((each for each in found if each.conversation_id == name), None)


async def conversations(
    gateway: Gateway,
    only: str | None,
    *,
    user: str | None,
    state: State | None,
    prefix: str,
    limit: int,
    cursor: str | None,
) -> ConversationPage:
    async def from_the_index(*, is_partial: bool) -> ConversationPage:
        page = await database.run(
            queries.conversations,
            only,
            limit=limit,
            state=state,
            prefix=prefix,
            cursor=cursor,
            user=user,
        )
        return page.model_copy(update={"partial": is_partial})

    after = _position(cursor)
    query = ListQuery(
        user=user, prefix=prefix, state=state, with_erased=user is None, after=after, limit=limit
    )
    clients, database = _clients(gateway, only), gateway.index.database
    if state in _ENDED_BADLY and user is None:
        await gateway.index.catch_up(clients)
        return await from_the_index(is_partial=False)
    ask = partial(reading.listed, query=query, timeout_s=_PATIENCE_S)
    if (found := await _ask_beside_the_index(gateway, clients, ask)) is None:
        return await from_the_index(is_partial=True)
    listed = [Conversation(client=client, **vars(each)) for client, each in found.items]
    return ConversationPage(
        conversations=await database.run(_as_events_tell, listed), next=_cursor(found.until)
    )


async def approvals(
    gateway: Gateway, only: str | None, *, name: str | None, limit: int, cursor: str | None
) -> Inbox:
    if name == "":
        return Inbox(approvals=[], total=0, next=None)
    query = ApprovalsQuery(conversation_id=name, after=_position(cursor), limit=limit)
    clients, database = _clients(gateway, only), gateway.index.database
    ask = partial(reading.waiting, query=query, timeout_s=_PATIENCE_S)
    if (found := await _ask_beside_the_index(gateway, clients, ask)) is None:
        page = await database.run(queries.inbox, only, limit=limit, cursor=cursor, name=name)
        return page.model_copy(update={"partial": True})
    calls = [WaitingCall(client=client, **vars(each)) for client, each in found.items]
    return Inbox(
        approvals=await database.run(queries.as_asked, calls),
        total=found.total,
        next=_cursor(found.until),
    )


def _as_events_tell(db: sqlite3.Connection, found: list[Conversation]) -> list[Conversation]:
    """One that holds nothing is listed for as long as it has events."""
    told = []
    for stored in found:
        indexed = queries.conversation(db, stored.client, stored.conversation_id)
        if indexed and (indexed.seq == stored.seq or stored.state == "erased"):
            known = {"state": indexed.state, "agent": indexed.agent, "preview": indexed.preview}
            told.append(stored.model_copy(update={k: v for k, v in known.items() if v}))
        elif stored.state != "erased":
            told.append(stored)
    return told


async def _ask_beside_the_index(gateway: Gateway, clients: list[str], ask: _Ask[T]) -> T | None:
    asking = asyncio.ensure_future(_if_answered(gateway, clients, ask))
    try:
        await gateway.index.catch_up(clients)
        return await asking
    finally:
        asking.cancel()


async def _if_answered(gateway: Gateway, clients: list[str], ask: _Ask[T]) -> T | None:
    try:
        async with asyncio.timeout(_PATIENCE_S):
            connections = await together(map(gateway.clients.get, clients))
        return await ask(connections)
    except (SetupError, TurnError, TimeoutError):
        return None


def _clients(gateway: Gateway, only: str | None) -> list[str]:
    return [only] if only else list(gateway.credentials.clients)


def _position(cursor: str | None) -> Position | None:
    """Cursors have the index's form, so that it can carry on from one."""
    if cursor is None:
        return None
    time, _, name = cursor.split(",", 2)
    return round(min(float(time), 2**50) * 1000), name


def _cursor(position: Position | None) -> str | None:
    return position and f"{position[0] / 1000:.3f},-,{position[1]}"
