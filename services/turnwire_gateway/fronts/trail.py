"""A conversation's events in order: those that the index has, and then the new ones."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from sqlite3 import Connection
from typing import Annotated, Concatenate, ParamSpec

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from turnwire.client.feed import ITEM_TYPES, Gap
from turnwire_gateway.clients import GatewayClient
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.index import Index, queries
from turnwire_schemas.events import EVENT_TYPES, Event, Token
from turnwire_schemas.limits import MIB

P = ParamSpec("P")

_EVENT = TypeAdapter[Event](
    Annotated[Event, Field(discriminator="type")], config=ConfigDict(defer_build=True)
)
_PAGE_EVENTS = 500
_SILENCE = "The agent's `deadline_s` passed with no answer. The generator may be down or behind."


class Trail:
    """The watch begins before the index is read, so no event falls between the two."""

    def __init__(
        self, client: GatewayClient, index: Index, conversation_id: str, *, tokens: bool
    ) -> None:
        self.conversation_id = conversation_id
        self.ahead = deque[Event | Token]()
        """What has arrived and has yet to be taken."""
        self._index, self._owner = index, client.settings.client
        self._stored_through = 0
        self._stack = ExitStack()
        watching = client.feed.watch(conversation_id, ITEM_TYPES if tokens else EVENT_TYPES)
        self._watch = self._stack.enter_context(watching)

    def close(self) -> None:
        self._stack.close()

    async def load(
        self,
        find: Callable[Concatenate[Connection, str, str, P], int | None],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> bool:
        """Go back to the event that `find` gives, if it gives one."""

        def read(db: Connection) -> list[bytes]:
            where, bodies = (self._owner, self.conversation_id), list[bytes]()
            after = (find(db, *where, *args, **kwargs) or 0) - 1
            while after >= 0 and (
                page := queries.events(db, *where, after=after, limit=_PAGE_EVENTS, max_bytes=MIB)
            ):
                bodies += [stored.json for stored in page]
                after = page[-1].seq
            return bodies

        await self._index.catch_up([self._owner])
        events = list[Event]()
        for body in await self._index.database.run(read):
            with suppress(ValidationError):  # It is of a later release's type.
                events.append(_EVENT.validate_json(body))
        if events:
            self.ahead = deque(events)
            self._stored_through = events[-1].seq or 0
        return bool(events)

    async def pull(self, give_up_at: float | None) -> Event | Token:
        """Wait for one more item, and add it to those ahead."""
        while True:
            try:
                async with asyncio.timeout_at(give_up_at):
                    item = await self._watch.get()
            except TimeoutError:
                raise RefusalError("no_answer", _SILENCE) from None
            if isinstance(item, Exception):
                raise item
            if isinstance(item, Gap):
                raise RefusalError("no_answer", item.cause)
            if isinstance(item, Token) or not item.seq or item.seq > self._stored_through:
                self.ahead.append(item)
                return item
