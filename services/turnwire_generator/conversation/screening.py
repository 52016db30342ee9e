"""Texts on their way through hooks, and what waits for them."""

from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.waits import ForExecutor, Wait
from turnwire_generator.prompt import Answer, Picture
from turnwire_generator.values import Value
from turnwire_schemas.base import JsonObject
from turnwire_schemas.calls import HookSource, Status

_PATIENCE_S = 1


class OfRequest(Value, frozen=True, tag="request"):
    """The first in the queue, which stays there meanwhile."""

    number: int


class OfAnswer(Value, frozen=True, tag="answer"):
    thread: str
    attempt: str
    started_at: float
    answer: Answer
    """Without its text."""


class OfCall(Value, frozen=True):
    call_id: str


class OfTask(OfCall, frozen=True, tag="task"):
    pass


class OfResult(OfCall, frozen=True, tag="result"):
    wait: Wait
    """The one that the result has ended."""
    status: Status
    original_bytes: int | None = None
    images: tuple[Picture, ...] = ()
    """They pass if the text does."""


class OfLateResult(OfCall, frozen=True, tag="late result"):
    status: Status
    original_bytes: int | None = None
    decided_by: str | None = None
    decision_id: str | None = None


class OfProgress(OfCall, frozen=True, tag="progress"):
    pass


class OfDeferral(OfCall, frozen=True, tag="deferral"):
    """The texts are its note and, if it has one, its default."""

    expires_at: float


Subject = OfRequest | OfAnswer | OfTask | OfResult | OfLateResult | OfProgress | OfDeferral


class Text(Value, frozen=True):
    source: HookSource
    content: str


class Hook(Value, frozen=True):
    path: str
    """`executor.hook`."""
    only_results: bool = False

    def sees(self, text: Text) -> bool:
        return bool(text.content) and (text.source == "result" or not self.only_results)


class Screening(Value, frozen=True):
    subject: Subject
    texts: tuple[Text, ...]
    """As the hooks so far have left them."""
    hooks: tuple[Hook, ...]
    """The one that is running, and those still to come."""
    ticket: Ticket
    context: JsonObject
    wait: ForExecutor
    since: float = 0
    """When its first hook was called."""
    is_delayed: bool = False
    """An event has told of the wait for the running hook."""

    @property
    def due_at(self) -> float:
        """When its wait is to be told of, and after that, to be given up."""
        return self.wait.expires_at if self.is_delayed else self.wait.since + _PATIENCE_S
