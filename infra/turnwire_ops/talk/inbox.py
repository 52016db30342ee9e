"""Puts all that happens in one conversation in the order in which to show it."""

import asyncio
from collections import deque

from turnwire import TokensDiscarded
from turnwire.client.feed import Gap, Watch
from turnwire.client.streaming import TokenOrder
from turnwire_ops.talk.calls import Calls, PendingApproval
from turnwire_schemas.events import (
    ApprovalRequested,
    Event,
    StepFinished,
    Terminal,
    Token,
    ToolBackgrounded,
    ToolCalled,
    ToolFinished,
    ToolRequested,
    TurnStarted,
)

Item = Event | Token | TokensDiscarded | PendingApproval | Gap
_EARLY_TOKENS = 1000


class ChatInbox:
    """It reads ahead, so that `calls` gets each event as it comes, also during a question."""

    def __init__(self) -> None:
        self.calls = Calls()
        self.has_items = asyncio.Event()
        self._items = deque[Item | Exception]()
        self._recalled_seq = 0
        self._running: str | None = None
        self._order = TokenOrder()
        self._step = 1
        self._awaited: set[str] = set()
        """The calls that the running turn's next step waits for."""
        self._early = deque[Token](maxlen=_EARLY_TOKENS)
        """Tokens can overtake the start of their turn, and the calls that led to their step."""

    def recall(self, event: Event) -> None:
        """Learn of an earlier event, which is not shown."""
        self.calls.apply(event)
        self._recalled_seq = event.seq or self._recalled_seq

    async def fill(self, watch: Watch) -> None:
        while True:
            item = await watch.get()
            if isinstance(item, Gap | Exception):
                self._items.append(item)
            elif isinstance(item, Token):
                if not item.parent_call_id:  # A sub-agent's text is no part of the reply.
                    self._early.append(item)
            elif item.seq is None or item.seq > self._recalled_seq:
                self._take(item)
            # A step's end and its calls arrive together, and no token may come between them.
            if watch.empty() and not self._awaited:
                self._release_tokens()
            if self._items:
                self.has_items.set()

    async def next(self) -> Item:
        await self.has_items.wait()
        item = self._items.popleft()
        if not self._items:
            self.has_items.clear()
        if isinstance(item, Exception):
            raise item
        return item

    def _take(self, event: Event) -> None:
        self.calls.apply(event)
        if isinstance(event, ApprovalRequested):
            self._items.append(self.calls.waiting[event.call_id])
        elif isinstance(event, StepFinished) and not event.parent_call_id:
            self._items.extend(self._order.around(event))
        else:
            self._items.append(event)
        if isinstance(event, TurnStarted):
            self._running, self._order = event.request_id, TokenOrder()
            self._step, self._awaited = 1, set()
        elif event.request_id == self._running:
            self._follow_turn(event)

    def _follow_turn(self, event: Event) -> None:
        match event:
            case StepFinished(parent_call_id=None):
                self._step, self._awaited = event.step + 1, set()
            case ApprovalRequested() | ToolCalled() | ToolRequested() if not event.parent_call_id:
                self._awaited.add(event.call_id)
            case ToolFinished() | ToolBackgrounded():
                self._awaited.discard(event.call_id)
            case _ if isinstance(event, Terminal):
                self._running = None

    def _release_tokens(self) -> None:
        early, self._early = self._early, deque(maxlen=_EARLY_TOKENS)
        for token in early:
            if token.request_id == self._running and token.step <= self._step:
                self._items.extend(self._order.on_token(token))
            else:
                self._early.append(token)
