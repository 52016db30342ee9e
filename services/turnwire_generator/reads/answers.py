"""Publishes answers, outside any transaction. A client asks again for one that is lost."""

import asyncio
import os
from collections import deque

import structlog
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from turnwire_generator.commit.outbox import RecordLimit
from turnwire_schemas.limits import MIB
from turnwire_schemas.names import Names
from turnwire_schemas.queries import PIECE_HEADER

log = structlog.get_logger()

_MAX_UNSENT_BYTES = 32 * MIB
"""For each client."""


class AnswerPublisher:
    """Each client's go out on their own, as its topic may be missing."""

    def __init__(self, producer: AIOKafkaProducer, names: Names, limit: RecordLimit) -> None:
        self._producer = producer
        self._names = names
        self._limit = limit
        self._unsent: dict[str, deque[tuple[str, bytes]]] = {}
        self._sending: dict[str, asyncio.Task[None]] = {}

    def publish(self, client: str, query_id: str, answer: bytes) -> None:
        unsent = self._unsent.setdefault(client, deque())
        if sum([len(value) for _, value in unsent]) < _MAX_UNSENT_BYTES:
            unsent.append((query_id, answer))
        if client not in self._sending or self._sending[client].done():
            sending = self._drain(self._names.answers(client), unsent)
            self._sending[client] = asyncio.create_task(sending)

    async def _drain(self, topic: str, unsent: deque[tuple[str, bytes]]) -> None:
        try:
            while unsent:
                await self._send(topic, *unsent.popleft())
        except KafkaError as error:
            unsent.clear()
            log.warning(
                "Answers were dropped. If their topic is missing, run `turnwire provision`",
                topic=topic,
                cause=str(error),
            )

    async def _send(self, topic: str, query_id: str, answer: bytes) -> None:
        size, attempt = self._limit.batch_bytes, os.urandom(4).hex()
        starts = range(0, len(answer), size)
        for index, start in enumerate(starts):
            place = f"{attempt} {index} {len(starts)}".encode()
            headers = [(PIECE_HEADER, place)] if len(starts) > 1 else []
            piece = answer[start : start + size]
            await self._producer.send(topic, piece, query_id.encode(), 0, headers=headers)
