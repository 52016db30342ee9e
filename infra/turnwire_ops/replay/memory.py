"""One conversation's core, with its history in memory and nothing else behind it."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterator

from turnwire_generator.conversation import Address, Catalogs, Conversation, Seen, World, decide
from turnwire_generator.conversation.commands import (
    AbortModel,
    AskModel,
    CallModel,
    Command,
    Remember,
)
from turnwire_generator.conversation.inputs import (
    Input,
    ModelAnswered,
    PromptRefused,
    RequestArrived,
    SlotGranted,
)
from turnwire_generator.conversation.toolset import Toolset
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.models import ModelError
from turnwire_generator.pictures import images_of
from turnwire_generator.prompt import Answer, StoredMessage
from turnwire_schemas.config import Config
from turnwire_schemas.history import Setup

Ask = Callable[[str, CallModel], Awaitable[tuple[Answer, float]]]
"""Puts a call to the model of that name. Gives its answer, and the seconds that it took."""
Histories = defaultdict[str, dict[int, StoredMessage]]
"""Each thread's messages, by index."""


class InMemory:
    """It is its own archive. No request may wait in it, so send one only when it is idle."""

    def __init__(self, address: Address, config: Config, catalogs: Catalogs) -> None:
        self.state = Conversation()
        self.histories: Histories = defaultdict(dict)
        self.commands: deque[Command] = deque()
        """Those that are left to the caller: events, notes, and calls for executors."""
        self._address = address
        self._world = World(config, catalogs, self, 0, lambda: False)
        self._asking: dict[str, str] = {}
        """The threads that wait for a model, each with the model's name."""
        self._call: CallModel | None = None

    @property
    def wants_model(self) -> bool:
        return bool(self._asking)

    def feed(self, happened: Input) -> None:
        now, world = time.time(), self._world
        self.state, commands = decide(self._address, self.state, happened, now=now, world=world)
        for command in commands:
            match command:
                case Remember(thread, index, message):
                    self.histories[thread][index] = message
                case AskModel():
                    self._asking[command.thread] = command.models[0]
                case AbortModel():
                    self._asking.pop(command.thread, None)
                case CallModel():
                    self._call = command
                case _:
                    self.commands.append(command)

    async def ask_model(self, ask: Ask) -> ModelAnswered | None:
        """Serve the thread that asked first. Return a step's answer, for the caller to feed.

        There is none after a summary, or a refused prompt. Ask again while it `wants_model`.
        """
        thread = next(iter(self._asking))
        model, self._call = self._asking.pop(thread), None
        self.feed(SlotGranted(thread=thread))
        return await self._answer(ask, model)

    async def _answer(self, ask: Ask, model: str) -> ModelAnswered | None:
        if (call := self._call) is None:
            return None
        step, thread = (call.turn.ticket.request_id, call.turn.step), call.thread
        try:
            answer, took_s = await ask(model, call)
        except ModelError as error:
            if not error.is_overflow:
                raise
            self.feed(PromptRefused(*step, str(error), error.stated_window, thread=thread))
            return None
        attempt = os.urandom(10).hex()
        answered = ModelAnswered(*step, attempt, time.time() - took_s, answer, thread=thread)
        if not call.turn.summarizing:
            return answered
        self.feed(answered)
        return None

    def toolset(self, thread: str) -> Toolset:
        transition = Transition(self._address, self.state, 0, self._world)
        with transition.on(thread):
            return transition.toolset

    def messages(self, address: Address, thread: str, start: int, end: int) -> list[StoredMessage]:
        history = self.histories[thread]
        return [history[index] for index in range(start, end) if index in history]

    def everything(self, address: Address) -> Iterator[tuple[str, int, StoredMessage]]:
        for thread, history in sorted(self.histories.items()):
            yield from [(thread, index, history[index]) for index in sorted(history)]

    def image(self, address: Address, image_id: str) -> str:
        every = (each for *_, message in self.everything(address) for each in images_of(message))
        return next(each.url for each in every if each.id == image_id)

    def setup(self, client: str, setup_id: str) -> Setup | None:
        return None

    def queued(self, address: Address, number: int) -> RequestArrived:
        raise LookupError("No request waits in a conversation that is run in memory.")

    def seen(self, address: Address, request_id: str) -> Seen | None:
        return None
