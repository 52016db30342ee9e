"""Publishes streamed text. Tokens are a courtesy: they are dropped rather than waited for."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import count

import structlog
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from turnwire_generator.conversation import Address
from turnwire_generator.conversation.state import Turn
from turnwire_schemas.events import Token
from turnwire_schemas.names import Names

log = structlog.get_logger()


class TokenPublisher:
    def __init__(self, producer: AIOKafkaProducer, names: Names) -> None:
        self._producer = producer
        self._names = names
        self._queue: asyncio.Queue[tuple[str, int, str, Token]] = asyncio.Queue(maxsize=20_000)

    def writer(
        self, address: Address, partition: int, turn: Turn, attempt: str
    ) -> Callable[[str], None]:
        topic, indexes = self._names.tokens(address.client), count()

        def write(text: str) -> None:
            token = Token(
                conversation_id=address.conversation_id,
                request_id=turn.ticket.request_id,
                step=turn.step,
                attempt=attempt,
                index=next(indexes),
                text=text,
            )
            with suppress(asyncio.QueueFull):
                self._queue.put_nowait((topic, partition, turn.ticket.traceparent, token))

        return write

    async def run(self) -> None:
        while True:
            topic, partition, traceparent, token = await self._queue.get()
            headers = [("ce_type", b"token"), ("traceparent", traceparent.encode())]
            key = token.conversation_id.encode()
            try:
                await self._producer.send(topic, token.encode(), key, partition, headers=headers)
            except KafkaError as error:
                log.warning("A token was dropped", cause=str(error), traceparent=traceparent)
