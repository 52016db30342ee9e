"""The records that leave a partition: where each goes, and with what key and headers."""

import zlib
from datetime import UTC, datetime
from functools import cache

from turnwire.runtime.kafka import partition_of
from turnwire.runtime.traceparent import kafka_headers, span_id_of
from turnwire_generator.conversation import Address
from turnwire_generator.conversation.commands import Dispatch, Publish
from turnwire_generator.conversation.inputs import RequestArrived
from turnwire_generator.state import formats
from turnwire_generator.values import Value
from turnwire_schemas.config import Config
from turnwire_schemas.dead_letters import DeadLetter, Origin
from turnwire_schemas.events import Error, ErrorCode, RequestRepeated, TurnFailed
from turnwire_schemas.limits import MAX_RECORD_BYTES, Limits
from turnwire_schemas.names import Names


class RecordLimit:
    """The largest value to send. It drops if a topic turns out to accept less than it should."""

    def __init__(self, max_record_bytes: int = MAX_RECORD_BYTES) -> None:
        self._limits = Limits(max_record_bytes)
        self.bytes = self._limits.value

    @property
    def batch_bytes(self) -> int:
        return min(self.bytes, self._limits.batch)

    def problem(self, size: int) -> str:
        limit = f"kafka.max_record_bytes ({self._limits.record})"
        if self.bytes < self._limits.value:
            limit = "a topic's max.message.bytes"
        return f"It needs a record of {size} bytes, and {self.bytes} fit within {limit}."


class Outgoing(Value, frozen=True):
    topic: str
    partition: int
    key: bytes | None
    value: bytes
    headers: list[tuple[str, bytes]]


class Outbox:
    def __init__(self, config: Config, partition: int, limit: RecordLimit) -> None:
        self.limit = limit
        self._config = config
        self._names = config.names
        self._partition = partition
        self._events = cache(self._describe_events)

    def _describe_events(self, client: str) -> tuple[str, list[tuple[str, bytes]]]:
        topic = self._names.events(client)
        content_type = ("content-type", b"application/json")
        return topic, [("ce_source", topic.encode()), ("ce_specversion", b"1.0"), content_type]

    def event(self, client: str, publish: Publish) -> Outgoing:
        event, traceparent = publish.event, publish.ticket.traceparent
        topic, constant_headers = self._events(client)
        headers = [
            ("ce_type", event.type.encode()),
            *kafka_headers(traceparent, publish.ticket.tracestate),
            ("ce_id", f"{span_id_of(traceparent)}-{event.seq or 0}".encode()),
            *constant_headers,
        ]
        key = None if event.conversation_id is None else event.conversation_id.encode()
        value = event.encode()
        if len(value) > self.limit.bytes and isinstance(event, RequestRepeated):
            value = _shortened(event, self.limit.problem(len(value))).encode()
        return Outgoing(topic, self._partition, key, value, headers)

    def call(self, dispatch: Dispatch) -> list[Outgoing]:
        """The partition follows from the call's id, so that a withdrawal finds its call."""
        key, executor = dispatch.record.call_id.encode(), dispatch.executor
        if executor not in self._config.executors:
            return []  # A withdrawal can outlive its executor's place in the configuration.
        partition = zlib.crc32(key) % self._config.call_partitions(executor)
        headers = kafka_headers(dispatch.ticket.traceparent, dispatch.ticket.tracestate)
        topic = self._names.calls(executor)
        return [Outgoing(topic, partition, key, dispatch.record.encode(), headers)]

    def forward(self, address: Address, arrival: RequestArrived) -> Outgoing:
        owner = partition_of(address.conversation_id, self._config.partitions)
        key, value = formats.conversation_key(address), formats.encode_arrival(address, arrival)
        return self.to_owner(owner, key, value)

    def to_owner(self, partition: int, key: bytes, value: bytes) -> Outgoing:
        return Outgoing(self._names.forwarded, partition, key, value, formats.HEADERS)


def _shortened(repeated: RequestRepeated, problem: str) -> RequestRepeated:
    """An outcome that fitted alone may not fit in its repeat, which must be answered regardless."""
    if (first := repeated.outcome) is None:
        return repeated
    message = f"The turn ended in {first.type}, which is too large to repeat. {problem}"
    outcome = TurnFailed(
        conversation_id=first.conversation_id,
        request_id=first.request_id,
        time=first.time,
        seq=first.seq,
        error=Error.of(ErrorCode.TOO_LARGE, message),
    )
    return repeated.model_copy(update={"outcome": outcome})


def dead_letter(
    names: Names,
    limit: RecordLimit,
    origin: tuple[str, int, int | None],
    key_and_value: tuple[bytes | None, bytes | None],
    cause: str,
) -> Outgoing:
    (topic, partition, offset), (key, value) = origin, key_and_value
    room = limit.bytes * 3 // 5  # Base64 makes it a third larger.
    letter = DeadLetter(
        time=datetime.now(UTC),
        cause=cause,
        origin=Origin(topic=topic, partition=partition, offset=offset),
        key=key and key[:4096],
        value=(value or b"")[:room],
        truncated=value is None or len(value) > room,
    )
    return Outgoing(names.dead_letters, 0, None, letter.encode(), [])
