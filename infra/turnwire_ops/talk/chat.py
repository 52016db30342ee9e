"""One conversation at a terminal or through a pipe.

A person sees all that happens in it, also at the prompt. A pipe gets only the turns that its lines
led to, and is asked only about the turn of its latest line: its next line must not be taken for
the answer to a question that it could not foresee.
"""

import asyncio
import getpass
import sys
from contextlib import suppress

from turnwire import Cancel, TurnError
from turnwire.client import new_id
from turnwire.client.connection import Connection
from turnwire.client.feed import Gap
from turnwire_ops.talk import decisions
from turnwire_ops.talk.calls import PendingApproval
from turnwire_ops.talk.inbox import ChatInbox, Item
from turnwire_ops.talk.keyboard import input_is_ready, read_line
from turnwire_ops.talk.view import TurnView
from turnwire_ops.terminal import err, line
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import (
    AFTER_PREFIX,
    AgentChanged,
    ConversationErased,
    RequestRejected,
    Terminal,
    ToolBackgrounded,
    ToolFinished,
    TurnCompleted,
    TurnStarted,
)
from turnwire_schemas.requests import Message

_CANCEL_TIMEOUT_S = 2


class TerminalChat:
    def __init__(
        self, connection: Connection, inbox: ChatInbox, fields: JsonObject, *, shows_all: bool
    ) -> None:
        """Send `fields` with each message. With `shows_all`, others' turns are shown too."""
        self._connection, self._inbox, self._fields = connection, inbox, fields
        self._shows_all = shows_all
        self._view = TurnView()
        self._own: set[str | None] = set()
        """The ids of the turns that this chat led to."""
        self._asked: str | None = None
        """The id of the message that waits for its reply."""
        self._running: str | None = None
        self._background: dict[str, str] = {}
        """The tool of each call that this chat left to the background."""
        self._is_handed_over = False

    async def converse(self) -> bool:
        """Take each line as a message. Return whether every one got a reply."""
        answered = True
        while (content := await self._read_line()) is not None:
            if content:
                answered &= await self.ask(content)
            elif sys.stdin.isatty():
                for call in list(self._inbox.calls.waiting.values()):
                    await self._decide(call)
        return answered

    async def ask(self, content: str) -> bool:
        """Show a turn to its end, and return whether it got a reply."""
        # A message that names an agent takes the conversation back from the one that has it.
        fields: JsonObject = self._fields | ({"agent": None} if self._is_handed_over else {})
        message = Message(**fields, content=content, request_id=new_id(), stream=True)
        self._asked = message.request_id
        self._own.add(message.request_id)
        try:
            await self._connection.send(message)
            while True:
                await self._show(item := await self._inbox.next())
                if isinstance(item, Gap) and item.concerns(self._asked):
                    return False
                if isinstance(item, Terminal) and item.request_id == self._asked:
                    return isinstance(item, TurnCompleted)
        except TurnError as error:
            self._view.note(line(f"  ! {error}", "red"))
            return False
        except asyncio.CancelledError:
            cancel = Cancel(conversation_id=message.conversation_id, request_id=message.request_id)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._connection.send(cancel), _CANCEL_TIMEOUT_S)
            raise
        finally:
            self._asked = None

    def leave(self) -> None:
        self._view.end_line()
        if tools := ", ".join(self._background.values()):
            where = f"turnwire inspect {self._fields['conversation_id']}"
            err.print(line(f"  Still in the background: {tools}. See `{where}`.", "dim"))

    async def _read_line(self) -> str | None:
        """Show what happens until there is a line."""
        if not sys.stdin.isatty():
            reading = asyncio.create_task(read_line(""))
            while not await self._ends_before_news(reading):
                await self._show(await self._inbox.next())
            return reading.result()
        while True:
            while self._inbox.has_items.is_set() or self._is_replying():
                await self._show(await self._inbox.next())
            if self._inbox.calls.waiting:
                err.print(line("  A call waits for approval. An empty line asks again.", "dim"))
            err.print("> ", style="bold", end="")
            typing = asyncio.create_task(input_is_ready())
            if await self._ends_before_news(typing):
                return await read_line("")
            typing.cancel()
            await asyncio.wait([typing])
            err.print()

    def _is_replying(self) -> bool:
        """Whether a turn is under way that needs no one here. A prompt would cut into its text."""
        waits = self._inbox.calls.open.values()
        return bool(self._running) and all(each.wait.request_id != self._running for each in waits)

    async def _ends_before_news(self, task: "asyncio.Task[object]") -> bool:
        news = asyncio.create_task(self._inbox.has_items.wait())
        try:
            await asyncio.wait([task, news], return_when=asyncio.FIRST_COMPLETED)
        finally:
            news.cancel()
        return task.done()

    async def _show(self, item: Item) -> None:
        if isinstance(item, Gap):
            self._view.note(line(f"  ! {item.cause}", "red"))
            self._running = None
            return
        event = item.request if isinstance(item, PendingApproval) else item
        is_own = event.request_id in self._own
        match event:
            case AgentChanged() | ConversationErased():
                self._is_handed_over = isinstance(event, AgentChanged)
            case ToolBackgrounded() if is_own:
                self._background[event.call_id] = event.tool
                self._own.add(AFTER_PREFIX + event.call_id)
            case ToolFinished():
                self._background.pop(event.call_id, None)
            case TurnStarted():
                self._running = event.request_id
                if self._shows_all and event.content and not is_own:
                    self._view.note(line(f"  > {event.content}", "dim"))
            case RequestRejected(call_id=str()):
                return  # A refused decision is explained to the one who made it.
        if isinstance(event, Terminal) and event.request_id == self._running:
            self._running = None
        if isinstance(item, PendingApproval) and (
            self._shows_all or event.request_id == self._asked
        ):
            await self._decide(item)
        elif is_own or self._shows_all:
            self._view.show(event)

    async def _decide(self, call: PendingApproval) -> None:
        calls = self._inbox.calls
        self._view.end_line()
        while approval := await decisions.ask(calls, call, by=getpass.getuser()):
            await decisions.submit(self._connection, calls, call, approval)
            if call.ending:
                return
        if not call.ending:
            err.print(line(f"  Waiting for `turnwire approve {call.request.call_id}`.", "dim"))
