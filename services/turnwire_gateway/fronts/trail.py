"""A conversation's events in order: those that the index has, and then the new ones."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from sqlite3 import Connection
from typing import Annotated, Concatenate, ParamSpec

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from turnwire.client.feed import ITEM_TYPES, Gap
from turnwire_gateway.clients import GatewayClient, unbroken_events
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.index import Index, queries
from turnwire_schemas.events import EVENT_TYPES, Event, Token, TurnStarted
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
        self._client, self._index, self._owner = client, index, client.settings.client
        self._events = list[Event]()
        """All that it has had, with no gap."""
        self._stored_through = 0
        self._stack = ExitStack()
        watching = client.feed.watch(conversation_id, ITEM_TYPES if tokens else EVENT_TYPES)
        self._watch = self._stack.enter_context(watching)

    def close(self) -> None:
        self._stack.close()

    @property
    def seq(self) -> int | None:
        """Of the latest event that has arrived."""
        return next((event.seq for event in reversed(self._events) if event.seq), None)

    def keep(self) -> None:
        """Leave its events for the conversation's next request to `recall`."""
        if (unread := unbroken_events(self._watch)) is not None:
            self._client.keep(self.conversation_id, [*self._events, *filter(self._is_new, unread)])

    def recall(self, is_wanted: Callable[[Event], bool]) -> bool:
        """Go back to the start of the turn that has such an event, if that was kept."""
        events = self._client.recall(self.conversation_id)
        wanted = {event.request_id for event in events if is_wanted(event)}
        for position, event in enumerate(events):
            if isinstance(event, TurnStarted) and event.request_id in wanted:
                self._go_back(events[position:])
                return True
        return False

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
            self._go_back(events)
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
            if self._is_new(item):
                self.ahead.append(item)
                if not isinstance(item, Token):
                    self._events.append(item)
                return item

    def _is_new(self, item: Event | Token) -> bool:
        return isinstance(item, Token) or not item.seq or item.seq > self._stored_through

    def _go_back(self, events: list[Event]) -> None:
        self.ahead, self._events = deque(events), events
        self._stored_through = self.seq or 0
