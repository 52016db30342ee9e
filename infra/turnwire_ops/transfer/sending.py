"""Keeps many requests under way, and waits for the event that answers each."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any

from aiokafka.errors import KafkaError

from turnwire.client.connection import Connection
from turnwire.client.feed import Feed, Gap
from turnwire.client.sender import TOO_LARGE, Sender
from turnwire.errors import TurnError
from turnwire_schemas.events import Error, ErrorCode, RequestRejected

_PLACES = 500
_BYTES_A_PLACE = 16 * 1024
_PATIENCE_S = 120
_ANSWERS = ("conversation.imported", "conversation.erased", "request.repeated", "request.rejected")


class Requests:
    def __init__(self, sender: Sender, feed: Feed, tasks: asyncio.TaskGroup) -> None:
        self._sender = sender
        self._feed = feed
        self._tasks = tasks
        self._places = asyncio.Semaphore(_PLACES)

    @classmethod
    @asynccontextmanager
    async def open(cls, connection: Connection) -> AsyncIterator["Requests"]:
        """On leaving, all work has ended. The first error ends the rest, and is raised as it is."""
        settings = connection.settings
        sender = Sender(settings, settings.names.requests(settings.client))
        try:
            async with sender, asyncio.TaskGroup() as tasks:
                yield cls(sender, connection.feed, tasks)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def start(self, work: Callable[[], Coroutine[Any, Any, None]], size: int = 0) -> None:
        """Return once there is room for work that holds `size` bytes, and it has begun."""
        places = min(1 + size // _BYTES_A_PLACE, _PLACES)
        for _ in range(places):
            await self._places.acquire()
        self._tasks.create_task(self._run(work, places))

    async def ask(
        self, conversation_id: str, request_id: str, records: Iterable[bytes]
    ) -> Error | None:
        """Send the records of one request. Return why it was rejected, if it was.

        Raises:
            TurnError: It is not known what became of it.
        """
        with self._feed.watch(conversation_id, _ANSWERS) as events:
            try:
                for record in records:
                    await self._sender.send(conversation_id, record, [])
                async with asyncio.timeout(_PATIENCE_S):
                    while True:
                        event = await events.get()
                        if isinstance(event, Exception):
                            raise event
                        if isinstance(event, Gap):
                            raise _no_answer(event.cause)
                        if event.request_id == request_id:
                            return event.error if isinstance(event, RequestRejected) else None
            except TOO_LARGE:
                problem = "A record is over max.message.bytes of the requests topic."
                return Error.of(ErrorCode.TOO_LARGE, problem)
            except KafkaError as error:
                raise _no_answer(f"Kafka did not take a request: {error}.") from error
            except TimeoutError:
                raise _no_answer(f"No generator answered in {_PATIENCE_S} s.") from None

    async def _run(self, work: Callable[[], Coroutine[Any, Any, None]], places: int) -> None:
        await work()
        for _ in range(places):
            self._places.release()


def _no_answer(cause: str) -> TurnError:
    message = f"{cause} Run the command again to finish."
    return TurnError(Error(code="no_answer", message=message, retryable=True))
