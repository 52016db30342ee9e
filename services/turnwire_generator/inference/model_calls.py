"""Model calls: a slot for each, and retries until the conversation says stop.

Any input that is fed may end the step that feeds it, so a step looks whether it still has its
task after each.
"""

import asyncio
import os
import random
import time
from collections.abc import Callable, Coroutine
from typing import Any

import structlog

from turnwire.runtime.traceparent import child_of
from turnwire_generator.conversation import Address
from turnwire_generator.conversation.commands import AbortModel, AskModel, CallModel
from turnwire_generator.conversation.inputs import (
    AttemptFailed,
    AttemptLost,
    Input,
    ModelAnswered,
    ModelFailed,
    PromptRefused,
    SlotGranted,
)
from turnwire_generator.conversation.transition import RunningCall
from turnwire_generator.inference.fallback import ServedModel, Step, vacate
from turnwire_generator.inference.tokens import TokenPublisher
from turnwire_generator.models import ModelError
from turnwire_generator.telemetry.attempts import Attempt
from turnwire_generator.telemetry.observer import Observer
from turnwire_schemas.events import Error, ErrorCode

log = structlog.get_logger()

_FIRST_BACKOFF_S = 0.2
_MAX_BACKOFF_S = 5.0


class _Step(Step, eq=False, kw_only=True):
    """All that a waiting turn keeps in memory here. A burst makes a hundred thousand."""

    owner: "ModelCalls"
    address: Address
    thread: str
    call: CallModel | None = None
    backoff_s: float = _FIRST_BACKOFF_S
    attempt: Attempt | None = None
    """The latest, unless it has been answered or is known to be lost."""
    streamed: list[str] | None = None

    def run(self) -> Coroutine[Any, Any, None]:
        return self.owner.run(self)


class ModelCalls:
    """One partition's turns and sub-agents that are in a queue or at a model."""

    def __init__(
        self,
        partition: int,
        models: dict[str, ServedModel],
        tokens: TokenPublisher,
        observer: Observer,
        feed: Callable[[Address, Input], object],
    ) -> None:
        self._partition = partition
        self._models = models
        self._tokens = tokens
        self._observer = observer
        self._feed = feed
        self._steps: dict[tuple[Address, str], _Step] = {}
        self._ending: _Step | None = None
        """The step whose outcome is being fed."""

    def obey(self, address: Address, command: AskModel | CallModel | AbortModel) -> None:
        key = address, command.thread
        if isinstance(command, CallModel):
            self._steps[key].call = command
        elif isinstance(command, AbortModel):
            if step := self._steps.pop(key, None):
                if step.streamed:  # Or a cancel would make the reply free.
                    step.at.charge(step, round(step.estimate))
                step.end()
        elif key not in self._steps:
            self._steps[key] = step = self._new_step(address, command)
            step.begin()

    def running_call(self, address: Address, thread: str) -> RunningCall | None:
        step = self._steps.get((address, thread)) or self._ending
        if not (step and step.attempt and (step.address, step.thread) == (address, thread)):
            return None
        return RunningCall(step.attempt.start, "".join(step.streamed or ()))

    def abort_all(self) -> None:
        steps, self._steps = self._steps.values(), {}
        vacate(steps)
        for step in steps:
            step.end()

    def _new_step(self, address: Address, asked: AskModel) -> _Step:
        models, last = [self._models[name] for name in asked.models], self._ending
        # A prompt that is being fitted to a fallback must not go back to the model that failed it.
        goes_on = last and (last.address, last.thread) == (address, asked.thread)
        return _Step(
            client=address.client,
            user=asked.user,
            midway=asked.midway,
            models=models,
            at=models[0],
            failures=last.failures if last and goes_on else None,
            owner=self,
            address=address,
            thread=asked.thread,
        )

    async def run(self, step: _Step) -> None:
        task, step.call = step.task, None
        self._tell_of_loss(step, "It stalled, so the step moved to another model.")
        self._feed(step.address, SlotGranted(step.at.name, thread=step.thread))
        outcome = await self._persist(step, step.call) if step.call and step.task else None
        if outcome:
            await step.at.quotas.throttle.rested(step.client)
        if step.task is not task:
            return
        # The outcome may ask again. That step joins before the slot is free, so it can have it.
        del self._steps[step.address, step.thread]
        if outcome:
            self._ending = step
            self._feed(step.address, outcome)
            self._ending = None
        step.end()

    async def _persist(self, step: _Step, call: CallModel) -> Input | None:
        """Return None if the step has moved or ended.

        A retry keeps its slot, so that an outage leaves the rest of the line alone.
        """
        traceparent = call.turn.ticket.traceparent
        while True:
            try:
                return await self._attempt(step, call)
            except ModelError as error:
                if not error.outage:
                    return _failed(call, error.code, str(error))
                step.note_failure(error, was_streamed=_is_streamed(call))
                cause = error
            except Exception:
                log.exception("A model call broke", traceparent=traceparent)
                return _failed(call, ErrorCode.INTERNAL, "The model call broke. The log says why.")
            if not (model := step.best()) and (fault := step.lasting_fault()):
                return _failed(call, fault.code, str(fault))
            self._tell_of_loss(step, str(cause))
            if not step.task:
                return None
            model = model or await self._back_off(step, call, cause)
            if model is not step.at:
                if model:
                    step.go_to(model)
                return None

    def _tell_of_loss(self, step: _Step, cause: str) -> None:
        if attempt := step.attempt:
            turn, step.attempt, step.streamed = attempt.call.turn, None, None
            ids = turn.ticket.request_id, turn.step
            lost = AttemptLost(*ids, attempt.model, attempt.start, cause, thread=step.thread)
            self._feed(step.address, lost)

    async def _back_off(
        self, step: _Step, call: CallModel, cause: ModelError
    ) -> ServedModel | None:
        """Return the model to try next, or None if the conversation has given up."""
        ticket, waiting_room = call.turn.ticket, step.waiting_room()
        if step.backoff_s == _FIRST_BACKOFF_S:
            log.warning("Retrying a model call", cause=str(cause), traceparent=ticket.traceparent)
        failed = AttemptFailed(ticket.request_id, call.turn.step, str(cause), thread=call.thread)
        self._feed(step.address, failed)
        if not step.task:
            return None
        pause_s = max(step.asked_pause_s(waiting_room), step.backoff_s * random.uniform(0.5, 1))
        step.backoff_s = min(2 * step.backoff_s, _MAX_BACKOFF_S)
        await asyncio.sleep(pause_s)
        step.failures = None
        return step.best() or waiting_room

    async def _attempt(self, step: _Step, call: CallModel) -> Input:
        turn, served, attempt_id = call.turn, step.at, os.urandom(10).hex()
        traceparent, asked_at = child_of(turn.ticket.traceparent), time.monotonic()
        attempt = Attempt(call, served.name, step.client, traceparent, time.time())
        ids, on_text = (turn.ticket.request_id, turn.step), None
        step.attempt = attempt
        if _is_streamed(call):
            step.streamed = streamed = []
            publish = self._tokens.open(step.address, self._partition, turn, attempt_id)

            def on_text(text: str) -> None:
                attempt.first_text_at = attempt.first_text_at or time.time()
                streamed.append(text)
                publish(text)

        def on_chunk() -> None:
            attempt.got_chunk()
            served.health.heard()

        task, step.is_being_answered = step.task, True
        try:
            answer = await served.model.answer(
                call.prompt,
                traceparent=traceparent,
                tracestate=turn.ticket.tracestate,
                priority=step.priority,
                on_text=on_text,
                on_server=attempt.goes_to,
                on_chunk=on_chunk,
            )
        except BaseException as error:
            self._observer.attempts.ended(attempt, error)
            if step.task is task:
                step.is_being_answered = False
            if isinstance(error, ModelError) and error.is_overflow and not attempt.first_text_at:
                self._tell_of_loss(step, str(error))
                return PromptRefused(*ids, str(error), error.stated_window, thread=call.thread)
            raise
        self._observer.attempts.ended(attempt, answer)
        served.charge(step, answer.tokens.input + answer.tokens.output)
        served.health.answered(asked_at)
        was_streamed, step.attempt = bool(attempt.first_text_at), None
        return ModelAnswered(
            *ids, attempt_id, attempt.start, answer, was_streamed, thread=call.thread
        )


def _is_streamed(call: CallModel) -> bool:
    return call.turn.stream and not call.is_private


def _failed(call: CallModel, code: ErrorCode, message: str) -> ModelFailed:
    request_id, error = call.turn.ticket.request_id, Error.of(code, message)
    return ModelFailed(request_id, call.turn.step, error, thread=call.thread)
