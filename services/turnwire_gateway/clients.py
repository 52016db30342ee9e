"""The gateway's Kafka clients, which never wait without a limit and never buffer without one."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Self

import structlog
from aiokafka.errors import KafkaError

from turnwire.client.connection import Connection
from turnwire.client.feed import ITEM_TYPES, Delivery, Feed, Gap, Watch
from turnwire.client.sender import Sender
from turnwire.errors import SetupError, TurnError
from turnwire.runtime.settings import KafkaSettings
from turnwire_gateway.errors import RefusalError, StoppingError, unavailable
from turnwire_schemas.events import EVENT_TYPES, ConversationErased, ErrorCode, Event, Token
from turnwire_schemas.requests import Cancel, Request

log = structlog.get_logger()

_KAFKA_TIMEOUT_S = 10
_PROBE_TIMEOUT_S = 2
_MAX_BACKLOG_BYTES = 256 * 1024
_KEEP_S = 5
_MOST_KEPT = 256

_patience: ContextVar[tuple[asyncio.Timeout, float]] = ContextVar("patience")


@asynccontextmanager
async def answer_within(wait_s: float) -> AsyncIterator[None]:
    """Leave the block once `wait_s` have passed since Kafka accepted the request sent in it.

    If the gateway stops after Kafka has accepted it, the wait is only cut short.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            outer = _patience.set((timeout, wait_s))
            try:
                yield
            except StoppingError:
                if timeout.when() is None:
                    raise
            finally:
                _patience.reset(outer)


class Backlog(asyncio.Queue[Delivery]):
    """What a reader has yet to take. When it holds too much, it drops what comes and says so."""

    has_dropped = False
    _bytes = 0

    def put_nowait(self, item: Delivery) -> None:
        if self.empty():
            self._bytes = 0
        if not isinstance(item, Gap | Exception):
            if self._bytes > _MAX_BACKLOG_BYTES:
                self.has_dropped = True
                return
            self._bytes += len(item.encode())
        super().put_nowait(item)


def unbroken_events(watch: Watch) -> list[Event] | None:
    """Empty a watch. None if it has missed an event, or its conversation was erased."""
    events = list[Event]()
    while not watch.empty():
        item = watch.get_nowait()
        if isinstance(item, Gap | Exception | ConversationErased):
            return None
        if not isinstance(item, Token):
            events.append(item)
    return events


class _Feed(Feed):
    def fail(self, error: Exception) -> None:
        if not isinstance(error, StoppingError):
            error = unavailable(f"The gateway stopped reading events: {error}")
        super().fail(error)


class GatewayClient(Connection):
    def __init__(self, settings: KafkaSettings, on_send_failure: Callable[[], None]) -> None:
        super().__init__(settings, _Feed())
        self._on_send_failure = on_send_failure
        self._backlogs: set[Backlog] = set()
        self._is_stopping = False
        self._cancels: set[asyncio.Task[None]] = set()
        self._kept: dict[str, tuple[Backlog, ExitStack]] = {}

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*self._cancels)
        await super().__aexit__()

    async def send(self, request: Request) -> None:
        unconfirmed = "Kafka did not confirm the request. It may still arrive."
        if request.request_id:
            unconfirmed += f" Repeat it with request_id={request.request_id!r} to find out."
        try:
            async with _reaching_kafka(unconfirmed):
                await super().send(request)
        except TurnError as failure:
            if failure.error.code != ErrorCode.TOO_LARGE:
                self._on_send_failure()
            raise
        if patience := _patience.get(None):
            timeout, wait_s = patience
            timeout.reschedule(asyncio.get_running_loop().time() + wait_s)

    def abandon(self, conversation_id: str) -> None:
        """Cancel the running turn, for a caller that is gone and so can await nothing."""

        async def cancel() -> None:
            with suppress(TurnError):
                await self.send(Cancel(conversation_id=conversation_id))

        task = asyncio.create_task(cancel())
        self._cancels.add(task)
        task.add_done_callback(self._cancels.remove)

    @asynccontextmanager
    async def backlog(self, conversation_id: str, *, tokens: bool) -> AsyncIterator[Backlog]:
        """Collect a conversation's events, and perhaps its tokens, from now on."""
        if tokens:
            await self.follow_tokens()
        if self._is_stopping:
            raise StoppingError()
        backlog = Backlog()
        with self.feed.watch(conversation_id, ITEM_TYPES if tokens else EVENT_TYPES, backlog):
            self._backlogs.add(backlog)
            try:
                yield backlog
            finally:
                self._backlogs.remove(backlog)

    def keep(self, conversation_id: str, events: Iterable[Event]) -> None:
        """Hold these and the events that follow for a moment, as the index gets them later."""
        self.recall(conversation_id)
        if self.feed.failure:
            return
        if len(self._kept) >= _MOST_KEPT:
            self._kept.pop(next(iter(self._kept)))[1].close()
        backlog, stack = self._kept[conversation_id] = Backlog(), ExitStack()
        for event in events:
            backlog.put_nowait(event)
        stack.enter_context(self.feed.watch(conversation_id, EVENT_TYPES, backlog))
        expiry = asyncio.get_running_loop().call_later(_KEEP_S, self.recall, conversation_id)
        stack.callback(expiry.cancel)

    def recall(self, conversation_id: str) -> list[Event]:
        """Take what was kept, if it is whole. The feed may not have the very latest events yet."""
        if conversation_id not in self._kept:
            return []
        backlog, stack = self._kept.pop(conversation_id)
        stack.close()
        events = None if backlog.has_dropped else unbroken_events(backlog)
        return events or []

    def end_backlogs(self) -> None:
        self._is_stopping = True
        for backlog in self._backlogs:
            backlog.put_nowait(StoppingError())

    async def follow_tokens(self) -> None:
        async with _reaching_kafka("The gateway cannot read tokens from Kafka."):
            await super().follow_tokens()


class GatewayClients:
    """Connects each client on first use, so one that only uses Kafka costs no fetch per event."""

    def __init__(self, clients: Mapping[str, KafkaSettings]) -> None:
        self._clients = clients
        self._locks = {client: asyncio.Lock() for client in clients}
        self._connected: dict[str, GatewayClient] = {}
        self._has_failed = False
        self.is_stopping = False
        self._has_stopped = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(each.__aexit__() for each in self._connected.values()))

    async def get(self, client: str) -> GatewayClient:
        if self._has_stopped:
            raise StoppingError
        if (connected := self._connected.get(client)) and not connected.feed.failure:
            return connected
        try:
            async with _reaching_kafka("The gateway cannot connect to Kafka."):
                return await self._connect(client)
        except RefusalError:
            self._note_failure()
            raise

    async def can_send(self) -> bool:
        """After a failure, find out without a request, since a gateway that is not ready gets none.

        One client that can send is enough. If one that lost its rights counted, every replica
        would stop serving the others.
        """
        if self._has_failed:
            probes = await asyncio.gather(*map(_may_write, self._clients.values()))
            self._has_failed = not any(probes)
        return not self._has_failed

    def end_backlogs(self) -> None:
        self.is_stopping = True
        for each in self._connected.values():
            each.end_backlogs()

    def end_waits(self) -> None:
        """Raise `StoppingError` in whatever waits for an event, and connect no more."""
        self._has_stopped = True
        for each in self._connected.values():
            each.feed.fail(StoppingError())

    async def _connect(self, client: str) -> GatewayClient:
        async with self._locks[client]:
            if (connected := self._connected.get(client)) and connected.feed.failure:
                await self._connected.pop(client).__aexit__()
            if client not in self._connected:
                made = GatewayClient(self._clients[client], self._note_failure)
                self._connected[client] = await made.__aenter__()
                if self.is_stopping:
                    made.end_backlogs()
            return self._connected[client]

    def _note_failure(self) -> None:
        self._has_failed = True


async def _may_write(settings: KafkaSettings) -> bool:
    """Kafka gives a producer id only to a user that may write, and a client has one such topic."""
    sender = Sender(settings, settings.names.requests(settings.client))
    try:
        async with asyncio.timeout(_PROBE_TIMEOUT_S), sender:
            return True
    except (KafkaError, TimeoutError):
        return False


@asynccontextmanager
async def _reaching_kafka(failure: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_KAFKA_TIMEOUT_S):
            yield
    except (KafkaError, SetupError, TimeoutError) as error:
        log.warning(failure, cause=repr(error))
        raise unavailable(failure) from None
    except TurnError as refusal:
        log.warning("Kafka refused a request", cause=refusal.error.message)
        raise
