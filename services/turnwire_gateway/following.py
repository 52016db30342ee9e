"""Follows one conversation for a reader of any speed.

Events come live while the reader keeps up, and from the index whenever it has fallen behind, so
it misses none and holds a bounded amount of memory. Tokens that it is too slow for are dropped,
and made up for in one piece when their step ends. Those written before it came are read back.

An id whose history and events are all gone starts again from `seq` 1, and so does its reader.
"""

import json
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import ValidationError

from turnwire.client.feed import Gap
from turnwire.client.streaming import TokenOrder, TokensDiscarded
from turnwire_gateway import sse
from turnwire_gateway.clients import GatewayClient
from turnwire_gateway.index import Index, queries
from turnwire_gateway.index.views import Conversation
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import (
    EVENT_TYPES,
    ConversationEvent,
    Event,
    StepEvent,
    Terminal,
    Token,
)

_PAGE_EVENTS = 200
_PAGE_BYTES = 64 * 1024
_REMEMBERED_TURNS = 16
_RECALLED_EVENTS = 200
"""How far before a resumed stream's start it is worked out which step is being written."""


async def follow(
    client: GatewayClient, index: Index, conversation_id: str, *, after: int, tokens: bool
) -> AsyncGenerator[bytes, None]:
    """Yield the frames of the events after `seq` number `after`, without end."""
    owner, position = client.settings.client, _Position(after, tokens=tokens)
    async with client.backlog(conversation_id, tokens=tokens) as backlog:
        opened_at, read_back = datetime.now(UTC), ""
        yield sse.OPENED
        is_behind, is_new = True, True
        while True:
            # Tokens wait for no commit, so the event that they follow can come long after them.
            writing = position.writing
            if writing and writing.time <= opened_at and writing.request_id != read_back:
                read_back = writing.request_id
                earlier = await client.earlier_tokens.read(conversation_id, read_back, writing.time)
                yield position.catch_up(earlier)
            if is_behind or (backlog.has_dropped and backlog.empty()):
                is_behind = backlog.has_dropped = False
                await index.catch_up([owner])
                if latest := await index.database.run(queries.conversation, owner, conversation_id):
                    position.compare_with(latest)
                    if is_new and tokens and latest.state in ("running", "waiting"):
                        position.recall()
                while page := await index.database.run(
                    queries.events,
                    owner,
                    conversation_id,
                    after=position.seq,
                    limit=_PAGE_EVENTS,
                    max_bytes=_PAGE_BYTES,
                ):
                    yield b"".join(position.on_stored(stored.json) for stored in page)
                if is_new and position.writing:  # Whatever its generator's clock says.
                    opened_at = max(opened_at, position.writing.time)
                is_new, position.known_seq = False, 0
                continue
            item = await backlog.get()
            if isinstance(item, Exception):
                raise item
            if isinstance(item, Gap):
                is_behind = True
            elif isinstance(item, Token):
                yield position.on_token(item)
            elif position.is_next(item):
                yield position.on_event(item)
            else:
                is_behind = (item.seq or 0) > position.seq


class _Position:
    """What a reader has been given so far."""

    def __init__(self, seq: int, *, tokens: bool) -> None:
        self.seq = seq
        self.writing: ConversationEvent | None = None
        """The event after which the open turn's unfinished text began, if tokens are wanted."""
        self.known_seq = 0
        """The reader has had the events up to this one, though they are read again."""
        self._time = 0.0
        """Of the latest event that is known to exist. It tells a new `seq` 1 from the old one."""
        self._wants_tokens = tokens
        self._orders: dict[str, TokenOrder] = {}
        self._ended: deque[str] = deque(maxlen=_REMEMBERED_TURNS)

    def compare_with(self, latest: Conversation) -> None:
        self._time = max(self._time, latest.updated_at.timestamp())
        if latest.seq < self.seq:
            self.seq = 0

    def recall(self) -> None:
        self.known_seq, self.seq = self.seq, max(0, self.seq - _RECALLED_EVENTS)

    def catch_up(self, tokens: list[Token]) -> bytes:
        items = self._order(tokens[0].request_id).catch_up(tokens) if tokens else []
        return b"".join(map(sse.frame_of, items))

    def is_next(self, event: Event) -> bool:
        starts_again = event.seq == 1 and event.time.timestamp() > self._time
        return event.seq == self.seq + 1 or starts_again

    def on_stored(self, body: bytes) -> bytes:
        """An event that this release cannot decode is passed on for the reader to try."""
        fields = json.loads(body)
        frames = self._frames_of(fields)
        return frames if self.seq > self.known_seq else b""

    def _frames_of(self, fields: JsonObject) -> bytes:
        if kind := EVENT_TYPES.get(fields["type"]):
            with suppress(ValidationError):
                return self.on_event(kind.model_validate(fields))
        self.seq = fields["seq"]
        return sse.frame(json.dumps(fields).encode(), name=fields["type"], seq=self.seq)

    def on_event(self, event: Event) -> bytes:
        self.seq, self._time = event.seq or self.seq, max(self._time, event.time.timestamp())
        return b"".join(map(sse.frame_of, self._with_tokens(event)))

    def on_token(self, token: Token) -> bytes:
        if token.request_id in self._ended:
            return b""
        return b"".join(map(sse.frame_of, self._order(token.request_id).on_token(token)))

    def _with_tokens(self, event: Event) -> Iterator[Event | Token | TokensDiscarded]:
        if self._wants_tokens and (
            event.type == "turn.started"
            or (event.type == "step.finished" and not event.parent_call_id)
        ):
            self.writing = event
        # A background call's events come after the end of its turn.
        is_in_a_turn = event.type == "step.finished" or event.request_id not in self._ended
        if self._wants_tokens and is_in_a_turn and isinstance(event, StepEvent):
            yield from self._order(event.request_id).around(event)
            return
        if isinstance(event, Terminal):
            if self.writing and self.writing.request_id == event.request_id:
                self.writing = None
            self._orders.pop(event.request_id, None)
            self._ended.append(event.request_id)
        yield event

    def _order(self, request_id: str) -> TokenOrder:
        if request_id not in self._orders and len(self._orders) == _REMEMBERED_TURNS:
            del self._orders[next(iter(self._orders))]
        return self._orders.setdefault(request_id, TokenOrder())
