"""Hands a client's events and tokens to whoever is watching their conversation."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import contextmanager

from turnwire.kafka import KafkaRecord, Reader, header
from turnwire_schemas.events import EVENT_TYPES, Event, Token

_TYPES: dict[str, type[Event | Token]] = {**EVENT_TYPES, "token": Token}


def read_event(record: KafkaRecord) -> Event | None:
    """Decode a record of the events topic, unless its type is from a later release."""
    kind = EVENT_TYPES.get(header(record, "ce_type"))
    return kind.model_validate_json(record.value) if kind else None


class Watch:
    """The items of one conversation, from the moment that the watch began."""

    def __init__(self, types: Collection[str]) -> None:
        self.types = types
        self.queue: asyncio.Queue[Event | Token | Exception] = asyncio.Queue()

    def __aiter__(self) -> AsyncIterator[Event | Token]:
        return self

    async def __anext__(self) -> Event | Token:
        item = await self.queue.get()
        if isinstance(item, Exception):
            raise item
        return item


class Feed:
    """A record is decoded only if a watch wants it, going by its key and its `ce_type` header."""

    def __init__(self) -> None:
        self._watches: dict[bytes, set[Watch]] = {}
        self._failure: Exception | None = None

    @contextmanager
    def watch(self, conversation_id: str, types: Collection[str] = _TYPES) -> Iterator[Watch]:
        if self._failure:
            raise self._failure
        key, watch = conversation_id.encode(), Watch(types)
        watches = self._watches.setdefault(key, set())
        watches.add(watch)
        try:
            yield watch
        finally:
            watches.remove(watch)
            if not watches:
                del self._watches[key]

    async def pump(self, reader: Reader) -> None:
        try:
            async for records in reader.follow():
                for record in records:
                    if watches := self._watches.get(record.key):
                        self._deliver(record, watches)
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self._failure = error
        for watches in self._watches.values():
            for watch in watches:
                watch.queue.put_nowait(error)

    def _deliver(self, record: KafkaRecord, watches: set[Watch]) -> None:
        kind, item = header(record, "ce_type"), None
        for watch in watches:
            if kind in watch.types:
                item = item or _TYPES[kind].model_validate_json(record.value)
                watch.queue.put_nowait(item)
