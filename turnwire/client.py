"""`Client`: publishes requests and waits for their events."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

from aiokafka import AIOKafkaProducer
from opentelemetry import propagate, trace

from turnwire import kafka
from turnwire.errors import TurnError
from turnwire.feed import Feed, read_event
from turnwire.settings import KafkaSettings
from turnwire.streaming import TokenOrder, TokensDiscarded
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import (
    EVENT_TYPES,
    ApprovalRequested,
    ConversationAppended,
    ConversationErased,
    Error,
    ErrorCode,
    Event,
    RequestRejected,
    RequestRepeated,
    Terminal,
    Token,
    TurnCancelled,
    TurnCompleted,
    TurnFailed,
)
from turnwire_schemas.limits import MAX_REQUEST_BYTES
from turnwire_schemas.requests import Append, Approval, Cancel, Erase, Message, Request

Items = AsyncGenerator[Event | Token | TokensDiscarded, None]
"""What happens in one turn."""

_ENDINGS = frozenset({"turn.completed", "turn.failed", "turn.cancelled", "request.repeated"})
_tracer = trace.get_tracer("turnwire")


class TurnOptions(TypedDict, total=False):
    """The optional fields of a `Message`. Without a `conversation_id`, a new one is made."""

    conversation_id: str
    request_id: str | None
    agent: str | None
    instructions: str | None
    tools: list[str] | None
    context: JsonObject | None
    history: list[Any] | None
    deadline_s: float | None
    when_busy: Literal["queue", "reject", "interrupt"]
    response_schema: JsonObject | None


class Client:
    """One backend's connection. Use it with `async with`, and share it between tasks."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._requests_topic = settings.names.requests(settings.client)
        self._feed = Feed()
        self._stack = AsyncExitStack()
        self._token_lock = asyncio.Lock()
        self._follows_tokens = False
        self._cluster: kafka.Cluster
        self._producer: AIOKafkaProducer

    @classmethod
    def from_env(cls, env_file: Path | str | None = None) -> Self:
        """Take the `TURNWIRE_*` variables of this process, or those of a credentials file."""
        return cls(KafkaSettings.read(env_file))

    async def __aenter__(self) -> Self:
        try:
            enter = self._stack.enter_async_context
            self._cluster = await enter(kafka.Cluster.connect(self.settings))
            await self._follow(self.settings.names.events(self.settings.client))
            producer = kafka.producer(self.settings, enable_idempotence=True)
            self._producer = await enter(kafka.started(producer))
        except BaseException:
            await self._stack.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._feed.fail(RuntimeError("The client is closed."))
        await self._stack.aclose()

    async def ask(self, content: str, **options: Unpack[TurnOptions]) -> TurnCompleted:
        """Run a turn and return its reply. Any approval that it needs must come from elsewhere.

        Raises:
            TurnError: The turn failed or was cancelled.
        """
        message = _message(content, options)
        with self._feed.watch(message.conversation_id, _ENDINGS) as events:
            await self.send(message)
            ending = None
            while ending is None:
                ending = _ending(await anext(events), message)
        if isinstance(ending, TurnCancelled):
            raise TurnError(Error(code="cancelled", message=ending.reason, retryable=False))
        if isinstance(ending, TurnFailed):
            raise TurnError(ending.error)
        return ending

    def stream(self, content: str, *, tokens: bool = True, **options: Unpack[TurnOptions]) -> Items:
        """Run a turn and yield its events, the last of which is terminal.

        With `tokens`, each step's text comes first as `Token`s, which add up to its `content`.
        A `TokensDiscarded` voids those of its step so far. Leaving early does not cancel the turn.
        """
        return self._stream(_message(content, options, stream=tokens))

    async def append(
        self, conversation_id: str, messages: list[Any], *, request_id: str | None = None
    ) -> Event:
        """Store `{"role", "content"}` messages with no model call, after any open turn."""
        request = Append(
            conversation_id=conversation_id, request_id=request_id or new_id(), messages=messages
        )
        return await self.submit(request)

    async def approve(
        self,
        conversation_id: str,
        call_id: str,
        *,
        arguments: JsonObject | None = None,
        by: str | None = None,
    ) -> Event:
        """Let a waiting call run, with other `arguments` if they are given."""
        ids = {"conversation_id": conversation_id, "call_id": call_id}
        return await self.submit(Approval(**ids, decision="approve", arguments=arguments, by=by))

    async def reject(
        self,
        conversation_id: str,
        call_id: str,
        *,
        reason: str | None = None,
        by: str | None = None,
    ) -> Event:
        """Refuse a waiting call. The model reads `reason`."""
        ids = {"conversation_id": conversation_id, "call_id": call_id}
        return await self.submit(Approval(**ids, decision="reject", reason=reason, by=by))

    async def cancel(self, conversation_id: str, request_id: str | None = None) -> Event:
        """Cancel the running turn, or the running or queued one with `request_id`."""
        return await self.submit(Cancel(conversation_id=conversation_id, request_id=request_id))

    async def erase(self, conversation_id: str) -> Event:
        """Cancel the conversation's turns and delete its history."""
        return await self.submit(Erase(conversation_id=conversation_id))

    async def submit(self, request: Append | Approval | Cancel | Erase) -> Event:
        """Publish a request that starts no turn, and return the event that answers it.

        Raises:
            TurnError: The request was rejected.
        """
        if request.request_id is None and not isinstance(request, Cancel):
            request = request.model_copy(update={"request_id": new_id()})
        answers = _answers(request)
        with self._feed.watch(request.conversation_id, EVENT_TYPES) as events:
            await self.send(request)
            event = await anext(events)
            while isinstance(event, Token) or not answers(event):
                event = await anext(events)
        if isinstance(event, RequestRejected):
            raise TurnError(event.error)
        return event

    async def send(self, request: Request) -> None:
        """Publish a request under the current trace, and return once Kafka has it."""
        value = request.__pydantic_serializer__.to_json(request, exclude_none=True)
        if len(value) > MAX_REQUEST_BYTES:
            problem = f"The request has {len(value)} bytes; the limit is {MAX_REQUEST_BYTES}."
            raise TurnError(Error.of(ErrorCode.TOO_LARGE, problem))
        topic, carrier = self._requests_topic, dict[str, str]()
        attributes = {
            "messaging.system": "kafka",
            "messaging.operation.name": "send",
            "messaging.operation.type": "send",
            "messaging.destination.name": topic,
        }
        with _tracer.start_span(f"send {topic}", None, trace.SpanKind.PRODUCER, attributes) as span:
            if span.get_span_context().is_valid:
                propagate.inject(carrier, trace.set_span_in_context(span))
            headers = [(name, text.encode()) for name, text in carrier.items()]
            key = request.conversation_id.encode()
            await self._producer.send_and_wait(topic, value, key, headers=headers)

    async def events(
        self, *, from_start: bool = False, follow: bool = True
    ) -> AsyncIterator[Event]:
        """Yield the events of all this client's conversations.

        Args:
            from_start: Begin with the oldest that Kafka still has, rather than the next.
            follow: Go on for ever, rather than stop at what is now the end.
        """
        partitions = await self._cluster.partitions(
            self.settings.names.events(self.settings.client)
        )
        async with kafka.Reader.open(self.settings, partitions, from_end=not from_start) as reader:
            async for records in reader.follow() if follow else reader.catch_up():
                for event in filter(None, map(read_event, records)):
                    yield event

    async def _stream(self, message: Message) -> Items:
        order = TokenOrder()
        asked: set[str] = set()
        if message.stream:
            await self._follow_tokens()
        with self._feed.watch(message.conversation_id) as items:
            await self.send(message)
            async for item in items:
                if isinstance(item, ApprovalRequested) and item.request_id == message.request_id:
                    asked.add(item.call_id)
                is_about_a_call = isinstance(item, RequestRejected) and item.call_id in asked
                if item.request_id != message.request_id and not is_about_a_call:
                    continue
                for each in order.around(item) if message.stream else [item]:
                    yield each
                if ending := _ending(item, message):
                    if ending is not item:  # It is the outcome of an earlier, repeated request.
                        yield ending
                    return

    async def _follow_tokens(self) -> None:
        async with self._token_lock:
            if not self._follows_tokens:
                await self._follow(self.settings.names.tokens(self.settings.client))
                self._follows_tokens = True

    async def _follow(self, topic: str) -> None:
        opening = kafka.Reader.open(
            self.settings, await self._cluster.partitions(topic), from_end=True
        )
        reader = await self._stack.enter_async_context(opening)
        self._stack.callback(asyncio.create_task(self._feed.pump(reader)).cancel)


def new_id() -> str:
    return os.urandom(12).hex()


def _message(content: str, options: TurnOptions, *, stream: bool = False) -> Message:
    fields = {"conversation_id": new_id(), **options, "content": content, "stream": stream}
    return Message.model_validate(fields | {"request_id": options.get("request_id") or new_id()})


def _ending(item: Event | Token, message: Message) -> Terminal | None:
    if item.request_id != message.request_id:
        return None
    if isinstance(item, RequestRepeated) and item.ended:
        if item.outcome is None:
            problem = "This request_id was used before, for an append or a turn now erased."
            raise TurnError(Error.of(ErrorCode.NOT_APPLICABLE, problem))
        return item.outcome
    return item if isinstance(item, Terminal) else None


def _answers(request: Append | Approval | Cancel | Erase) -> Callable[[Event], bool]:
    def is_answer(event: Event) -> bool:
        is_its_own = event.request_id == request.request_id
        if isinstance(request, Approval):
            return getattr(event, "decision_id", None) == request.request_id or is_its_own
        if isinstance(request, Cancel):
            refused = isinstance(event, RequestRejected) and event.call_id is None
            named = is_its_own or request.request_id is None
            return named and (refused or isinstance(event, TurnCancelled))
        ends = ConversationAppended | ConversationErased | RequestRejected | RequestRepeated
        return is_its_own and isinstance(event, ends)

    return is_answer
