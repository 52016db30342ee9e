"""Whether a model is down, for the agents that have another.

- A failed call only raises the question, as its own prompt may be to blame. A probe, which is a
  tiny prompt of our own, answers it. Probes also find that the model is back, so no turn has to.
- One probe is under way at a time, and none while no call fails.
- A model that is down may still finish the calls that it has. Only once it has gone quiet are
  they taken from it, and never because it is rationing new ones.
"""

import asyncio
import math
import time
from collections.abc import Callable

import structlog

from turnwire_generator.models import Model, ModelError
from turnwire_generator.prompt import Prompt, UserMessage

log = structlog.get_logger()

PROBE = Prompt(instructions="", tools=(), messages=[UserMessage("Say OK.")], max_output_tokens=16)

_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 5.0
_LONGEST_RETRY_AFTER_S = 60.0
_QUIET_S = 1.0
_LONGEST_PROBE_S = 30.0
"""While it is down. A connection to a host that has since been replaced may never end."""


class Health:
    """`on_change` is called when `outage` comes or goes, and when `is_stalled` becomes true."""

    def __init__(self, name: str, model: Model, on_change: Callable[[], None]) -> None:
        self.outage: ModelError | None = None
        """Why it is down. None while it is up."""
        self.is_stalled = False
        """It is down, and the calls that it has will not end."""
        self._name = name
        self._model = model
        self._on_change = on_change
        self._heard_at = -math.inf
        self._silence: ModelError | None = None
        """A call has timed out, and no other has heard from it. Then a probe has only a moment."""
        self._down_since = 0.0
        self._streams = False
        self._is_in_doubt = False
        self._watching: asyncio.Task[None] | None = None

    def is_up(self) -> bool:
        return self.outage is None

    def close(self) -> None:
        if self._watching:
            self._watching.cancel()

    def heard(self) -> None:
        """A call has got something from it."""
        self._heard_at, self._silence = time.monotonic(), None

    def answered(self, asked_at: float) -> None:
        self.heard()
        if self.outage and asked_at >= self._down_since:
            self._come_back()

    def failed(self, error: ModelError, *, was_streamed: bool) -> None:
        self._is_in_doubt, self._streams = True, was_streamed
        if error.silent_s and time.monotonic() - self._heard_at > error.silent_s / 2:
            self._silence = error
        self._watching = self._watching or asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        pause_s = _FIRST_PAUSE_S
        while self._is_in_doubt or self.outage:
            self._is_in_doubt = False
            if error := await self._await_probe():
                self._go_down(error)
                asked_s = min(error.retry_after_s or 0, _LONGEST_RETRY_AFTER_S)
                await self._rest(max(pause_s, asked_s))
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
            else:
                self.answered(asked_at=time.monotonic())
                await asyncio.sleep(pause_s := _FIRST_PAUSE_S)
        self._watching = None

    async def _await_probe(self) -> ModelError | None:
        probe, began = asyncio.create_task(self._probe()), time.monotonic()
        try:
            while not (await asyncio.wait([probe], timeout=_QUIET_S))[0]:
                if cause := self.outage or self._silence:
                    self._go_down(cause)
                    if time.monotonic() - began > _LONGEST_PROBE_S:
                        return cause
            return probe.result()
        finally:
            probe.cancel()

    async def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self.outage and (left_s := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left_s, _QUIET_S))
            if self.outage:
                self._go_down(self.outage)

    async def _probe(self) -> ModelError | None:
        """Return why the model is down, if it is. To find fault with the probe, it must be up."""
        on_text = (lambda _: None) if self._streams else None
        try:
            await self._model.answer(PROBE, traceparent="", on_text=on_text, on_chunk=self.heard)
        except ModelError as error:
            return error if error.outage else None
        except Exception:
            log.exception("A probe broke", model=self._name)
        return None

    def _go_down(self, cause: ModelError) -> None:
        before, now = (bool(self.outage), self.is_stalled), time.monotonic()
        if not self.outage:
            log.error("A model is down", model=self._name, cause=str(cause))
            self._down_since = now
        self.outage = cause
        self.is_stalled = cause.outage != "rationing" and now - self._heard_at >= _QUIET_S
        if (True, self.is_stalled) != before:
            self._on_change()

    def _come_back(self) -> None:
        log.warning("A model is back", model=self._name)
        self.outage, self.is_stalled = None, False
        self._on_change()
