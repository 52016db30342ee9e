"""A configuration's models, asked as the generator asks them, but never for long in vain."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from itertools import count
from pathlib import Path

from turnwire_generator.conversation.commands import CallModel
from turnwire_generator.models import Model, ModelError
from turnwire_generator.prompt import Answer
from turnwire_schemas.config import Config, ModelConfig

_FIRST_BACKOFF_S = 0.2
_MAX_BACKOFF_S = 5.0
_MAX_WAIT_S = 60
_ATTEMPTS_AT_FIRST = 4
_ATTEMPTS = 12
"""Once a model has answered, a fault is more likely to pass."""
_REFUSALS_AT_FIRST = 10
"""So many before any answer are no turn's fault, but a wrong key or name."""


class Models:
    """Each is opened when it is first asked, so one that no turn needs may lack its key."""

    def __init__(self, configs: dict[str, ModelConfig], opened: AsyncExitStack) -> None:
        self.is_one_down = False
        self._configs = configs
        self._opened = opened
        self._models: dict[str, Model] = {}
        self._slots = {name: asyncio.Semaphore(c.concurrency) for name, c in configs.items()}
        self._answered: set[str] = set()
        self._refusals = Counter[str]()
        self._down: dict[str, ModelError] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, configs: dict[str, ModelConfig]) -> AsyncIterator["Models"]:
        async with AsyncExitStack() as opened:
            yield cls(configs, opened)

    async def ask(self, name: str, call: CallModel) -> tuple[Answer, float]:
        """Return the answer, and the seconds that it took once it had a slot.

        Raises:
            ModelError: The prompt was refused, or the model is down.
        """
        if name not in self._models:
            self._models[name] = Model(self._configs[name])
            self._opened.push_async_callback(self._models[name].close)
        async with self._slots[name]:
            attempts = count(1)
            while name not in self._down:
                start, traceparent = time.monotonic(), call.turn.ticket.traceparent
                try:
                    answer = await self._models[name].answer(call.prompt, traceparent=traceparent)
                except ModelError as error:
                    await self._recover(name, error, next(attempts))
                else:
                    self._answered.add(name)
                    return answer, time.monotonic() - start
        raise ModelError(self._down[name].code, f"The model {name!r} is down. {self._down[name]}")

    async def _recover(self, name: str, error: ModelError, attempt: int) -> None:
        if not error.retryable:
            if not (error.is_overflow or name in self._answered):
                self._refusals[name] += 1
                self.is_one_down |= self._refusals[name] >= _REFUSALS_AT_FIRST
            raise error
        if attempt >= (_ATTEMPTS if name in self._answered else _ATTEMPTS_AT_FIRST):
            self._down[name], self.is_one_down = error, True
        else:
            backoff_s = min(_FIRST_BACKOFF_S * 2 ** (attempt - 1), _MAX_BACKOFF_S)
            asked_s = min(error.retry_after_s or 0, _MAX_WAIT_S)
            await asyncio.sleep(max(asked_s, backoff_s * random.uniform(0.5, 1)))


def first_choices(config: Config) -> dict[str, ModelConfig]:
    """Those that a replay asks. A spare one's answers would pass for the first's."""
    names = [agent.model[0] for agent in config.agents.values()]
    names += [a.summarize for a in config.agents.values() if isinstance(a.summarize, str)]
    return {name: config.models[name] for name in names}


@contextmanager
def served(config: Config, *, project: Path, logs: Path) -> Iterator[Config]:
    """Run the `local` models. Give the configuration as a generator would see it."""
    models = dict(config.models)
    with ExitStack() as running:
        for number, (name, model) in enumerate(first_choices(config).items()):
            if model.local:
                # It needs the `local` extra, which a replay on a server's model does not.
                from turnwire_ops.local.models import LocalModel

                logs.mkdir(parents=True, exist_ok=True)
                local = LocalModel(model, log=logs / f"replay-{model.engine}-{number}.log")
                models[name] = running.enter_context(local).resolve(model)
            else:
                models[name] = model.with_files_in(project)
        yield config.model_copy(update={"models": models})
