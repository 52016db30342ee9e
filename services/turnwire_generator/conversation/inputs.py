"""Everything that can happen to a conversation. Any of it may come twice, or late."""

from typing import Literal

from turnwire_generator.conversation.state import MAIN
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.prompt import Answer
from turnwire_generator.values import Value
from turnwire_schemas.base import Record
from turnwire_schemas.calls import Deferral, Progress, Result
from turnwire_schemas.events import Error
from turnwire_schemas.requests import Fork, Message, Part, Request


class Refusal(Record):
    """Stands for a request that names its conversation but is invalid or too large."""

    type: Literal["refusal"] = "refusal"
    error: Error
    is_message: bool


class ForkWanted(Record):
    """Goes to a fork's source."""

    type: Literal["fork.wanted"] = "fork.wanted"
    fork: Fork


class ForkPart(Part):
    """Comes back from it."""

    type: Literal["fork.part"] = "fork.part"
    fork: Fork
    error: Error | None = None


AnyRequest = Request | Refusal | ForkWanted | ForkPart


class RequestArrived(Value, frozen=True):
    ticket: Ticket
    request: AnyRequest

    def refused(self, error: Error) -> "RequestArrived":
        if isinstance(part := self.request, ForkPart):
            failed = ForkPart(conversation_id=part.conversation_id, fork=part.fork, error=error)
            return RequestArrived(self.ticket, failed)
        refusal = Refusal(error=error, is_message=isinstance(self.request, Message))
        return RequestArrived(self.ticket, refusal)


class ResultArrived(Value, frozen=True):
    executor: str
    """Whose topic it came from."""
    result: Result


class ReportArrived(Value, frozen=True):
    executor: str
    report: Deferral | Progress


class ThreadInput(Value, frozen=True, kw_only=True):
    thread: str = MAIN


class SlotGranted(ThreadInput, frozen=True):
    """A model has room for the call that `AskModel` asked for. It may come again, for another."""

    model: str = ""
    """Empty for the first that was asked for."""


class ModelInput(ThreadInput, frozen=True):
    request_id: str
    step: int


class ModelAnswered(ModelInput, frozen=True):
    attempt: str
    """Unique everywhere. Call ids are made from it."""
    started_at: float
    answer: Answer
    was_streamed: bool = False
    """Some of its text has been published, so it cannot be asked for again."""


class PromptRefused(ModelInput, frozen=True):
    """The prompt overflows the context window."""

    cause: str
    stated_window: int | None = None


class AttemptFailed(ModelInput, frozen=True):
    """An attempt failed, and another will follow."""

    cause: str


class AttemptLost(ModelInput, frozen=True):
    """A call to a model came to nothing, and the step goes on. This only tells of it."""

    model: str
    started_at: float
    cause: str


class ModelFailed(ModelInput, frozen=True):
    error: Error


class TimePassed(Value, frozen=True):
    """`Conversation.due_at` has come."""

    until: float
    """All that was sent to it before this has been read, so what came in time counts."""


class ReleaseNext(Value, frozen=True):
    """A request was sent at `until`, so a message that was scheduled before that goes first."""

    until: float


class StartNext(Value, frozen=True):
    """`Conversation.can_start_next` is true. As an input of its own, a start can fail alone."""


class Resumed(Value, frozen=True):
    """The partition was restored, or an executor announced its tools."""


class TtlExpired(Value, frozen=True):
    """The conversation has been idle for its time to live."""

    ticket: Ticket


class ApplyFailed(ThreadInput, frozen=True):
    """What the last input led to could not be carried out."""

    error: Error
    call_id: str = ""
    """The call that the input was about."""


ModelOutcome = ModelAnswered | PromptRefused | AttemptFailed | ModelFailed
FromKafka = RequestArrived | ResultArrived | ReportArrived
FromRuntime = TimePassed | ReleaseNext | StartNext | Resumed | TtlExpired | ApplyFailed
Input = FromKafka | SlotGranted | ModelOutcome | AttemptLost | FromRuntime
