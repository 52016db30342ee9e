"""Sends queries, and finds their answers among those of the client's other backends."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Iterable
from contextlib import AsyncExitStack, suppress
from typing import Any, NoReturn, TypeVar, cast

from aiokafka.errors import KafkaError

from turnwire.client.sender import Sender
from turnwire.client.sessions import Opening
from turnwire.errors import SetupError, TurnError
from turnwire.runtime import kafka
from turnwire_schemas.events import Error
from turnwire_schemas.queries import PIECE_HEADER, PageT, Query, QueryAnswer, QueryRecord

log = logging.getLogger(__name__)

T = TypeVar("T")

_FIRST_REPEAT_S = 2
_RETRY_S = 0.5


class _Awaited:
    def __init__(self) -> None:
        self.answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._pieces: dict[str, dict[int, bytes]] = {}

    def add(self, record: kafka.KafkaRecord) -> None:
        attempt, index, count = (kafka.header(record, PIECE_HEADER) or "whole 0 1").split()
        pieces = self._pieces.setdefault(attempt, {})
        pieces[int(index)] = record.value
        if len(pieces) == int(count) and not self.answer.done():
            self.answer.set_result(b"".join([pieces[each] for each in sorted(pieces)]))


class Queries:
    """It reads the answers topic from the first query on, so other backends never fetch it."""

    def __init__(self, cluster: kafka.Cluster, sender: Sender) -> None:
        self._cluster = cluster
        self._sender = sender
        self._topic = cluster.settings.names.answers(cluster.settings.client)
        self._awaited: dict[bytes, _Awaited] = {}
        self._stack = AsyncExitStack()
        self._opening = Opening(self._open)
        self._is_closed = False

    async def close(self) -> None:
        self._is_closed = True
        for awaited in self._awaited.values():
            if not awaited.answer.done():
                awaited.answer.set_exception(RuntimeError("The client is closed."))
        await self._opening.cancel()
        await self._stack.aclose()

    async def ask(self, query: Query[PageT], partition: int | None, timeout_s: float) -> PageT:
        if self._is_closed:
            raise RuntimeError("The client is closed.")
        if partition is None:
            partition = kafka.partition_of(vars(query)["conversation_id"], self._sender.partitions)
        fields = query.model_dump(mode="json", exclude_none=True)
        record = QueryRecord(id=os.urandom(12).hex(), timeout_s=timeout_s, query=fields)
        try:
            async with asyncio.timeout(timeout_s):
                await self._opening.wait()
                value = await self._exchange(record, partition)
        except TimeoutError:
            cause = "Kafka or the generator is down or behind"
            raise _unavailable(f"No answer came in {timeout_s:g} s: {cause}.") from None
        except KafkaError as error:
            raise _unavailable(f"Cannot ask for a read: {error}") from error
        kind: Any = QueryAnswer
        answer = kind[query.page].model_validate_json(value)
        if answer.error:
            raise TurnError(answer.error)
        return cast(PageT, answer.page)

    async def _exchange(self, record: QueryRecord, partition: int) -> bytes:
        """An answer is lost if its generator stops, so the query is repeated now and then."""
        awaited = self._awaited[record.id.encode()] = _Awaited()
        patience_s = _FIRST_REPEAT_S
        try:
            while not awaited.answer.done():
                await self._sender.send(record.id, record.encode(), [], partition)
                with suppress(TimeoutError):
                    async with asyncio.timeout(patience_s):
                        await asyncio.shield(awaited.answer)
                patience_s *= 2
            return awaited.answer.result()
        finally:
            del self._awaited[record.id.encode()]

    async def _open(self) -> None:
        try:
            partitions = await self._cluster.partitions(self._topic)
        except SetupError:
            raise SetupError(
                f"Reads need the topic {self._topic}, which is missing or not open to this user. "
                "Run `turnwire provision`."
            ) from None
        opening = kafka.Reader.open(self._cluster.settings, partitions, from_end=True)
        reader = await self._stack.enter_async_context(opening)
        self._stack.callback(asyncio.create_task(self._follow(reader)).cancel)

    async def _follow(self, reader: kafka.Reader) -> NoReturn:
        while True:
            try:
                async for records in reader.follow():
                    for record in records:
                        if awaited := self._awaited.get(record.key):
                            awaited.add(record)
            except KafkaError as error:
                log.warning("Cannot read from Kafka: %s", error)
            await asyncio.sleep(_RETRY_S)


async def together(reads: Iterable[Awaitable[T]]) -> list[T]:
    """The first error is raised as it is, and cancels the rest."""
    tasks = [*map(asyncio.ensure_future, reads)]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _unavailable(message: str) -> TurnError:
    return TurnError(Error(code="unavailable", message=message, retryable=True))
