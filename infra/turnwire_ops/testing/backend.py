"""Plays all that a turn can wait for: the person who approves, the client, and the webhook."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any

from turnwire import Client, Results, ToolError
from turnwire.client import TurnOptions
from turnwire.runtime import kafka
from turnwire_ops.records import partitions_of
from turnwire_ops.testing.turn import Turn
from turnwire_schemas.events import (
    AFTER_PREFIX,
    ApprovalRequested,
    Event,
    MessageScheduled,
    Terminal,
    ToolBackgrounded,
    ToolCalled,
    ToolDeferred,
    ToolFinished,
    ToolRequested,
    TurnStarted,
)

Answers = Mapping[str, Any]
"""By tool: a result, a `ToolError`, or a function of the call's arguments that gives either."""
OpenCall = ApprovalRequested | ToolCalled | ToolDeferred | ToolBackgrounded


class Backend:
    """One client. `System` documents the methods."""

    def __init__(
        self, client: Client, results: Mapping[str, Results], *, groups: list[str], timeout_s: float
    ) -> None:
        self._groups = groups
        self._client = client
        self._results = results
        self._timeout_s = timeout_s
        self._unfinished: dict[str, str] = {}
        """The conversation of each turn that has not been seen to end, or is still to come."""

    async def ask(
        self, content: str, options: TurnOptions, *, approve: bool | None, answers: Answers
    ) -> Turn:
        items = self._client.stream(content, tokens=False, **options)
        return await self._see_through(items, approve, answers)

    async def turn_after(self, call: OpenCall, *, approve: bool | None, answers: Answers) -> Turn:
        return await self._see_through(
            self._events_of(AFTER_PREFIX + call.call_id), approve, answers
        )

    async def decide(self, call: OpenCall, *, approve: bool) -> None:
        decide = self._client.approve if approve else self._client.reject
        async with self._in_time(f"The decision on {call.tool} was not confirmed"):
            await decide(call.conversation_id, call.call_id, by="test", groups=self._groups)

    async def finish(self, call: OpenCall, answer: Any) -> None:
        called, handle = await self.deferral(call)
        result, is_error = _outcome(answer, called)
        await self._results[called.executor].finish(handle, result, is_error=is_error)

    async def deferral(self, call: OpenCall) -> tuple[ToolCalled, str]:
        """Wait until a call is deferred. Return how it was made, and its handle."""
        async with (
            self._in_time(f"The call of {call.tool} was not deferred"),
            aclosing(self._client.events(from_start=True)) as events,
        ):
            async for event in events:
                if isinstance(event, ToolCalled) and event.call_id == call.call_id:
                    called = event
                elif isinstance(event, ToolDeferred) and event.call_id == call.call_id:
                    break
                elif isinstance(event, ToolFinished) and event.call_id == call.call_id:
                    raise AssertionError(
                        f"{call.tool} was not deferred. It ended as {event.status}: {event.content}"
                    )
        settings = self._client.settings
        partitions = await partitions_of(settings, settings.names.events(settings.client))
        return called, f"{call.call_id}.{kafka.partition_of(call.conversation_id, len(partitions))}"

    async def erase_unfinished(self) -> None:
        conversations, self._unfinished = set(self._unfinished.values()), {}
        async with self._in_time("The unfinished conversations were not erased"):
            await asyncio.gather(*map(self._client.erase, conversations))

    async def _events_of(self, request_id: str) -> AsyncGenerator[Event, None]:
        async with aclosing(self._client.events(from_start=True)) as events:
            async for event in events:
                if event.request_id == request_id:
                    yield event
                    if isinstance(event, Terminal):
                        return

    async def _see_through(
        self, items: AsyncGenerator[Any, None], approve: bool | None, answers: Answers
    ) -> Turn:
        events = list[Event]()
        async with self._in_time("The turn did not end", events), aclosing(items):
            async for event in items:
                events.append(event)
                self._track(event)
                match event:
                    case ApprovalRequested() if approve is not None:
                        await self.decide(event, approve=approve)
                    case ToolRequested():
                        await self._respond(event, answers)
                    case ToolDeferred() if event.tool in answers:
                        await self.finish(event, answers[event.tool])
        # An approved call in the background can be deferred after its turn has ended.
        seen = {each.call_id for each in events if isinstance(each, ToolDeferred | ToolFinished)}
        for call in (turn := Turn(events)).background:
            if approve and call.tool in answers and call.call_id not in seen:
                await self.finish(call, answers[call.tool])
        return turn

    def _track(self, event: Event) -> None:
        if isinstance(event, Terminal):
            self._unfinished.pop(event.request_id, None)
        elif isinstance(event, ToolBackgrounded):
            self._unfinished[AFTER_PREFIX + event.call_id] = event.conversation_id
        elif isinstance(event, TurnStarted | MessageScheduled):
            self._unfinished[event.request_id] = event.conversation_id

    async def _respond(self, call: ToolRequested, answers: Answers) -> None:
        if call.tool not in answers:
            raise AssertionError(f"The client tool {call.tool} was called. Add it to `answers`.")
        result, is_error = _outcome(answers[call.tool], call)
        await self._client.respond(call.conversation_id, call.call_id, result, is_error=is_error)

    @asynccontextmanager
    async def _in_time(self, failure: str, seen: list[Event] | None = None) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._timeout_s):
                yield
        except TimeoutError:
            last = f" Its last event is {seen[-1]!r}." if seen else ""
            raise TimeoutError(f"{failure} within {self._timeout_s} s.{last}") from None


def _outcome(answer: Any, call: ToolCalled | ToolRequested) -> tuple[Any, bool]:
    """The result, and whether it is an error."""
    try:
        result = answer(**call.arguments) if callable(answer) else answer
    except ToolError as error:
        result = error
    return (str(result), True) if isinstance(result, ToolError) else (result, False)
