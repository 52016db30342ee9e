"""One client's way to its topics, on which `Client` and the gateway both build."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from typing import Self

from aiokafka.errors import KafkaError
from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from turnwire.client.earlier_tokens import EarlierTokens
from turnwire.client.feed import ITEM_TYPES, Feed, read_event
from turnwire.client.queries import Queries, together
from turnwire.client.resting import Rests
from turnwire.client.sender import TOO_LARGE, Sender
from turnwire.client.streaming import TokenOrder, TokensDiscarded
from turnwire.client.waiting import Submitted, Wait, answers, cancels_a_turn, ending_of
from turnwire.errors import NoAnswerError, SetupError, TurnError
from turnwire.runtime import kafka
from turnwire.runtime.settings import KafkaSettings
from turnwire_schemas.events import (
    AFTER_PREFIX,
    EVENT_TYPES,
    ApprovalRequested,
    Error,
    ErrorCode,
    Event,
    RequestRepeated,
    Terminal,
    Token,
    ToolBackgrounded,
    ToolRequested,
    TurnEvent,
)
from turnwire_schemas.queries import DEFAULT_TIMEOUT_S, PageT, Query
from turnwire_schemas.requests import Message, Request

Items = AsyncGenerator[TurnEvent | Token | TokensDiscarded, None]
"""What happens in one turn."""

_ANSWERABLE = (ApprovalRequested, ToolRequested, ToolBackgrounded)
_FOLLOW_UP = re.compile(AFTER_PREFIX + r"call_\w+_\d+")
"""The `request_id` of a turn that tells of a background call's end."""
_CLOCK_SKEW_S = 60
_tracer = trace.get_tracer("turnwire")
_w3c = TraceContextTextMapPropagator()
"""The generator reads no other headers, whatever the application propagates elsewhere."""


class Connection:
    """`Client` documents the methods. A subclass may wrap `send` and `follow_tokens`."""

    def __init__(self, settings: KafkaSettings, feed: Feed, *, may_rest: bool = False) -> None:
        """With `may_rest`, a watch begins only with a `send` for its conversation."""
        self.settings, self.feed = settings, feed
        self._rests = Rests(settings) if may_rest else None
        self._requests_topic = settings.names.requests(settings.client)
        self._sender = Sender(settings, self._requests_topic)
        self._stack = AsyncExitStack()
        self._token_lock = asyncio.Lock()
        self._follows_tokens = False

    async def __aenter__(self) -> Self:
        try:
            enter = self._stack.enter_async_context
            self._cluster = await enter(kafka.Cluster.connect(self.settings))
            if self._rests:
                self._stack.push_async_callback(self._rests.close)
            self.earlier_tokens = EarlierTokens(self._cluster)
            await self._follow(self.settings.names.events(self.settings.client), is_essential=True)
            await enter(self._sender)
            self._queries = Queries(self._cluster, self._sender)
            self._stack.push_async_callback(self._queries.close)
        except BaseException as error:
            await self._stack.aclose()
            if isinstance(error, KafkaError):
                problem = f"Cannot use the topics of the client {self.settings.client!r}: {error}."
                raise SetupError(f"{problem} Check that its user may read and write.") from error
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self.feed.fail(RuntimeError("The client is closed."))
        await self._stack.aclose()

    async def send(self, request: Request) -> None:
        value = request.__pydantic_serializer__.to_json(request, exclude_none=True)
        if len(value) > (limits := self.settings.limits).request:
            raise TurnError(Error.of(ErrorCode.TOO_LARGE, limits.request_problem(len(value))))
        if self._rests and self.feed.is_watched(request.conversation_id):
            await self._rests.wake(request.conversation_id)
        topic, carrier = self._requests_topic, dict[str, str]()
        attributes = {
            "messaging.system": "kafka",
            "messaging.operation.name": "send",
            "messaging.operation.type": "send",
            "messaging.destination.name": topic,
        }
        with _tracer.start_span(f"send {topic}", None, trace.SpanKind.PRODUCER, attributes) as span:
            if span.get_span_context().is_valid:
                _w3c.inject(carrier, trace.set_span_in_context(span))
            headers = [(name, text.encode()) for name, text in carrier.items()]
            try:
                await self._sender.send(request.conversation_id, value, headers)
            except TOO_LARGE as error:
                problem = f"The request has {len(value)} bytes, over max.message.bytes of {topic}."
                raise TurnError(Error.of(ErrorCode.TOO_LARGE, problem)) from error
            except KafkaError as error:
                if error.retriable:
                    raise NoAnswerError(request, f"Kafka did not confirm it: {error}.") from error
                raise _unavailable(f"write to {topic}", error) from error

    async def submit(self, request: Submitted) -> Event:
        if request.request_id is None and not cancels_a_turn(request):
            request = request.model_copy(update={"request_id": new_id()})
        wait = Wait(request)
        with self.feed.watch(request.conversation_id, EVENT_TYPES) as events:
            await self.send(request)
            event = await wait.next(events)
            while isinstance(event, Token) or not answers(request, event):
                event = await wait.next(events)
        if event.type == "request.rejected":
            raise TurnError(event.error)
        return event

    async def partitions(self) -> range:
        return range(self._sender.partitions)

    async def query(
        self,
        query: Query[PageT],
        *,
        partition: int | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> PageT:
        """Ask the owner of `partition`, or of the query's conversation, for one page.

        Raises:
            TurnError: It was refused, or with the code `unavailable`, not answered in time.
            SetupError: The answers topic is not provisioned.
        """
        return await self._queries.ask(query, partition, timeout_s)

    async def query_all(
        self, query: Query[PageT], *, timeout_s: float = DEFAULT_TIMEOUT_S
    ) -> list[PageT]:
        """One page from each partition."""
        numbers = await self.partitions()
        return await together(
            [self.query(query, partition=n, timeout_s=timeout_s) for n in numbers]
        )

    async def turn(self, message: Message) -> Items:
        """Publish a message that has its `request_id`, and yield what happens, to the end."""
        each: TurnEvent | Token | TokensDiscarded
        order, wait, asked = TokenOrder(), Wait(message), set[str]()
        if message.stream:
            await wait.within_deadline(self.follow_tokens())
        types, has_seen_start = ITEM_TYPES if message.stream else EVENT_TYPES, False
        with self.feed.watch(message.conversation_id, types) as items:
            await wait.within_deadline(self.send(message))
            while True:
                item = await wait.next(items)
                is_its_own = item.request_id == message.request_id
                if type(item) is Token:
                    for each in order.on_token(item) if is_its_own else ():
                        yield each
                    continue
                if is_its_own and isinstance(item, _ANSWERABLE):
                    asked.add(item.call_id)
                is_about_a_call = item.type == "request.rejected" and item.call_id in asked
                if not (is_its_own or is_about_a_call) or not isinstance(item, TurnEvent):
                    continue
                for each in order.around(item) if message.stream else [item]:
                    yield each
                has_seen_start |= item.type == "turn.started"
                if item.type == "request.repeated" and message.stream and not has_seen_start:
                    has_seen_start = True
                    for each in await wait.within_deadline(self._text_so_far(item, order)):
                        yield each
                if ending := ending_of(message, item):
                    if ending is not item:  # It is the outcome of an earlier, repeated request.
                        yield ending
                    return

    async def events(self, *, from_start: bool, follow: bool) -> AsyncGenerator[Event, None]:
        topic = self.settings.names.events(self.settings.client)
        try:
            partitions = await self._cluster.partitions(topic)
            opening = kafka.Reader.open(self.settings, partitions, from_end=not from_start)
            async with opening as reader:
                async for records in reader.follow() if follow else reader.catch_up():
                    for event in filter(None, map(read_event, records)):
                        yield event
        except KafkaError as error:
            raise _unavailable(f"read {topic}", error) from error

    async def events_after(self, earlier: Terminal) -> AsyncGenerator[Event, None]:
        """Yield the later events of its conversation, without end."""
        topic, name = self.settings.names.events(self.settings.client), earlier.conversation_id
        since_ms = int((earlier.time.timestamp() - _CLOCK_SKEW_S) * 1000)
        try:
            partitions = await self._cluster.partitions(topic)
            home = partitions[kafka.partition_of(name, len(partitions))]
            async with kafka.Reader.open(self.settings, [home]) as reader:
                found = (await reader.consumer.offsets_for_times({home: since_ms}))[home]
                reader.consumer.seek(home, found.offset if found else reader.ends[home])
                async for records in reader.follow():
                    own = (record for record in records if record.key == name.encode())
                    for event in filter(None, map(read_event, own)):
                        if (event.seq or 0) > earlier.seq:
                            yield event
        except KafkaError as error:
            raise _unavailable(f"read {topic}", error) from error

    async def follow_ups(self, after: Terminal | None) -> AsyncGenerator[Terminal, None]:
        events = self.events_after(after) if after else self.events(from_start=False, follow=True)
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Terminal) and _FOLLOW_UP.fullmatch(event.request_id):
                    yield event

    async def follow_tokens(self) -> None:
        async with self._token_lock:
            if not self._follows_tokens:
                topic = self.settings.names.tokens(self.settings.client)
                try:
                    await self._follow(topic, is_essential=False)
                except KafkaError as error:
                    raise _unavailable(f"read {topic}", error) from error
                self._follows_tokens = True

    async def _text_so_far(
        self, repeat: RequestRepeated, order: TokenOrder
    ) -> list[Token | TokensDiscarded]:
        turn, since = (repeat.conversation_id, repeat.request_id), repeat.tokens_since
        earlier = await self.earlier_tokens.read(*turn, since) if since else []
        return order.catch_up(earlier, repeat.step or 1)

    async def _follow(self, topic: str, *, is_essential: bool) -> None:
        opening = kafka.Reader.open(
            self.settings, await self._cluster.partitions(topic), from_end=True
        )
        reader = await self._stack.enter_async_context(opening)
        reading = asyncio.create_task(self.feed.run(reader, self._rests, is_essential=is_essential))
        self._stack.callback(reading.cancel)


def new_id() -> str:
    return os.urandom(12).hex()


def _unavailable(action: str, cause: KafkaError) -> TurnError:
    message = f"Cannot {action}: {cause}"
    return TurnError(Error(code="unavailable", message=message, retryable=True))
