"""Hands a client's events and tokens to whoever is watching their conversation."""

import asyncio
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aiokafka.errors import KafkaError
from pydantic import BaseModel, ValidationError

from turnwire.client.resting import REST_AFTER_RECORDS, Rests
from turnwire.runtime.kafka import KafkaRecord, Reader, header
from turnwire_schemas.base import explain
from turnwire_schemas.events import EVENT_TYPES, Event, Token

log = logging.getLogger(__name__)

ITEM_TYPES: dict[str, type[Event | Token]] = {**EVENT_TYPES, "token": Token}
_RETRY_S = 0.5


@dataclass(frozen=True, slots=True)
class Gap:
    """Stands in for events that could not be read."""

    cause: str
    request_ids: Collection[str | None] | None = None
    """The requests that they were about. None if it could be any."""

    def concerns(self, request_id: str | None) -> bool:
        return self.request_ids is None or request_id is None or request_id in self.request_ids


Delivery = Event | Token | Gap | Exception
Watch = asyncio.Queue[Delivery]
"""The items of one conversation, from the moment that the watch began."""


class Feed:
    """A record is decoded only if a watch wants it, going by its key and its `ce_type` header."""

    def __init__(self) -> None:
        self._watches: dict[bytes, dict[Watch, Collection[str]]] = {}
        self.failure: Exception | None = None

    @contextmanager
    def watch(
        self, conversation_id: str, types: Collection[str], into: Watch | None = None
    ) -> Iterator[Watch]:
        if self.failure:
            raise self.failure
        key, watch = conversation_id.encode(), into or Watch()
        watches = self._watches.setdefault(key, {})
        watches[watch] = types
        try:
            yield watch
        finally:
            del watches[watch]
            if not watches:
                del self._watches[key]

    def is_watched(self, conversation_id: str) -> bool:
        return conversation_id.encode() in self._watches

    async def run(self, reader: Reader, rests: Rests | None, *, is_essential: bool) -> None:
        """Outlast Kafka's refusals. If the topic `is_essential`, those who wait are told."""
        try:
            while True:
                try:
                    await self._follow(reader, rests)
                except KafkaError as error:
                    log.warning("Cannot read from Kafka: %s", error)
                    if is_essential:
                        self._tell_all(Gap(f"Kafka refused to hand over events: {error}."))
                await asyncio.sleep(_RETRY_S)
                await reader.refetch()
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.failure = error
        self._tell_all(error)

    async def _follow(self, reader: Reader, rests: Rests | None) -> None:
        unwatched = 0
        while True:
            for records in await reader.next_batches():
                for record in records:
                    if watches := self._watches.get(record.key):
                        self._deliver(record, watches)
                unwatched = 0 if self._watches else unwatched + len(records)
            if rests and unwatched >= REST_AFTER_RECORDS and not self._watches:
                unwatched = 0
                await rests.take(reader)

    def _deliver(self, record: KafkaRecord, watches: dict[Watch, Collection[str]]) -> None:
        kind, item = header(record, "ce_type"), None
        for watch, types in watches.items():
            if kind in types:
                item = item or _decode(record, kind)
                if kind != "token" or not isinstance(item, Gap):  # Tokens may be lost.
                    watch.put_nowait(item)

    def _tell_all(self, item: Gap | Exception) -> None:
        for watches in self._watches.values():
            for watch in watches:
                watch.put_nowait(item)


def read_event(record: KafkaRecord) -> Event | None:
    """Decode a record of the events topic, unless it is unreadable or of a later release's type."""
    kind = header(record, "ce_type")
    item = _decode(record, kind) if kind in EVENT_TYPES else None
    return None if isinstance(item, Gap | Token) else item


def read_token(record: KafkaRecord) -> Token | None:
    item = _decode(record, "token")
    return item if isinstance(item, Token) else None


class _Ids(BaseModel, defer_build=True):
    request_id: str | None = None
    decision_id: str | None = None


def _decode(record: KafkaRecord, kind: str) -> Event | Token | Gap:
    try:
        return ITEM_TYPES[kind].model_validate_json(record.value or b"")
    except ValidationError as error:
        place = f"{record.topic}[{record.partition}]@{record.offset}"
        cause = f"The {kind} at {place} cannot be read by this release: {explain(error)}."
    log.warning(cause)
    try:
        ids = _Ids.model_validate_json(record.value or b"")
    except ValidationError:
        ids = _Ids()
    return Gap(cause, (ids.request_id, ids.decision_id))
