"""Model calls: a limit for each model, and retries until the conversation says stop."""

import asyncio
import os
import random
import time
from collections import deque
from collections.abc import Callable

import structlog
from msgspec import Struct

from turnwire.runtime.traceparent import child_of
from turnwire_generator.conversation import Address
from turnwire_generator.conversation.commands import AbortModel, AskModel, CallModel
from turnwire_generator.conversation.inputs import (
    AttemptFailed,
    Input,
    ModelAnswered,
    ModelFailed,
    PromptRefused,
    SlotGranted,
)
from turnwire_generator.inference.tokens import TokenPublisher
from turnwire_generator.models import Model, ModelError
from turnwire_generator.telemetry.observer import Attempt, Observer
from turnwire_schemas.events import Error, ErrorCode

log = structlog.get_logger()

_FIRST_BACKOFF_S = 0.2
_MAX_BACKOFF_S = 5.0


class _Place(Struct, eq=False):
    """All that a waiting turn keeps in memory here. A burst makes a hundred thousand."""

    owner: "ModelCalls"
    address: Address
    thread: str
    task: asyncio.Task[None] | None = None
    call: CallModel | None = None


class ModelQueue:
    """The turns of all partitions that wait for one model."""

    def __init__(self, model: Model, limit: int) -> None:
        self.running: set[asyncio.Task[None]] = set()
        self.limit = limit
        self._model = model
        self._midway: deque[_Place] = deque()
        self._fresh: deque[_Place] = deque()

    def __len__(self) -> int:
        return len(self._midway) + len(self._fresh)

    def join(self, place: _Place, *, midway: bool) -> None:
        (self._midway if midway else self._fresh).append(place)
        self._fill()

    def _fill(self) -> None:
        while len(self.running) < self.limit and (line := self._midway or self._fresh):
            place = line.popleft()
            if place.owner.holds(place):
                place.task = asyncio.create_task(place.owner.run(place, self._model))
                place.task.add_done_callback(self._release)
                self.running.add(place.task)

    def _release(self, task: asyncio.Task[None]) -> None:
        self.running.discard(task)
        self._fill()


class ModelCalls:
    """One partition's turns and sub-agents that are in a queue or at a model."""

    def __init__(
        self,
        partition: int,
        queues: dict[str, ModelQueue],
        tokens: TokenPublisher,
        observer: Observer,
        feed: Callable[[Address, Input], object],
    ) -> None:
        self._partition = partition
        self._queues = queues
        self._tokens = tokens
        self._observer = observer
        self._feed = feed
        self._places: dict[tuple[Address, str], _Place] = {}

    def obey(self, address: Address, command: AskModel | CallModel | AbortModel) -> None:
        key = address, command.thread
        if isinstance(command, CallModel):
            self._places[key].call = command
        elif isinstance(command, AbortModel):
            self._abort(key)
        elif key not in self._places:
            place = self._places[key] = _Place(self, *key)
            self._queues[command.models[0]].join(place, midway=command.midway)

    def abort_all(self) -> None:
        for key in list(self._places):
            self._abort(key)

    def _abort(self, key: tuple[Address, str]) -> None:
        place = self._places.pop(key, None)
        if place and place.task:
            place.task.cancel()

    def holds(self, place: _Place) -> bool:
        return self._places.get((place.address, place.thread)) is place

    async def run(self, place: _Place, model: Model) -> None:
        address = place.address
        self._feed(address, SlotGranted(thread=place.thread))
        outcome = place.call and await self._persist(address, place.call, model)
        # The place is given up first, as the outcome may ask for a new one.
        if self.holds(place):
            del self._places[address, place.thread]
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
                    return ModelFailed(
                        ticket.request_id,
                        step,
                        Error.of(error.code, str(error)),
                        thread=call.thread,
                    )
                cause, asked_s = str(error), error.retry_after_s or 0
            except Exception:
                log.exception("A model call broke", traceparent=ticket.traceparent)
                failure = Error.of(ErrorCode.INTERNAL, "The model call broke. The log says why.")
                return ModelFailed(ticket.request_id, step, failure, thread=call.thread)
            if backoff_s == _FIRST_BACKOFF_S:
                log.warning("Retrying a model call", cause=cause, traceparent=ticket.traceparent)
            self._feed(address, AttemptFailed(ticket.request_id, step, cause, thread=call.thread))
            await asyncio.sleep(max(asked_s, backoff_s * random.uniform(0.5, 1)))
            backoff_s = min(2 * backoff_s, _MAX_BACKOFF_S)

    async def _attempt(self, address: Address, call: CallModel, model: Model) -> Input:
        turn, attempt_id = call.turn, os.urandom(10).hex()
        attempt = Attempt(call, model, child_of(turn.ticket.traceparent), time.time())
        step, on_text = (turn.ticket.request_id, turn.step), None
        if turn.stream and not call.is_private:
            publish = self._tokens.open(address, self._partition, turn, attempt_id)

            def on_text(text: str) -> None:
                attempt.first_text_at = attempt.first_text_at or time.time()
                publish(text)

        try:
            answer = await model.answer(
                call.prompt,
                traceparent=attempt.traceparent,
                tracestate=turn.ticket.tracestate,
                on_text=on_text,
                on_server=attempt.goes_to,
                on_chunk=attempt.got_chunk,
            )
        except BaseException as error:
            self._observer.attempt_ended(attempt, error)
            if isinstance(error, ModelError) and error.is_overflow and not attempt.first_text_at:
                return PromptRefused(*step, str(error), error.stated_window, thread=call.thread)
            raise
        self._observer.attempt_ended(attempt, answer)
        return ModelAnswered(
            *step,
            attempt_id,
            attempt.start,
            answer,
            bool(attempt.first_text_at),
            thread=call.thread,
        )
