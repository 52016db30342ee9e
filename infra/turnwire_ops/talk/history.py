"""Reads the events that Kafka still has of one conversation."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import datetime

from aiokafka import TopicPartition

from turnwire.client.feed import read_event
from turnwire.runtime import kafka
from turnwire.runtime.settings import KafkaSettings
from turnwire.runtime.traceparent import trace_id_of
from turnwire_ops.records import partitions_of
from turnwire_schemas.events import Event

_BEFORE_MS, _AFTER_MS = 1000, 3000
"""How far an event's record can be from its time. One that no one waits for is held a while."""


async def history(
    settings: KafkaSettings, conversation_id: str
) -> AsyncIterator[tuple[Event, str]]:
    """Yield each event with the id of its trace."""
    async with _reading(settings, conversation_id) as (reader, _):
        async for records in reader.catch_up():
            for found in _own(records, conversation_id):
                yield found


async def events_at(
    settings: KafkaSettings, conversation_id: str, times: list[datetime]
) -> AsyncIterator[tuple[Event, str]]:
    """Like `history`, but only around these times, so it reads a few seconds of the topic."""
    times_ms = [int(time.timestamp() * 1000) for time in times]
    async with _reading(settings, conversation_id) as (reader, home):
        for time_ms in times_ms:
            start = (await reader.consumer.offsets_for_times({home: time_ms - _BEFORE_MS}))[home]
            reader.consumer.seek(home, start.offset if start else reader.ends[home])
            async for records in reader.catch_up():
                for found in _own(records, conversation_id):
                    yield found
                if records[-1].timestamp > time_ms + _AFTER_MS:
                    break


@asynccontextmanager
async def _reading(
    settings: KafkaSettings, conversation_id: str
) -> AsyncIterator[tuple[kafka.Reader, TopicPartition]]:
    partitions = await partitions_of(settings, settings.names.events(settings.client))
    home = partitions[kafka.partition_of(_key(conversation_id).decode(), len(partitions))]
    async with kafka.Reader.open(settings, [home]) as reader:
        yield reader, home


def _own(records: list[kafka.KafkaRecord], conversation_id: str) -> Iterator[tuple[Event, str]]:
    key = _key(conversation_id)
    for record in records:
        if record.key == key and (event := read_event(record)):
            yield event, trace_id_of(kafka.header(record, "traceparent"))


def _key(conversation_id: str) -> bytes:
    return conversation_id.encode(errors="replace")
