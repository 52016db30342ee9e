"""Publishes streamed text. Tokens are a courtesy: they are dropped rather than waited for.

Text that follows a pause goes out at once. After each send the publisher lingers, because a request
costs far more than a record: what any model writes meanwhile shares the next one.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import msgspec
import structlog
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from turnwire.runtime.batches import Content, Target, in_batches
from turnwire.runtime.traceparent import kafka_headers
from turnwire_generator.conversation import Address
from turnwire_generator.conversation.state import Turn
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import Token
from turnwire_schemas.names import Names

log = structlog.get_logger()

_LINGER_S = 0.008
_MAX_WAITING_STREAMS = 10_000


class _Stream(msgspec.Struct):
    """The text of one attempt."""

    target: Target
    key: bytes
    headers: list[tuple[str, bytes]]
    token: JsonObject
    """The fields of the last one."""
    unsent: list[str]

    def take_record(self) -> Content:
        self.token["index"] += 1
        self.token["text"], self.unsent = "".join(self.unsent), []
        return self.key, msgspec.json.encode(self.token), self.headers


class TokenPublisher:
    def __init__(self, producer: AIOKafkaProducer, names: Names) -> None:
        self.producer = producer
        self._names = names
        self._waiting: list[_Stream] = []
        self._sending: set[Target] = set()
        self._has_text = asyncio.Event()

    def open(
        self, address: Address, partition: int, turn: Turn, attempt: str
    ) -> Callable[[str], None]:
        """Return what takes the attempt's text."""
        ticket = turn.ticket
        before_first = Token(
            conversation_id=address.conversation_id,
            request_id=ticket.request_id,
            step=turn.step,
            attempt=attempt,
            index=-1,
            text="",
            parent_call_id=ticket.parent_call_id or None,
            agent=ticket.agent if turn.depth else None,
        )
        stream = _Stream(
            (self._names.tokens(address.client), partition),
            address.conversation_id.encode(),
            [("ce_type", b"token"), *kafka_headers(ticket.traceparent, ticket.tracestate)],
            before_first.model_dump(),
            [],
        )
        return partial(self._add, stream)

    async def run(self) -> None:
        while True:
            await self._has_text.wait()
            streams, self._waiting, records = self._waiting, [], defaultdict(list)
            for stream in streams:
                if stream.target in self._sending:  # A broker that is down holds up no other.
                    self._waiting.append(stream)
                else:
                    records[stream.target].append(stream.take_record())
            if not self._waiting:
                self._has_text.clear()
            for target, contents in records.items():
                await self._send(target, contents)
            await asyncio.sleep(_LINGER_S)

    async def _send(self, target: Target, records: list[Content]) -> None:
        topic, partition = target
        try:
            for batch in in_batches(records, self.producer.create_batch):
                sent = await self.producer.send_batch(batch, topic, partition=partition)
                self._sending.add(target)
                sent.add_done_callback(partial(self._on_sent, target))
        except KafkaError as error:
            _log_loss(target, error)

    def _on_sent(self, target: Target, sent: asyncio.Future[object]) -> None:
        self._sending.discard(target)
        if not sent.cancelled() and (error := sent.exception()):
            _log_loss(target, error)

    def _add(self, stream: _Stream, text: str) -> None:
        if not stream.unsent and len(self._waiting) < _MAX_WAITING_STREAMS:
            self._waiting.append(stream)
            self._has_text.set()
        stream.unsent.append(text)


def _log_loss(target: Target, cause: BaseException) -> None:
    log.warning("Tokens were dropped", cause=str(cause), topic=target[0])
