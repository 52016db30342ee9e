"""Keeps each step at the best of its agent's models: the first that is up and has not failed it.

- A step has a place at one model at a time, so each model's limit holds.
- When a model goes down or comes back, the steps that wait move at once. A step that is being
  answered moves only from a model that has stalled.
- With no such model, a step waits at one whose outage can pass by itself, and soonest.
- A step with one model is in none of the books that are kept here, and causes no probe.
"""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from turnwire_generator.inference.health import Health
from turnwire_generator.inference.queue import ModelQueue, Place
from turnwire_generator.inference.quotas import Quotas
from turnwire_generator.models import Model, ModelError


class ServedModel(ModelQueue):
    """A model, with its queue and its health."""

    def __init__(self, name: str, model: Model, limit: int, quotas: Quotas) -> None:
        super().__init__(limit, quotas)
        self.name = name
        self.model = model
        self.health = Health(name, model, self._move_steps)
        self.tasks: set[asyncio.Task[None]] = set()
        """Those of the steps that have a slot."""
        self.movable: dict[Step, None] = {}
        """The steps that have it among several models, wherever they are now, oldest first."""

    def __bool__(self) -> bool:
        """A model is there even while its queue is empty."""
        return True

    def _move_steps(self) -> None:
        moves = {}
        for step in self.movable:
            if step.failures and self.health.is_up():
                step.failures.pop(self, None)
            may_move = not step.is_being_answered or step.at.health.is_stalled
            if may_move and (best := step.best()) and best is not step.at:
                moves[step] = best
        vacate(moves)
        for step, best in moves.items():
            step.go_to(best)


class Step(Place, eq=False, kw_only=True):
    """One step's place, at whichever of its models."""

    models: list[ServedModel]
    at: ServedModel
    failures: dict[ServedModel, ModelError] | None = None
    """Since it last waited."""
    task: asyncio.Task[None] | None = None
    is_being_answered: bool = False

    def run(self) -> Coroutine[Any, Any, None]:
        """Use the slot. This is cancelled if the step moves, and then called anew."""
        raise NotImplementedError

    def start(self) -> None:
        self.task = asyncio.create_task(self.run())
        self.at.tasks.add(self.task)
        self.task.add_done_callback(self.at.tasks.discard)

    def begin(self) -> None:
        if len(self.models) > 1:
            self.at = self.best() or self.waiting_room()
            for model in self.models:
                model.movable[self] = None
        self.at.join(self)

    def end(self) -> None:
        for model in self.models:
            model.movable.pop(self, None)
        self.vacate()

    def vacate(self) -> None:
        if self.task and self.task is not asyncio.current_task():
            self.task.cancel()
        self.task, self.is_being_answered = None, False
        self.at.leave(self)

    def go_to(self, model: ServedModel) -> None:
        self.vacate()
        self.at = model
        model.join(self)

    def note_failure(self, error: ModelError, *, was_streamed: bool) -> None:
        self.failures = {**(self.failures or {}), self.at: error}
        self.midway = True  # It has waited once already.
        if len(self.models) > 1:
            self.at.health.failed(error, was_streamed=was_streamed)

    def best(self) -> ServedModel | None:
        return next((model for model in self.models if not self._fault(model)), None)

    def waiting_room(self) -> ServedModel:
        return min(
            filter(self._may_recover, self.models), key=self.asked_pause_s, default=self.models[0]
        )

    def asked_pause_s(self, model: ServedModel) -> float:
        return ((fault := self._fault(model)) and fault.retry_after_s) or 0

    def lasting_fault(self) -> ModelError | None:
        """The first model's fault, if waiting would help with none of them."""
        return None if any(map(self._may_recover, self.models)) else self._fault(self.models[0])

    def _may_recover(self, model: ServedModel) -> bool:
        return not (fault := self._fault(model)) or fault.retryable

    def _fault(self, model: ServedModel) -> ModelError | None:
        return (self.failures or {}).get(model) or model.health.outage


def vacate(steps: Iterable[Step]) -> None:
    """Those that wait go first, or each would be given the slot of the one before it."""
    for step in sorted(steps, key=lambda step: step.has_slot):
        step.vacate()
