"""`SyncClient`: a `Client` for code that has no event loop."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast, overload

from turnwire.client.asynchronous import (
    Appended,
    Cancelled,
    Client,
    Content,
    Decided,
    Erased,
    Forked,
    TurnOptions,
    check_options,
)
from turnwire.client.client_tools import OnCall, check_on_call, deliver, result_of, written
from turnwire.client.connection import Connection
from turnwire.client.feed import Feed
from turnwire.client.loop_thread import LoopThread
from turnwire.client.sessions import Blocking, Opening
from turnwire.client.sessions import blocking as _blocking
from turnwire.client.waiting import Submitted, reply_in
from turnwire.runtime.settings import KafkaSettings
from turnwire_schemas.events import (
    Event,
    Terminal,
    ToolFinished,
    ToolLateResult,
    ToolRequested,
    TurnCancelled,
    TurnCompleted,
)
from turnwire_schemas.queries import DEFAULT_TIMEOUT_S, PageT, Query
from turnwire_schemas.requests import (
    Append,
    Approval,
    Cancel,
    ClientResult,
    Erase,
    Fork,
    Request,
    Settle,
)

P = ParamSpec("P")
T = TypeVar("T")


class _LazyConnection(Connection):
    """Opens on first use, which is within that request's deadline. A failure is not kept."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings, Feed(), may_rest=True)
        self._opening = Opening(self.__aenter__)

    async def open(self) -> None:
        await self._opening.wait()

    async def close(self) -> None:
        await self._opening.cancel()
        await self.__aexit__()

    async def send(self, request: Request) -> None:
        await self.open()
        await super().send(request)

    async def partitions(self) -> range:
        await self.open()
        return await super().partitions()

    async def query(
        self,
        query: Query[PageT],
        *,
        partition: int | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> PageT:
        await self.open()
        return await super().query(query, partition=partition, timeout_s=timeout_s)

    async def follow_tokens(self) -> None:
        await self.open()
        await super().follow_tokens()

    async def events(self, *, from_start: bool, follow: bool) -> AsyncGenerator[Event, None]:
        await self.open()
        async for event in super().events(from_start=from_start, follow=follow):
            yield event

    async def events_after(self, earlier: Terminal) -> AsyncGenerator[Event, None]:
        await self.open()
        async for event in super().events_after(earlier):
            yield event


class _Session(Client):
    """The client of one process, and the thread that it runs on."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self._connection = self.connection = _LazyConnection(settings)
        self.thread = LoopThread(on_stop=self.connection.close)

    async def open(self) -> None:
        await self.connection.open()


def _iterating(
    method: Callable[Concatenate[Client, P], AsyncGenerator[T, None]], *, reads_ahead: bool = False
) -> Callable[Concatenate["SyncClient", P], Generator[T, None, None]]:
    @wraps(method)
    def call(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        async def begin() -> AsyncGenerator[T, None]:
            return method(session, *args, **kwargs)

        session = self._session()
        return self._each(session.thread, session.thread.run(begin), reads_ahead)

    return call


class SyncClient(Blocking[_Session]):
    """`Client`'s methods, blocking. Make one, at import if you like, and share it between threads.

    Each process connects on its own first call, so it may be made, and used, before a fork.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__()
        self.settings = settings

    @classmethod
    def from_env(cls, env_file: Path | str | None = None) -> Self:
        """Take the `TURNWIRE_*` variables of this process, or those of a credentials file."""
        return cls(KafkaSettings.read(env_file))

    def __reduce__(self) -> tuple[type[Self], tuple[KafkaSettings]]:
        return type(self), (self.settings,)

    def ask(
        self, content: Content, *, on_call: OnCall | None = None, **options: Unpack[TurnOptions]
    ) -> TurnCompleted:
        """Run a turn and return its reply. `on_call` runs in this thread, one call at a time."""
        check_on_call(on_call)
        session = self._session()
        if on_call is None:
            return session.thread.run(partial(session.ask, content, **options))
        if inspect.iscoroutinefunction(on_call):
            raise TypeError("on_call: SyncClient takes a plain function. Use Client for this one.")
        check_options(options, "on_call")
        for item in self.stream(content, tokens=False, **options):
            if isinstance(item, ToolRequested):
                session.thread.run(partial(deliver, session.connection, result_of(on_call, item)))
        return reply_in(cast(Terminal, item))

    def respond(
        self, conversation_id: str, call_id: str, content: Any, *, is_error: bool = False
    ) -> ToolFinished:
        """Answer a call of a client tool. `content` is read in this thread, as a cursor must be."""
        session = self._session()
        answer = partial(session.respond, conversation_id, call_id, written(content))
        return session.thread.run(partial(answer, is_error=is_error))

    stream = _iterating(Client.stream, reads_ahead=True)
    append = _blocking(Client.append)
    approve = _blocking(Client.approve)
    reject = _blocking(Client.reject)
    erase = _blocking(Client.erase)
    fork = _blocking(Client.fork)
    settle = _blocking(Client.settle)
    history = _blocking(Client.history)
    conversations = _blocking(Client.conversations)
    approvals = _blocking(Client.approvals)
    send = _blocking(Client.send)
    prompts = _blocking(Client.prompts)
    events = _iterating(Client.events)  # Not read ahead: a topic can be larger than memory.
    follow_ups = _iterating(Client.follow_ups)

    @overload
    def cancel(self, conversation_id: str, request_id: str | None = None) -> TurnCancelled: ...
    @overload
    def cancel(
        self, conversation_id: str, request_id: str | None = None, *, call_id: str
    ) -> ToolFinished: ...
    def cancel(
        self, conversation_id: str, request_id: str | None = None, *, call_id: str | None = None
    ) -> Cancelled:
        """Cancel the running turn, the open one with `request_id`, or a background call."""
        return self.submit(
            Cancel(conversation_id=conversation_id, request_id=request_id, call_id=call_id)
        )

    @overload
    def submit(self, request: Fork) -> Forked: ...
    @overload
    def submit(self, request: Settle) -> ToolLateResult: ...
    @overload
    def submit(self, request: Append) -> Appended: ...
    @overload
    def submit(self, request: Approval) -> Decided: ...
    @overload
    def submit(self, request: ClientResult) -> ToolFinished: ...
    @overload
    def submit(self, request: Cancel) -> Cancelled: ...
    @overload
    def submit(self, request: Erase) -> Erased: ...
    def submit(self, request: Submitted) -> Event:
        """Publish a request that starts no turn, and return the event that answers it."""
        session = self._session()
        return session.thread.run(partial(session.connection.submit, request))

    def _new_session(self) -> _Session:
        return _Session(self.settings)

    def _each(
        self, thread: LoopThread, items: AsyncGenerator[T, None], reads_ahead: bool
    ) -> Generator[T, None, None]:
        """As a method, it keeps this client open. The loop closes `items` once it is let go."""
        if reads_ahead:
            yield from thread.read_ahead(items)
        else:
            yield from iter(lambda: thread.run(partial(anext, items, None)), None)
