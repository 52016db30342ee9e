"""One HTTP request's part in a turn: it starts or finds the turn, answers it, and follows it."""

import asyncio
import hashlib
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Self, TypeVar

from pydantic_core import to_json

from turnwire.client.streaming import TokenOrder, TokensDiscarded
from turnwire.client.waiting import GRACE_S
from turnwire.errors import TurnError
from turnwire_gateway.api.access import Access
from turnwire_gateway.clients import GatewayClient
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.fronts.progress import Progress
from turnwire_gateway.fronts.trail import Trail
from turnwire_gateway.index import turns
from turnwire_schemas import events as e
from turnwire_schemas.names import client_principal
from turnwire_schemas.requests import Append, Approval, Cancel, ClientResult, Fork, Message, Request

A = TypeVar("A", ClientResult, Approval)
Answer = ClientResult | Approval
Item = e.Event | e.Token | TokensDiscarded
Outcome = e.ToolCalled | e.ToolFinished
"""The event that ends a call's wait for the caller."""

_NO_ONE_TO_ASK = "This chat has no way to ask for approval."


class Run:
    """Enter it, and `watch` a conversation before anything else.

    Args:
        patience_s: How long the generator may take to start a turn, or to take an answer.
        tokens: Whether text is wanted as it is written. Otherwise each step's comes in one token.
        is_unattended: Nobody can approve a call, and `patience_s` covers the whole request.
        is_continued: The next request will look for this turn even if it has ended.
    """

    trail: Trail
    progress: Progress
    _early: list[Item]
    """Text that has overtaken the calls of the step before it."""

    def __init__(
        self,
        access: Access,
        *,
        patience_s: float,
        tokens: bool,
        is_unattended: bool = False,
        is_continued: bool = False,
    ) -> None:
        self.access = access
        self.has_called = False
        """Whether a tool of the agent's has run."""
        self._patience_s = patience_s + GRACE_S
        self._tokens, self._is_unattended = tokens, is_unattended
        self._is_continued = is_continued
        self._trails: list[Trail] = []

    async def __aenter__(self) -> Self:
        self._give_up_at = asyncio.get_running_loop().time() + self._patience_s
        self.client: GatewayClient = await self.access.connect()
        if self._tokens:
            await self.client.follow_tokens()
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        progress: Progress | None = getattr(self, "progress", None)
        if progress and not failure and (progress.asks or (self._is_continued and progress.ending)):
            self.trail.keep()
        for trail in self._trails:
            trail.close()

    def watch(self, conversation_id: str) -> None:
        index = self.access.gateway.index
        self.trail = Trail(self.client, index, conversation_id, tokens=self._tokens)
        self._trails.append(self.trail)

    async def find(self, *request_ids: str) -> bool:
        """Go to the start of the latest turn of these requests, if there is one."""
        return await self.trail.load(turns.named, *request_ids) and self._rejoin()

    async def find_event(self, seq: int) -> bool:
        """Go to the start of the turn that this event is in, if there is one."""
        return await self.trail.load(turns.holding, seq) and self._rejoin()

    def recall(self, is_wanted: Callable[[e.Event], bool]) -> bool:
        """Go to the start of a turn that this replica has just served, with no wait for the index.

        Its latest events may be missing, and then arrive as new ones.
        """
        return self.trail.recall(is_wanted) and self._rejoin()

    async def prepare(self, request: Fork | Append) -> None:
        """Return once it has taken effect, so that no message goes ahead without it."""
        self._renew_patience()
        await self.client.send(request)
        while True:
            item = await self.trail.pull(self._give_up_at)
            if item.request_id == request.request_id:
                if isinstance(item, e.RequestRejected):
                    raise TurnError(item.error)
                if isinstance(item, e.ConversationAppended | e.ConversationForked):
                    return
                if isinstance(item, e.RequestRepeated) and item.ended:
                    return

    async def start(self, message: Message, before: Sequence[Answer] = ()) -> None:
        """Go to the start of the message's turn, which an earlier request may have begun.

        Raises:
            TurnError: The message was refused, or an answer `before` it was too large.
        """
        self._renew_patience()
        await self._send([*before, message])
        own = {request.request_id for request in before}
        while True:
            item = await self.trail.pull(self._give_up_at)
            if isinstance(item, e.RequestRejected):
                if item.request_id in own and item.error.code == e.ErrorCode.TOO_LARGE:
                    raise TurnError(item.error)
            elif item.request_id != message.request_id:
                continue
            elif isinstance(item, e.TurnStarted):
                overtaking = [each for each in self.trail.ahead if isinstance(each, e.Token)]
                self.trail.ahead = deque(overtaking)
                return self._begin(item)
            elif isinstance(item, e.RequestRepeated):
                if await self.find(item.request_id):
                    return None
                if item.ended:
                    raise failure_of(item.outcome)
            elif isinstance(item, e.Terminal):
                raise failure_of(item)

    async def answer(self, answers: Sequence[Answer]) -> None:
        """Send those whose calls still wait, and return once they have been taken.

        Raises:
            TurnError: One was refused, or its call had come to an end that contradicts it.
        """
        self._renew_patience()
        for answer in answers:
            _require_agreement(answer, self.outcome_of(answer.call_id))
        unsent = [answer for answer in answers if not self.outcome_of(answer.call_id)]
        self._is_late &= not unsent
        await self._send(unsent)
        waiting = {answer.call_id: answer for answer in unsent}
        while waiting:
            item = await self.trail.pull(self._give_up_at)
            if isinstance(item, Outcome) and item.call_id in waiting:
                _require_agreement(waiting.pop(item.call_id), item)
            own = (answer.request_id for answer in waiting.values())
            if isinstance(item, e.RequestRejected) and item.request_id in own:
                raise TurnError(item.error)

    async def cancel(self) -> None:
        """Return once the turn has ended, whether through this or by itself."""
        self._renew_patience()
        for request_id in self.progress.open_turns:
            await self.client.send(
                Cancel(conversation_id=self.trail.conversation_id, request_id=request_id)
            )
            while True:
                item = await self.trail.pull(self._give_up_at)
                has_ended = isinstance(item, e.Terminal | e.RequestRejected)
                if has_ended and item.request_id == request_id:
                    break

    def outcome_of(self, call_id: str) -> Outcome | None:
        """Among the events ahead."""
        ahead = self.trail.ahead
        return next((i for i in ahead if isinstance(i, Outcome) and i.call_id == call_id), None)

    def result(self, call_id: str, **fields: object) -> ClientResult:
        return self._signed(ClientResult, call_id=call_id, **fields)

    def decision(self, call_id: str, *, approve: bool, **fields: object) -> Approval:
        by, decision = client_principal(self.access.client), "approve" if approve else "reject"
        return self._signed(Approval, call_id=call_id, decision=decision, **{"by": by} | fields)

    def name_for(self, agent: str | None) -> str | None:
        """What a message names to stay with a conversation's agent.

        One that the client may not name was handed to, and gets the messages that name none.
        """
        return agent if agent in self.access.gateway.config.agents_of(self.access.client) else None

    @property
    def is_worth_retrying(self) -> bool:
        """Whether the turn is known to have failed, for a passing cause and before any call."""
        own = [item for item in self.trail.ahead if self.progress.concerns(item)]
        has_failed = any(isinstance(item, e.TurnFailed) and item.error.retryable for item in own)
        return has_failed and not any(isinstance(item, e.ToolFinished) for item in own)

    @property
    def is_over(self) -> bool:
        """Whether the turn has paused or ended."""
        return bool(self.progress.ending or self.progress.asks)

    def stored(self) -> Iterator[Item]:
        """Yield what has happened already, up to the next pause or the end."""
        while self.trail.ahead and not self.is_over:
            yield from self._take(self.trail.ahead.popleft())

    async def items(self) -> AsyncIterator[Item]:
        """Yield what happens, up to the next pause or the end."""
        while True:
            for item in self.stored():
                if self._is_unattended and isinstance(item, e.ApprovalRequested):
                    await self._reject(item)
                yield item
            if self.is_over:
                return
            if self._is_late:
                for item in await self._text_so_far():
                    yield item
            await self.trail.pull(self._give_up_at if self._is_unattended else None)

    def _take(self, item: e.Event | e.Token) -> Sequence[Item]:
        if isinstance(item, e.ConversationErased):
            raise RefusalError("cancelled", "The conversation was erased.")
        if item.request_id is None or not self.progress.concerns(item):
            return []
        if not isinstance(item, e.Token):
            self.progress.take(item)
        if self._is_unattended and isinstance(item, e.ApprovalRequested):
            self.progress.hand_out([item])
        self.has_called |= isinstance(item, e.ToolCalled) and bool(item.executor)
        items = self._orders[item.request_id].around(item)
        if isinstance(item, e.StepFinished) and item.problem:
            items = items[items.index(item) :]  # There is no use in completing its text.
        # An event may release early text, and text must not pass what is held back.
        held, fresh = self._early, list[Item](items)
        return self._hold_early(held + fresh if isinstance(item, e.Token) else fresh + held)

    def _hold_early(self, items: list[Item]) -> list[Item]:
        ready: list[Item] = []
        self._early = []
        for each in items:
            is_early = isinstance(each, e.Token | TokensDiscarded) and self.progress.is_early(each)
            (self._early if is_early else ready).append(each)
        return ready

    def _rejoin(self) -> bool:
        started = self.trail.ahead.popleft()
        assert isinstance(started, e.TurnStarted)
        self._begin(started)
        self._is_late = self._tokens
        return True

    async def _text_so_far(self) -> list[Item]:
        self._is_late, items = False, list[Item]()
        for request_id in self.progress.open_turns:
            turn = self.trail.conversation_id, request_id
            earlier = await self.client.earlier_tokens.read(*turn, self.progress.writing_since)
            items += self._orders[request_id].catch_up(earlier)
        return items

    def _begin(self, started: e.TurnStarted) -> None:
        self.progress, self._orders = Progress(started), defaultdict[str, TokenOrder](TokenOrder)
        self._early = []
        self._is_late = False
        """Whether text may have been written before the watch began."""

    def _renew_patience(self) -> None:
        if not self._is_unattended:
            self._give_up_at = asyncio.get_running_loop().time() + self._patience_s

    async def _reject(self, ask: e.ApprovalRequested) -> None:
        if not self.outcome_of(ask.call_id):
            why = {"by": "gateway", "reason": _NO_ONE_TO_ASK, "groups": ask.approvers or []}
            await self.client.send(self.decision(ask.call_id, approve=False, **why))

    async def _send(self, requests: Sequence[Request]) -> None:
        """Several go in one batch, in order."""
        if len(requests) == 1:
            await self.client.send(requests[0])
        elif requests:
            await asyncio.gather(*map(self.client.send, requests))

    def _signed(self, kind: type[A], **fields: object) -> A:
        """Its `request_id` follows from what it says, which tells a repeat from another answer."""
        fields |= {"conversation_id": self.trail.conversation_id}
        return kind.model_validate(fields | {"request_id": digest(fields)})


def digest(value: object, chars: int = 24) -> str:
    return hashlib.sha256(to_json(value)).hexdigest()[:chars]


def failure_of(ending: e.Terminal | None) -> TurnError:
    if isinstance(ending, e.TurnFailed):
        return TurnError(ending.error)
    if isinstance(ending, e.TurnCancelled):
        return RefusalError("cancelled", f"The turn was {ending.reason}.")
    return RefusalError("not_found", "This turn was erased, or its events have expired.")


def _require_agreement(answer: Answer, outcome: Outcome | None) -> None:
    """A decision stands if someone else has made the same one, such as in the console."""
    if outcome is None or outcome.decision_id == answer.request_id:
        return
    has_run = isinstance(outcome, e.ToolCalled)
    if (
        isinstance(answer, Approval)
        and has_run == (answer.decision == "approve")
        and answer.arguments in (None, getattr(outcome, "arguments", None))
    ):
        return
    if isinstance(outcome, e.ToolCalled):
        fate = "was approved by another decision"
    elif isinstance(answer, ClientResult) and outcome.decision_id:
        fate = "has another result already"
    else:
        fate = f"had ended with the status `{outcome.status}` before this answer came"
    raise RefusalError("not_applicable", f"The call of {outcome.tool!r} {fate}.")
