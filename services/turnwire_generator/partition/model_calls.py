"""Model calls: a limit for each model, and retries until the conversation says stop."""

import asyncio
import os
import random
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import structlog

from turnwire.tracing import child_of
from turnwire_generator.conversation import Address
from turnwire_generator.conversation.commands import AbortModel, AskModel, CallModel
from turnwire_generator.conversation.inputs import (
    Input,
    ModelAnswered,
    ModelFailed,
    ModelFaulted,
    SlotGranted,
)
from turnwire_generator.models import Model, ModelError
from turnwire_generator.observer import Attempt, Observer
from turnwire_generator.partition.tokens import TokenPublisher
from turnwire_schemas.events import Error, ErrorCode

log = structlog.get_logger()

_FIRST_BACKOFF_S = 0.2
_MAX_BACKOFF_S = 5.0


class ModelLine:
    """The turns of all partitions that wait for one model. Each costs a few hundred bytes here."""

    def __init__(self, model: Model, limit: int) -> None:
        self.model = model
        self.running: set[asyncio.Task[None]] = set()
        self.limit = limit
        self._midway: deque[Callable[[], asyncio.Task[None] | None]] = deque()
        self._fresh: deque[Callable[[], asyncio.Task[None] | None]] = deque()

    def __len__(self) -> int:
        return len(self._midway) + len(self._fresh)

    def join(self, start: Callable[[], asyncio.Task[None] | None], *, midway: bool) -> None:
        """`start` is called once there is room. It returns nothing if it is no longer wanted."""
        (self._midway if midway else self._fresh).append(start)
        self._fill()

    def _fill(self) -> None:
        while len(self.running) < self.limit and (line := self._midway or self._fresh):
            if task := line.popleft()():
                self.running.add(task)
                task.add_done_callback(self._release)

    def _release(self, task: asyncio.Task[None]) -> None:
        self.running.discard(task)
        self._fill()


@dataclass(slots=True, eq=False)
class _Place:
    task: asyncio.Task[None] | None = None
    call: CallModel | None = None


class ModelCalls:
    """One partition's conversations that are in a line or at a model."""

    def __init__(
        self,
        partition: int,
        lines: dict[str, ModelLine],
        tokens: TokenPublisher,
        observer: Observer,
        feed: Callable[[Address, Input], None],
    ) -> None:
        self._partition = partition
        self._lines = lines
        self._tokens = tokens
        self._observer = observer
        self._feed = feed
        self._places: dict[Address, _Place] = {}

    def obey(self, address: Address, command: AskModel | CallModel | AbortModel) -> None:
        if isinstance(command, CallModel):
            self._places[address].call = command
        elif isinstance(command, AbortModel):
            self._abort(address)
        elif address not in self._places:
            place = self._places[address] = _Place()
            line = self._lines[command.model]
            line.join(partial(self._start, address, place, line.model), midway=command.midway)

    def abort_all(self) -> None:
        for address in list(self._places):
            self._abort(address)

    def _abort(self, address: Address) -> None:
        place = self._places.pop(address, None)
        if place and place.task:
            place.task.cancel()

    def _start(self, address: Address, place: _Place, model: Model) -> asyncio.Task[None] | None:
        if self._places.get(address) is place:
            place.task = asyncio.create_task(self._run(address, place, model))
        return place.task

    async def _run(self, address: Address, place: _Place, model: Model) -> None:
        self._feed(address, SlotGranted())
        outcome = place.call and await self._persist(address, place.call, model)
        # The place is given up first, as the outcome may ask for a new one.
        if self._places.get(address) is place:
            del self._places[address]
            if outcome:
                self._feed(address, outcome)

    async def _persist(self, address: Address, call: CallModel, model: Model) -> Input:
        """A retry keeps its slot, so that an outage leaves the rest of the line alone."""
        ticket, step, backoff_s = call.turn.ticket, call.turn.step, _FIRST_BACKOFF_S
        while True:
            try:
                return await self._attempt(address, call, model)
            except ModelError as error:
                if not error.retryable:
                    return ModelFailed(ticket.request_id, step, Error.of(error.code, str(error)))
                cause, asked_s = str(error), error.retry_after_s or 0
            except Exception:
                log.exception("A model call broke", traceparent=ticket.traceparent)
                failure = Error.of(ErrorCode.INTERNAL, "The model call broke. The log says why.")
                return ModelFailed(ticket.request_id, step, failure)
            if backoff_s == _FIRST_BACKOFF_S:
                log.warning("Retrying a model call", cause=cause, traceparent=ticket.traceparent)
            self._feed(address, ModelFaulted(ticket.request_id, step, cause))
            await asyncio.sleep(max(asked_s, backoff_s * random.uniform(0.5, 1)))
            backoff_s = min(2 * backoff_s, _MAX_BACKOFF_S)

    async def _attempt(self, address: Address, call: CallModel, model: Model) -> ModelAnswered:
        turn, attempt_id = call.turn, os.urandom(10).hex()
        attempt = Attempt(call, model, child_of(turn.ticket.traceparent), time.time())
        on_text = None
        if turn.stream:
            publish = self._tokens.writer(address, self._partition, turn, attempt_id)

            def on_text(text: str) -> None:
                attempt.first_text_at = attempt.first_text_at or time.time()
                publish(text)

        try:
            answer = await model.answer(
                call.prompt, traceparent=attempt.traceparent, on_text=on_text
            )
        except BaseException as error:
            self._observer.attempt_ended(attempt, error)
            raise
        self._observer.attempt_ended(attempt, answer)
        return ModelAnswered(turn.ticket.request_id, turn.step, attempt_id, attempt.start, answer)
