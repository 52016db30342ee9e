"""One input's effect on one conversation, while the rules work it out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol, TypedDict, cast

from turnwire_generator.conversation.approval_rules import MadeCall
from turnwire_generator.conversation.commands import Command, Publish, Remember, StoreQueued
from turnwire_generator.conversation.inputs import RequestArrived
from turnwire_generator.conversation.state import MAIN, Address, Conversation, Queued, Thread, Turn
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.toolset import Catalogs, Toolset
from turnwire_generator.prompt import Basis, StoredMessage
from turnwire_generator.values import Value, replace
from turnwire_schemas.base import JsonObject
from turnwire_schemas.calls import ReplyTo
from turnwire_schemas.config import AgentConfig, Config, ModelConfig
from turnwire_schemas.events import (
    Error,
    ErrorCode,
    Event,
    RequestRejected,
    RequestRepeated,
    Terminal,
)
from turnwire_schemas.history import Setup


class Seen(Value, frozen=True):
    outcome: Terminal | None


class RunningCall(Value, frozen=True):
    """A call to a model that has not ended in an answer."""

    started_at: float
    streamed: str


class Archive(Protocol):
    """The parts of the state that are too large to carry, as they were before this input."""

    def messages(
        self, address: Address, thread: str, start: int, end: int
    ) -> list[StoredMessage]: ...

    def everything(self, address: Address) -> Iterator[tuple[str, int, StoredMessage]]:
        """Each message with its thread and index. The main thread's come first, in order."""

    def image(self, address: Address, image_id: str) -> str:
        """The data URL of an image that a message holds."""

    def setup(self, client: str, setup_id: str) -> Setup | None: ...

    def queued(self, address: Address, number: int) -> RequestArrived: ...

    def seen(self, address: Address, request_id: str) -> Seen | None: ...


@dataclass(frozen=True, slots=True)
class World:
    """All that the rules may read beside the conversation itself."""

    config: Config
    catalogs: Catalogs
    archive: Archive
    partition: int
    is_rolling_out: Callable[[], bool]
    """Whether there are signs of a configuration with other agents, clients or executors."""
    owned_since: float = 0
    """When this replica took the partition over."""
    running_call: Callable[[Address, str], RunningCall | None] = lambda _address, _thread: None
    """That of a thread, if it has a slot."""


class Stamp(TypedDict):
    """What every event of a conversation has."""

    conversation_id: str
    request_id: str
    time: datetime
    seq: int


class StepStamp(Stamp, total=False):
    parent_call_id: str
    agent: str


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class Transition:
    """Collects the next state and the commands. It never outlives one call of `decide`.

    It has one thread in focus, so the same rules serve a turn, a sub-agent and a background call.
    """

    def __init__(
        self, address: Address, conversation: Conversation, now: float, world: World
    ) -> None:
        self.address = address
        self.conversation = conversation
        self.now = now
        self._moment = moment(now)
        self.world = world
        self.commands: list[Command] = []
        self.focus = MAIN
        self.hooks_since: float | None = None
        """When the text that has just left its hooks began to wait for them."""
        self._before = conversation

    @contextmanager
    def on(self, thread: str) -> Iterator[None]:
        earlier, self.focus = self.focus, thread
        try:
            yield
        finally:
            self.focus = earlier

    def each_turn(self) -> Iterator[Turn]:
        """Put each thread that has an open turn in focus, one after another."""
        for name in self.conversation.turns:
            self.focus = name
            yield self.turn
        self.focus = MAIN

    @property
    def thread(self) -> Thread:
        return self.conversation.threads[self.focus] if self.focus else self.conversation

    @thread.setter
    def thread(self, thread: Thread) -> None:
        if not isinstance(thread, Conversation):
            threads = {**self.conversation.threads, self.focus: thread}
            thread = replace(self.conversation, threads=threads)
        self.conversation = thread

    def drop_thread(self) -> None:
        threads = dict(self.conversation.threads)
        del threads[self.focus]
        self.conversation = replace(self.conversation, threads=threads)

    @property
    def turn(self) -> Turn:
        turn = (self.thread if self.focus else self.conversation).turn
        assert turn is not None
        return turn

    @turn.setter
    def turn(self, turn: Turn) -> None:
        if self.focus:
            self.thread = replace(self.thread, turn=turn)
        else:
            self.conversation = replace(self.conversation, turn=turn)

    @property
    def main_turn(self) -> Turn:
        assert self.conversation.turn is not None
        return self.conversation.turn

    @main_turn.setter
    def main_turn(self, turn: Turn) -> None:
        self.conversation = replace(self.conversation, turn=turn)

    @property
    def context(self) -> JsonObject:
        return (self.main_turn if self.turn.depth else self.turn).context or {}

    @property
    def made_calls(self) -> tuple[MadeCall, ...]:
        """Those of the whole turn, with its sub-agents. Kept only if a rule looks at them."""
        return (self.main_turn if self.turn.depth else self.turn).made

    @made_calls.setter
    def made_calls(self, made: tuple[MadeCall, ...]) -> None:
        if self.turn.depth:
            self.main_turn = replace(self.main_turn, made=made)
        else:
            self.turn = replace(self.turn, made=made)

    def ancestors(self) -> Iterator[str]:
        """The threads that wait for the sub-agent in focus, the nearest first."""
        parent = self.thread.parent
        while parent is not None:
            yield parent
            parent = self.conversation.threads[parent].parent if parent else None

    @property
    def has_agent(self) -> bool:
        return self.turn.ticket.agent in self.world.config.agents

    @property
    def agent(self) -> AgentConfig:
        return self.world.config.agents[self.turn.ticket.agent]

    @property
    def model_name(self) -> str:
        return self.turn.model or self.agent.model[0]

    @property
    def model(self) -> ModelConfig:
        return self.world.config.models[self.model_name]

    @property
    def tokens_left(self) -> int | None:
        """Of its own budget, and of those that it shares with the agents above it."""
        if not (self.focus or self.agent.max_turn_tokens):
            return None
        left = []
        for name in (self.focus, *self.ancestors()):
            turn = self.conversation.threads[name].turn if name else self.conversation.turn
            agent = self.world.config.agents.get(turn.ticket.agent) if turn else None
            if turn and agent and agent.max_turn_tokens:
                left.append(max(0, agent.max_turn_tokens - turn.tokens.input - turn.tokens.output))
        return min(left, default=None)

    @property
    def toolset(self) -> Toolset:
        """The turn's tools, as they were when it began."""
        return self.toolset_at(self.turn.snapshots)

    def toolset_at(self, snapshots: tuple[str, ...]) -> Toolset:
        turn = self.turn
        return self.world.catalogs.toolset(
            turn.ticket.agent, snapshots, turn.narrowing, turn.client_tools, turn.depth
        )

    @property
    def reply_to(self) -> ReplyTo:
        client, conversation_id = self.address
        return ReplyTo(
            client=client, conversation_id=conversation_id, partition=self.world.partition
        )

    def reserve(self) -> int:
        """Take the next place in the history."""
        thread = self.thread
        self.thread = replace(thread, length=thread.length + 1)
        return thread.length

    def remember(self, message: StoredMessage) -> None:
        self.commands.append(Remember(self.focus, self.reserve(), message))

    def take_basis(self) -> Basis | None:
        """For the next message to be remembered, which the latest prompt has led to."""
        if basis := self.turn.basis:
            self.turn = replace(self.turn, basis=None)
            return replace(basis, end=0) if basis.end == self.thread.length else basis
        return None

    def take_hook_wait(self) -> datetime | None:
        """For the next event to be published, which has that text or tells of its refusal."""
        since, self.hooks_since = self.hooks_since, None
        return moment(since) if since else None

    def next_number(self) -> int:
        """For a request that has to wait. None is given up and taken again in one input."""
        lists = [kept for c in (self._before, self.conversation) for kept in (c.queue, c.scheduled)]
        return max([kept[-1].number + 1 for kept in lists if kept], default=0)

    def enqueue(self, arrival: RequestArrived, queued: Queued) -> None:
        self.conversation = replace(self.conversation, queue=(*self.conversation.queue, queued))
        self.commands.append(StoreQueued(queued.number, arrival))

    def stamp(self, ticket: Ticket) -> Stamp:
        """For the next event to be published."""
        return {
            "conversation_id": self.address.conversation_id,
            "request_id": ticket.request_id,
            "time": self._moment,
            "seq": self.conversation.seq + 1,
        }

    def step_stamp(self, ticket: Ticket) -> StepStamp:
        if not ticket.parent_call_id:
            return cast(StepStamp, self.stamp(ticket))
        return {
            **self.stamp(ticket),
            "parent_call_id": ticket.parent_call_id,
            "agent": ticket.agent,
        }

    def publish(self, event: Event, ticket: Ticket) -> None:
        self.conversation = replace(self.conversation, seq=event.seq or 0)
        self.commands.append(Publish(event, ticket))

    def answer_as_ended(self, ticket: Ticket, outcome: Terminal | None = None) -> None:
        """Answer a repeat of a request that has ended."""
        self.publish(RequestRepeated(**self.stamp(ticket), outcome=outcome, ended=True), ticket)

    def reject(self, ticket: Ticket, error: Error | str, call_id: str | None = None) -> None:
        """Answer a request that cannot apply. That alone does not bring a conversation about."""
        error = Error.of(ErrorCode.NOT_APPLICABLE, error) if isinstance(error, str) else error
        event = RequestRejected(**self.stamp(ticket), error=error, call_id=call_id)
        if self.conversation.seq:
            self.publish(event, ticket)
        else:
            self.commands.append(Publish(event.model_copy(update={"seq": None}), ticket))
