"""What is remembered about a conversation.

None of it grows with the history: messages, queued requests and seen request ids each have a key
of their own, which the rules reach through `Archive`. Times are seconds since the epoch.
Changing a field here makes a new format version: `state/migrations.py` says how.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from turnwire_generator.conversation.approval_rules import MadeCall
from turnwire_generator.conversation.screening import OfRequest, Screening
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.waits import OpenCall
from turnwire_generator.prompt import Basis, TokenCounts
from turnwire_generator.values import Value
from turnwire_schemas.base import JsonObject

FORMAT_VERSION = 2
MAIN = ""


class Address(NamedTuple):
    """Names a conversation. Its id alone does not: ids are scoped to their client."""

    client: str
    conversation_id: str


class UnknownOutcome(Value, frozen=True):
    """A call that has ended, and whose true result the model has not been told."""

    call_id: str
    tool: str
    executor: str
    fingerprint: str
    """Empty if a repeat needs no approval: it is only kept for a late result."""
    ticket: Ticket
    answered: bool = False
    """Format version 1 published its late result, and kept nothing to tell the model."""
    context: JsonObject | None = None
    """The fields that the hooks on its late result are granted."""


class Finding(Value, frozen=True):
    """What a server's refusals have shown of the room that it has for a conversation."""

    window: int | None = None
    """In tokens, as the server stated it."""
    size: int | None = None
    """The most bytes to send, where the window is no guide."""
    trusted_steps: int = 0
    """For how many more steps it holds. After that, each step tries a larger size."""
    found_for: str = ""
    """Another model, or another owner of the partition, searches anew."""


class Fitted(Value, frozen=True):
    """How the present step's prompt was made to fit the context window."""

    omitted: int = 0
    """How many messages leave the window, counted from after the opening system messages."""
    set_aside: int = 0
    """How many more are left out of this step, but may fit in a later one."""
    finding: Finding | None = None
    refusals: int = 0
    cramped: tuple[TokenCounts, ...] = ()
    """What each answer cost that had too little room, and was asked for again."""


class Summarizing(Value, frozen=True):
    """The step waits for a summary of the messages before `until`."""

    until: int
    room: int
    """The bytes that the history may take in a prompt."""
    calls: int = 0
    """How many model calls it has cost."""
    failures: int = 0
    end: int = 0
    """The first message that the running call does not cover."""
    too_long: TokenCounts | None = None
    """What a summary cost that was cut off. A shorter one is asked for, once."""


class Turn(Value, frozen=True):
    """A turn, or a sub-agent's part of one, or what a background call has kept of one."""

    ticket: Ticket
    instructions: str | None = None
    narrowed_to: tuple[str, ...] | None = None
    narrowed_for: str = ""
    """After a handoff, the agent that the request had in mind."""
    context: JsonObject | None = None
    stream: bool = False
    response_schema: JsonObject | None = None
    client_tools: str = ""
    """As JSON, so that it can key a cache."""
    must_call: bool = False
    """The model is told to call a client tool before it replies."""
    has_called_client: bool = False
    sampling: JsonObject | None = None
    depth: int = 0
    """How many sub-agents deep it is."""

    waiting_for: Literal["catalog", "model", "hooks", "calls", "background"] = "catalog"
    give_up_at: float | None = None
    """The limit that the configuration, rather than the request, puts on the present wait."""
    snapshots: tuple[str, ...] = ()
    """The catalog of each of the agent's executors when the turn began."""
    offered: tuple[str, ...] | None = None
    """The tools that the model sees, if there are too many to show all."""
    step: int = 1
    tokens: TokenCounts = TokenCounts()
    """With those of its sub-agents."""
    calls: tuple[OpenCall, ...] = ()
    made: tuple[MadeCall, ...] = ()
    """For rules that look at the turn's earlier calls."""
    fingerprints: tuple[str, ...] = ()
    """Each distinct call of each earlier step."""
    model: str = ""
    """The one that the step went to, if not the agent's first."""
    basis: Basis | None = None
    """That of the prompt at the model."""
    fitted: Fitted | None = None
    summarizing: Summarizing | None = None
    summarized_in: int = 0
    """The step that last waited for a summary."""
    corrections: int = 0
    """How many answers in a row could not be used."""
    fault: str | None = None
    """Why the model could not be reached last time."""
    unheard: tuple[UnknownOutcome, ...] = ()
    """Those settled since the last prompt was made: the answer on its way knows nothing of it."""
    next_agent: str = ""
    """The one that goes on once the open calls have ended."""
    effects: tuple[str, ...] = ()
    """The latest side effects of a sub-agent and its own sub-agents, in case it fails."""

    @property
    def owes_a_call(self) -> bool:
        return self.must_call and not self.has_called_client

    @property
    def narrowing(self) -> tuple[str, ...] | None:
        return self.narrowed_to if self.narrowed_for in ("", self.ticket.agent) else None


class Queued(Value, frozen=True):
    """A message or an append that waits for its turn. Its body is in the archive."""

    number: int
    ticket: Ticket
    is_message: bool
    is_scheduled: bool = False
    is_part: bool = False
    """It is part of an import, and goes first."""
    untold: UnknownOutcome | None = None
    """The background side effect that its turn is to tell of."""


class AgentWait(Value, frozen=True):
    """The open turn, or else the first in the queue, needs an agent that the replica lacks."""

    request_id: str
    since: float
    until: float


class Incoming(Value, frozen=True):
    """A fork or an import that is not whole yet."""

    ticket: Ticket
    until: float
    digest: str = ""
    """An import's."""
    parts: int = 0
    """How many have been stored."""


class Thread(Value, frozen=True):
    """A history and the turn that is open in it."""

    length: int = 0
    """How many places of the history are taken."""
    window_start: int = 0
    """The first message that still fits the model's context."""
    window_for: str = ""
    """What `window_start` was worked out for. Anything else starts from the whole history."""
    preamble: int = 0
    """How many system messages the history starts with. They never leave the window."""
    summarized: int = 0
    """The first message that the latest summary does not cover."""
    finding: Finding | None = None
    turn: Turn | None = None
    parent: str | None = None
    """For a sub-agent, the thread that made its call."""

    @property
    def first_shown(self) -> int:
        """After the preamble and the summary."""
        return self.window_start or self.summarized or self.preamble


class Conversation(Thread, frozen=True, tag=FORMAT_VERSION, tag_field="version"):
    """It is its own main thread, whose name is `MAIN`."""

    seq: int = 0
    """That of the last event."""
    ttl_s: float | None = None
    """From the last message that had one."""
    user: str | None = None
    imported: str = ""
    """The digest of the import that it began as."""
    incoming: Incoming | None = None
    agent: str = ""
    """The one that it was last handed to."""
    queue: tuple[Queued, ...] = ()
    scheduled: tuple[Queued, ...] = ()
    threads: dict[str, Thread] = {}  # noqa: RUF012  msgspec copies it.
    """Each sub-agent's and each background call's, by the call's id."""
    screenings: dict[str, Screening] = {}  # noqa: RUF012
    """By the id of the hook's call that each waits for."""
    hook_calls: int = 0
    unknown_outcomes: tuple[UnknownOutcome, ...] = ()
    agent_wait: AgentWait | None = None
    has_waits: bool = False
    """Only in a stored head, which holds no lists: something waits beside its turn."""

    @property
    def is_busy(self) -> bool:
        return bool(self.turn or self.queue or self.incoming)

    @property
    def is_idle(self) -> bool:
        return not (self.is_busy or self.scheduled or self.threads or self.screenings)

    @property
    def is_empty(self) -> bool:
        """It has no history, and nothing is under way or waits in it."""
        return self.is_idle and not self.length

    @property
    def screened_request(self) -> Ticket | None:
        every = self.screenings.values()
        return next((each.ticket for each in every if type(each.subject) is OfRequest), None)

    @property
    def next_queued(self) -> Queued | None:
        """The request that starts next, unless the whole queue has to wait."""
        if self.turn or not self.queue or self.screened_request:
            return None
        if self.incoming:
            return next((queued for queued in self.queue if queued.is_part), None)
        return self.queue[0]

    @property
    def can_start_next(self) -> bool:
        return self.next_queued is not None and self.agent_wait is None

    @property
    def turns(self) -> dict[str, Turn]:
        """Those that are open, by their thread's name."""
        turns = {MAIN: self.turn} if self.turn else {}
        if self.threads:
            turns |= {name: thread.turn for name, thread in self.threads.items() if thread.turn}
        return turns

    def calls(self, *, in_background: bool) -> Iterator[OpenCall]:
        for turn in self.turns.values():
            if (turn.waiting_for == "background") == in_background:
                yield from turn.calls

    @property
    def due_at(self) -> float | None:
        """When time alone will next change the conversation."""
        times = [queued.ticket.deadline for queued in self.queue]
        for turn in self.turns.values():
            times += turn.ticket.deadline, turn.give_up_at
            for call in turn.calls:
                times += call.expires_at, call.background_at
        if self.scheduled:
            times += [scheduled.ticket.not_before for scheduled in self.scheduled]
        if self.agent_wait:
            times.append(self.agent_wait.until)
        if self.screenings:
            times += [screening.due_at for screening in self.screenings.values()]
        if self.incoming:
            times.append(self.incoming.until)
        return min(filter(None, times), default=None)
