"""Everything that a conversation can ask its runtime to do, in the order given."""

from typing import Literal

from turnwire_generator.conversation.inputs import RequestArrived
from turnwire_generator.conversation.state import Turn
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.waits import OpenCall, Timed
from turnwire_generator.prompt import Prompt, StoredMessage
from turnwire_generator.values import Value
from turnwire_schemas.calls import Call, Withdrawal
from turnwire_schemas.events import Error, Event, Terminal
from turnwire_schemas.history import Setup


class Publish(Value, frozen=True):
    event: Event
    ticket: Ticket


class Dispatch(Value, frozen=True):
    executor: str
    record: Call | Withdrawal
    ticket: Ticket


class Remember(Value, frozen=True):
    """Store a message of a thread's history."""

    thread: str
    index: int
    message: StoredMessage


class StoreQueued(Value, frozen=True):
    """Store the body of a queued request for as long as it is in the queue."""

    number: int
    arrival: RequestArrived


class MarkSeen(Value, frozen=True):
    request_id: str
    outcome: Terminal | None


class Share(Value, frozen=True):
    """Store a setup for the client's conversations, unless it is stored."""

    setup: Setup


class Forward(Value, frozen=True):
    """Send a request to another conversation of the same client."""

    conversation_id: str
    arrival: RequestArrived


class Forget(Value, frozen=True):
    """Delete the history, and the outcomes of seen requests."""


class AskModel(Value, frozen=True):
    """Wait for room at a model, then report `SlotGranted`."""

    thread: str
    models: list[str]
    """The first that is up is to be used."""
    midway: bool
    """The turn has had a step already, so it goes before those that have not."""
    user: str | None


class CallModel(Value, frozen=True):
    thread: str
    turn: Turn
    prompt: Prompt
    is_private: bool = False
    """The answer's text must not be streamed or traced: it is a summary, or has hooks to pass."""


class AbortModel(Value, frozen=True):
    """Give up the place in line, or the running call."""

    thread: str


class NoteWait(Value, frozen=True):
    """Trace and count a wait for a person, a client or a deferred result that has just ended."""

    call: OpenCall
    wait: Timed
    ticket: Ticket


class NoteSubAgent(Value, frozen=True):
    """Trace and count a sub-agent that has just ended."""

    turn: Turn
    outcome: Literal["completed", "failed", "cancelled"]
    error: Error | None = None


class NoteHook(Value, frozen=True):
    """Trace and count a hook's call that has just ended."""

    hook: str
    since: float
    ticket: Ticket
    error: Error | None


Note = Publish | NoteWait | NoteSubAgent | NoteHook
"""What telemetry hears of, once it is committed."""

ModelCommand = AskModel | CallModel | AbortModel
StateCommand = Remember | StoreQueued | MarkSeen | Share | Forget
Command = Note | Dispatch | Forward | ModelCommand | StateCommand
