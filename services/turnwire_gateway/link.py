"""The gateway's `Client`s, which never wait without a limit and never buffer without one."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Self

import structlog
from aiokafka.errors import KafkaError

from turnwire.client import Client, Items
from turnwire.errors import SetupError
from turnwire.feed import Feed
from turnwire.settings import KafkaSettings
from turnwire_gateway.errors import RefusalError, unavailable
from turnwire_schemas.events import EVENT_TYPES, Event, Token
from turnwire_schemas.requests import Cancel, Message, Request

log = structlog.get_logger()

_KAFKA_TIMEOUT_S = 10
_MAX_BACKLOG_BYTES = 256 * 1024
_STOPPING = "This gateway is stopping."

_patience: ContextVar[tuple[asyncio.Timeout, float]] = ContextVar("patience")


@asynccontextmanager
async def answer_within(wait_s: float) -> AsyncIterator[None]:
    """Leave the block once `wait_s` have passed since Kafka accepted the request sent in it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            outer = _patience.set((timeout, wait_s))
            try:
                yield
            finally:
                _patience.reset(outer)


class Backlog(asyncio.Queue[Event | Token | Exception]):
    """What a reader has yet to take. When it holds too much, it drops what comes and says so."""

    has_dropped = False
    _bytes = 0

    def put_nowait(self, item: Event | Token | Exception) -> None:
        if self.empty():
            self._bytes = 0
        if not isinstance(item, Exception):
            if self._bytes > _MAX_BACKLOG_BYTES:
                self.has_dropped = True
                return
            self._bytes += len(item.encode())
        super().put_nowait(item)


class _Feed(Feed):
    has_failed = False

    def fail(self, error: Exception) -> None:
        self.has_failed = True
        super().fail(unavailable(f"The gateway stopped reading events: {error}"))


class Link(Client):
    _feed: _Feed

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self._feed = _Feed()
        self._backlogs: set[Backlog] = set()
        self._is_stopping = False
        self._cancels: set[asyncio.Task[None]] = set()

    @property
    def is_broken(self) -> bool:
        return self._feed.has_failed

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*self._cancels)
        await super().__aexit__()

    async def send(self, request: Request) -> None:
        async with _reaching_kafka("Kafka did not confirm the request. It may still arrive."):
            await super().send(request)
        if patience := _patience.get(None):
            timeout, wait_s = patience
            timeout.reschedule(asyncio.get_running_loop().time() + wait_s)

    def turn(self, message: Message, *, tokens: bool) -> Items:
        """Like `stream`, for a message that is already made and has its `request_id`."""
        return self._stream(message.model_copy(update={"stream": tokens}))

    def abandon(self, conversation_id: str) -> None:
        """Cancel the running turn, for a caller that is gone and so can await nothing."""

        async def cancel() -> None:
            with suppress(RefusalError):
                await self.send(Cancel(conversation_id=conversation_id))

        task = asyncio.create_task(cancel())
        self._cancels.add(task)
        task.add_done_callback(self._cancels.remove)

    @asynccontextmanager
    async def backlog(self, conversation_id: str, *, tokens: bool) -> AsyncIterator[Backlog]:
        """Collect a conversation's events, and perhaps its tokens, from now on."""
        if tokens:
            await self._follow_tokens()
        if self._is_stopping:
            raise unavailable(_STOPPING)
        types = {*EVENT_TYPES, "token"} if tokens else EVENT_TYPES
        with self._feed.watch(conversation_id, types) as watch:
            watch.queue = backlog = Backlog()
            self._backlogs.add(backlog)
            try:
                yield backlog
            finally:
                self._backlogs.remove(backlog)

    def end_backlogs(self) -> None:
        self._is_stopping = True
        for backlog in self._backlogs:
            backlog.put_nowait(unavailable(_STOPPING))

    async def _follow_tokens(self) -> None:
        async with _reaching_kafka("The gateway cannot read tokens from Kafka."):
            await super()._follow_tokens()


class Links:
    """Connects each client on first use, so one that only uses Kafka costs no fetch per event."""

    def __init__(self, clients: Mapping[str, KafkaSettings]) -> None:
        self._clients = clients
        self._locks = {client: asyncio.Lock() for client in clients}
        self._links: dict[str, Link] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(link.__aexit__() for link in self._links.values()))

    async def get(self, client: str) -> Link:
        if (link := self._links.get(client)) and not link.is_broken:
            return link
        async with _reaching_kafka("The gateway cannot connect to Kafka."), self._locks[client]:
            if (link := self._links.get(client)) and link.is_broken:
                await self._links.pop(client).__aexit__()
            if client not in self._links:
                self._links[client] = await Link(self._clients[client]).__aenter__()
            return self._links[client]

    def end_backlogs(self) -> None:
        for link in self._links.values():
            link.end_backlogs()


@asynccontextmanager
async def _reaching_kafka(failure: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_KAFKA_TIMEOUT_S):
            yield
    except (KafkaError, SetupError, TimeoutError) as error:
        log.warning(failure, cause=repr(error))
        raise unavailable(failure) from None
