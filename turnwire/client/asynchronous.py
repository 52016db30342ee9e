"""`Client`: publishes requests and waits for their events."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack, cast, overload

from turnwire.client import reading
from turnwire.client.client_tools import Answering, OnCall, check_on_call, written
from turnwire.client.connection import Connection, Items, new_id
from turnwire.client.feed import Feed
from turnwire.client.prompts import read_prompts
from turnwire.client.waiting import Submitted, Wait, ending_of, reply_in
from turnwire.runtime.settings import KafkaSettings
from turnwire_schemas import events as e
from turnwire_schemas.base import JsonObject, unknown
from turnwire_schemas.images import Image
from turnwire_schemas.prompts import Prompts, PromptsQuery
from turnwire_schemas.queries import (
    MAX_LIMIT,
    Approvals,
    ApprovalsQuery,
    Conversations,
    History,
    HistoryQuery,
    ListQuery,
)
from turnwire_schemas.requests import (
    Append,
    Approval,
    Cancel,
    ClientResult,
    ClientTool,
    Erase,
    Fork,
    Message,
    Request,
    Sampling,
    Settle,
)

Content: TypeAlias = str | Image | list[Any]
"""A text, or a list of texts, `Image`s and OpenAI's parts."""
Appended: TypeAlias = e.ConversationAppended | e.RequestRepeated
Decided: TypeAlias = e.ToolCalled | e.ToolFinished
Cancelled: TypeAlias = e.TurnCancelled | e.ToolFinished
Erased: TypeAlias = e.ConversationErased | e.RequestRepeated
Forked: TypeAlias = e.ConversationForked | e.RequestRepeated

_ENDINGS = frozenset({"turn.completed", "turn.failed", "turn.cancelled", "request.repeated"})
_CALLS_AND_ENDINGS = _ENDINGS | {"tool.requested"}


class TurnOptions(TypedDict, total=False):
    """The optional fields of a `Message`. Without a `conversation_id`, a new one is made."""

    conversation_id: str
    request_id: str | None
    user: str | None
    agent: str | None
    instructions: str | None
    tools: list[str] | None
    client_tools: Sequence[ClientTool | JsonObject] | None
    tool_choice: Literal["auto", "required"]
    sampling: Sampling | JsonObject | None
    context: JsonObject | None
    history: list[Any] | None
    stream: bool
    not_before: datetime | None
    deadline_s: float | None
    when_busy: Literal["queue", "reject", "interrupt"]
    after_seq: int | None
    response_schema: JsonObject | None
    ttl_s: float | None


class Client:
    """One backend's connection. Use it with `async with`, and share it between tasks."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._connection = Connection(settings, Feed(), may_rest=True)

    @classmethod
    def from_env(cls, env_file: Path | str | None = None) -> Self:
        """Take the `TURNWIRE_*` variables of this process, or those of a credentials file."""
        return cls(KafkaSettings.read(env_file))

    async def __aenter__(self) -> Self:
        await self._connection.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.__aexit__()

    async def ask(
        self, content: Content, *, on_call: OnCall | None = None, **options: Unpack[TurnOptions]
    ) -> e.TurnCompleted:
        """Run a turn and return its reply. Any approval that it needs must come from elsewhere.

        `on_call` gets each call of one of the `client_tools`, and returns its result. Without it,
        those must be answered elsewhere too.

        Raises:
            TurnError: The turn failed or was cancelled.
            NoAnswerError: Its outcome is not known, as when `deadline_s` passes with no word.
        """
        check_options(options, "on_call")
        check_on_call(on_call)
        message = _message(content, options)
        wait, types = Wait(message), _CALLS_AND_ENDINGS if on_call else _ENDINGS
        with self._connection.feed.watch(message.conversation_id, types) as events:
            await wait.within_deadline(self.send(message))
            answering = Answering(self._connection, on_call, events) if on_call else None
            try:
                while not (ending := ending_of(message, item := await wait.next(events))):
                    is_its_own = item.request_id == message.request_id
                    if answering and is_its_own and isinstance(item, e.ToolRequested):
                        answering.begin(item)
            finally:
                if answering:
                    answering.stop()
        return reply_in(ending)

    def stream(
        self, content: Content, *, tokens: bool = True, **options: Unpack[TurnOptions]
    ) -> Items:
        """Run a turn and yield its events, the last of which is terminal.

        With `tokens`, each step's text comes first as `Token`s, which add up to its `content`.
        A `TokensDiscarded` voids those of its step so far. Leaving early does not cancel the turn.
        Whatever has a `parent_call_id` is a sub-agent's, and no part of the reply.
        """
        check_options(options, "tokens")
        return self._connection.turn(_message(content, options, stream=tokens))

    async def append(
        self, conversation_id: str, messages: list[Any], *, request_id: str | None = None
    ) -> Appended:
        """Store `{"role", "content"}` messages with no model call, after any open turn."""
        request = Append(
            conversation_id=conversation_id, request_id=request_id or None, messages=messages
        )
        return await self.submit(request)

    async def approve(
        self,
        conversation_id: str,
        call_id: str,
        *,
        arguments: JsonObject | None = None,
        by: str | None = None,
        groups: list[str] | None = None,
    ) -> Decided:
        """Let a waiting call run, with other `arguments` if they are given.

        Raises:
            TurnError: It is not waiting, or its rule names `approvers` that are not among `groups`.
        """
        return await self.submit(
            Approval(
                conversation_id=conversation_id,
                call_id=call_id,
                decision="approve",
                arguments=arguments,
                by=by,
                groups=groups or [],
            )
        )

    async def reject(
        self,
        conversation_id: str,
        call_id: str,
        *,
        reason: str | None = None,
        by: str | None = None,
        groups: list[str] | None = None,
    ) -> e.ToolFinished:
        """Refuse a waiting call. The model reads `reason`."""
        rejection = Approval(
            conversation_id=conversation_id,
            call_id=call_id,
            decision="reject",
            reason=reason,
            by=by,
            groups=groups or [],
        )
        return cast(e.ToolFinished, await self.submit(rejection))

    async def respond(
        self, conversation_id: str, call_id: str, content: Any, *, is_error: bool = False
    ) -> e.ToolFinished:
        """Answer a call of a client tool. Anything but a text reaches the model as JSON.

        Raises:
            TurnError: The call waits for no such answer, or `content` is too large.
        """
        result = ClientResult(
            conversation_id=conversation_id,
            call_id=call_id,
            content=written(content),
            is_error=is_error,
        )
        return await self.submit(result)

    @overload
    async def cancel(
        self, conversation_id: str, request_id: str | None = None
    ) -> e.TurnCancelled: ...
    @overload
    async def cancel(
        self, conversation_id: str, request_id: str | None = None, *, call_id: str
    ) -> e.ToolFinished: ...
    async def cancel(
        self, conversation_id: str, request_id: str | None = None, *, call_id: str | None = None
    ) -> Cancelled:
        """Cancel the running turn, the open one with `request_id`, or a background call."""
        return await self.submit(
            Cancel(conversation_id=conversation_id, request_id=request_id, call_id=call_id)
        )

    async def erase(self, conversation_id: str, *, request_id: str | None = None) -> Erased:
        """Cancel the conversation's turns and delete its history, once for each `request_id`."""
        return await self.submit(Erase(conversation_id=conversation_id, request_id=request_id))

    async def fork(
        self,
        source: str,
        conversation_id: str | None = None,
        *,
        through: str | None = None,
        request_id: str | None = None,
    ) -> Forked:
        """Start a conversation as a copy of `source`. No tool runs.

        Args:
            source: The conversation to copy.
            conversation_id: The copy's, which must hold nothing. By default, a new one.
            through: The `request_id` of the last turn to keep. By default, the last that has ended.
            request_id: Makes a retry safe, together with `conversation_id`.
        """
        name = new_id() if conversation_id is None else conversation_id
        return await self.submit(
            Fork(conversation_id=name, source=source, through=through, request_id=request_id)
        )

    async def settle(
        self,
        conversation_id: str,
        call_id: str,
        *,
        happened: bool,
        note: str | None = None,
        by: str | None = None,
    ) -> e.ToolLateResult:
        """Say whether a call that ended `outcome_unknown` took effect. The model reads `note`."""
        settled = Settle(
            conversation_id=conversation_id, call_id=call_id, happened=happened, note=note, by=by
        )
        return await self.submit(settled)

    async def history(
        self,
        conversation_id: str,
        *,
        thread: str = "",
        limit: int | None = None,
        cursor: int | None = None,
        from_end: bool = False,
    ) -> History:
        """Read a conversation's stored messages, however old, and what waits in it.

        Args:
            conversation_id: The conversation.
            thread: One of an earlier answer's `threads`: a sub-agent's, or the summaries.
            limit: Read one page of at most this many, up to 1,000. By default, all are read.
            cursor: The `next` of the page before.
            from_end: Start with the latest page.

        Raises:
            TurnError: With the code `not_found`, or `unavailable` if no generator answers.
        """
        query = HistoryQuery(
            conversation_id=conversation_id,
            thread=thread,
            limit=_page_size(limit),
            cursor=cursor,
            from_end=from_end,
        )
        return await reading.history(self._connection, query, whole=limit is None)

    async def conversations(
        self,
        *,
        user: str | None = None,
        prefix: str = "",
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Conversations:
        """List the stored conversations of a `user`, or with an id's `prefix`, or all of them.

        `limit` and `cursor` are as for `history`.
        """
        after = reading.position_of(cursor)
        query = ListQuery(user=user, prefix=prefix, limit=_page_size(limit), after=after)
        return await reading.conversations(self._connection, query, whole=limit is None)

    async def approvals(
        self,
        conversation_id: str | None = None,
        *,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Approvals:
        """List the calls that wait for a person, in one conversation or in all.

        `limit` and `cursor` are as for `history`.
        """
        query = ApprovalsQuery(
            conversation_id=conversation_id,
            limit=_page_size(limit),
            after=reading.position_of(cursor),
        )
        return await reading.approvals(self._connection, query, whole=limit is None)

    @overload
    async def submit(self, request: Fork) -> Forked: ...
    @overload
    async def submit(self, request: Settle) -> e.ToolLateResult: ...
    @overload
    async def submit(self, request: Append) -> Appended: ...
    @overload
    async def submit(self, request: Approval) -> Decided: ...
    @overload
    async def submit(self, request: ClientResult) -> e.ToolFinished: ...
    @overload
    async def submit(self, request: Cancel) -> Cancelled: ...
    @overload
    async def submit(self, request: Erase) -> Erased: ...
    async def submit(self, request: Submitted) -> e.Event:
        """Publish a request that starts no turn, and return the event that answers it.

        Raises:
            TurnError: The request was rejected.
        """
        return await self._connection.submit(request)

    async def prompts(
        self, conversation_id: str, *, request_id: str | None = None, turn: int | None = None
    ) -> Prompts:
        """Read what the model was sent at each step of a turn, by default of the latest.

        Args:
            conversation_id: The conversation.
            request_id: The turn's.
            turn: Its place in the conversation, from 1.

        Raises:
            TurnError: There is no such turn, or no generator answered.
        """
        query = PromptsQuery(conversation_id=conversation_id, request_id=request_id, turn=turn)
        return await read_prompts(self._connection, query)

    async def send(self, request: Request) -> None:
        """Publish a request under the current trace, and return once Kafka has it.

        Raises:
            TurnError: Kafka refused it. Other requests are not affected.
        """
        await self._connection.send(request)

    def events(
        self, *, from_start: bool = False, follow: bool = True
    ) -> AsyncGenerator[e.Event, None]:
        """Yield the events of all this client's conversations. One that is unreadable is logged.

        Args:
            from_start: Begin with the oldest that Kafka still has, rather than the next.
            follow: Go on for ever, rather than stop at what is now the end.
        """
        return self._connection.events(from_start=from_start, follow=follow)

    def follow_ups(self, after: e.Terminal | None = None) -> AsyncGenerator[e.Terminal, None]:
        """Yield the terminal event of each turn that the end of a background call starts.

        Args:
            after: A reply, such as `ask`'s. It gives those of that conversation since then, even
                if they are over. By default, they are those of all conversations from now on.
        """
        return self._connection.follow_ups(after)


def check_options(options: Iterable[str], *other_keywords: str) -> None:
    """Raise `TypeError` for a name that is not in `TurnOptions`, as a signature would."""
    known = TurnOptions.__optional_keys__
    for name in options:
        if name not in known:
            raise TypeError(unknown("option", name, [*known, *other_keywords]))


def _page_size(limit: int | None) -> int:
    return MAX_LIMIT if limit is None else limit


def _message(content: Content, options: TurnOptions, *, stream: bool = False) -> Message:
    fields = {"conversation_id": new_id(), "stream": stream, **options, "content": content}
    return Message.model_validate(fields | {"request_id": options.get("request_id") or new_id()})
