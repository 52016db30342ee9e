"""Publishes streamed text. Tokens are a courtesy: they are dropped rather than waited for.

No text waits for more, but what a model writes before the last is sent goes out as one token.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from msgspec import Struct

from turnwire.runtime.traceparent import kafka_headers
from turnwire_generator.conversation import Address
from turnwire_generator.conversation.state import Turn
from turnwire_schemas.events import Token
from turnwire_schemas.names import Names

log = structlog.get_logger()

_MAX_WAITING_STREAMS = 10_000


class _Stream(Struct):
    """The text of one attempt."""

    address: Address
    partition: int
    turn: Turn
    attempt: str
    unsent: list[str]
    index: int = 0

    def take_token(self) -> Token:
        token = Token(
            conversation_id=self.address.conversation_id,
            request_id=self.turn.ticket.request_id,
            step=self.turn.step,
            attempt=self.attempt,
            index=self.index,
            text="".join(self.unsent),
            parent_call_id=self.turn.ticket.parent_call_id or None,
            agent=self.turn.ticket.agent if self.turn.depth else None,
        )
        self.unsent, self.index = [], self.index + 1
        return token


class TokenPublisher:
    def __init__(self, producer: AIOKafkaProducer, names: Names) -> None:
        self.producer = producer
        self._names = names
        self._waiting: asyncio.Queue[_Stream] = asyncio.Queue(_MAX_WAITING_STREAMS)

    def open(
        self, address: Address, partition: int, turn: Turn, attempt: str
    ) -> Callable[[str], None]:
        """Return what takes the attempt's text."""
        return partial(self._add, _Stream(address, partition, turn, attempt, []))

    async def run(self) -> None:
        while True:
            stream = await self._waiting.get()
            token, traceparent = stream.take_token(), stream.turn.ticket.traceparent
            topic, key = self._names.tokens(stream.address.client), token.conversation_id.encode()
            headers = [
                ("ce_type", b"token"),
                *kafka_headers(traceparent, stream.turn.ticket.tracestate),
            ]
            try:
                await self.producer.send(
                    topic, token.encode(), key, stream.partition, headers=headers
                )
            except KafkaError as error:
                log.warning("A token was dropped", cause=str(error), traceparent=traceparent)

    def _add(self, stream: _Stream, text: str) -> None:
        if not stream.unsent:
            with suppress(asyncio.QueueFull):
                self._waiting.put_nowait(stream)
        stream.unsent.append(text)
