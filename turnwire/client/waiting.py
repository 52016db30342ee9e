"""Which event answers a request, and how long its sender waits for that."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

from turnwire.client.feed import Gap, Watch
from turnwire.errors import NoAnswerError, TurnError
from turnwire_schemas.events import (
    Error,
    ErrorCode,
    Event,
    Terminal,
    Token,
    TurnCancelled,
    TurnCompleted,
    TurnFailed,
)
from turnwire_schemas.requests import (
    Append,
    Approval,
    Cancel,
    ClientResult,
    Erase,
    Fork,
    Message,
    Request,
    Settle,
)

T = TypeVar("T")
Submitted = Append | Approval | ClientResult | Cancel | Erase | Fork | Settle
"""The requests that start no turn."""

GRACE_S = 3
"""How long after a deadline the generator's own word on it may take to arrive."""
_ANSWERS = {
    "append": ("conversation.appended", "request.repeated"),
    "cancel": ("turn.cancelled",),
    "erase": ("conversation.erased", "request.repeated"),
    "fork": ("conversation.forked", "request.repeated"),
}


class Wait:
    """One request's wait. It has no end, unless the request has a deadline."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._give_up_at: float | None = None
        if isinstance(request, Message) and request.deadline_s:
            held_s = request.not_before.timestamp() - time.time() if request.not_before else 0
            wait_s = max(held_s, 0) + request.deadline_s + GRACE_S
            self._give_up_at = asyncio.get_running_loop().time() + wait_s

    def within_deadline(self, step: Awaitable[T]) -> Awaitable[T]:
        return self._limited(step) if self._give_up_at else step

    async def next(self, watch: Watch) -> Event | Token:
        """What has arrived is handed over even after the deadline, for a reader that is slow."""
        while True:
            item = await self.within_deadline(watch.get())
            if isinstance(item, Exception):
                raise item
            if not isinstance(item, Gap):
                return item
            if item.concerns(self._request.request_id):
                raise NoAnswerError(self._request, item.cause)

    async def _limited(self, step: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout_at(self._give_up_at):
                return await step
        except TimeoutError:
            cause = "The deadline passed with no answer: Kafka or the generator is down or behind."
            raise NoAnswerError(self._request, cause) from None


def ending_of(message: Message, item: Event | Token) -> Terminal | None:
    if item.request_id != message.request_id:
        return None
    if item.type == "request.repeated" and item.ended:
        if item.outcome is None:
            problem = "This request_id was used before, for another request or a turn now erased."
            raise TurnError(Error.of(ErrorCode.NOT_APPLICABLE, problem))
        return item.outcome
    return item if isinstance(item, Terminal) else None


def reply_in(ending: Terminal) -> TurnCompleted:
    if isinstance(ending, TurnCancelled):
        raise TurnError(Error(code="cancelled", message=ending.reason, retryable=False))
    if isinstance(ending, TurnFailed):
        raise TurnError(ending.error)
    return ending


def cancels_a_turn(request: Request) -> bool:
    """Then its `request_id` is not its own, but that turn's."""
    return isinstance(request, Cancel) and request.call_id is None


def answers(request: Submitted, event: Event) -> bool:
    is_its_own = request.request_id in (event.request_id, None)  # Only a cancel may have none.
    if event.type == "request.rejected":
        return is_its_own and not (event.call_id and cancels_a_turn(request))
    if call_id := getattr(request, "call_id", None):
        decided = getattr(event, "call_id", None), getattr(event, "decision_id", None)
        return decided == (call_id, request.request_id)
    if event.type == "request.repeated" and isinstance(request, Fork) and not event.ended:
        return False  # The first is still under way, and its event will come.
    return is_its_own and event.type in _ANSWERS[request.type]
