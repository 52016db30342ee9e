"""An open call, and the one thing that it waits for.

Every wait holds no worker, is stored with its conversation, can be cancelled, and takes its first
answer. Who may answer follows from the topic that the answer came on.
"""

from turnwire_generator.conversation.approval_rules import Demand
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.values import Value
from turnwire_schemas.base import JsonObject
from turnwire_schemas.calls import Effect


class Approved(Value, frozen=True):
    """A person's yes to a call."""

    ticket: Ticket
    by: str | None = None
    arguments: JsonObject | None = None
    groups: tuple[str, ...] = ()


class Unchecked(Value, frozen=True, tag="check"):
    """The model has just made the call. It is never stored like this."""


class ForSubAgent(Value, frozen=True, tag="sub-agent"):
    """The thread with the call's id answers it, and has limits of its own."""


class ForHooks(Value, frozen=True, tag="hooks"):
    """Its result, or a sub-agent's task, is in a `Screening`, which has a limit of its own."""


class Timed(Value, frozen=True):
    since: float
    expires_at: float


class ForApproval(Timed, frozen=True, tag="approval"):
    shown_context: tuple[str, ...] | None = None
    """The context fields that its approver is shown. A later grant adds none."""
    reason: str = ""
    """Format version 1 kept none."""
    earlier_call_id: str | None = None
    demand: Demand = Demand()


class ForAgent(Timed, frozen=True, tag="agent"):
    """It was approved on a replica that lacks its agent, and waits for one that has it."""

    asked: ForApproval
    approved: Approved


class ForClient(Timed, frozen=True, tag="client"):
    pass


class Dispatched(Timed, frozen=True):
    """Only its executor's topic can answer it."""

    executor: str
    effect: Effect = "read_only"
    fingerprint: str = ""
    """That of a call with side effects, in case its outcome stays unknown."""


class ForExecutor(Dispatched, frozen=True, tag="executor"):
    pass


class ForDeferred(Dispatched, frozen=True, tag="deferred"):
    note: str = ""
    default: str | None = None


Wait = (
    Unchecked
    | ForSubAgent
    | ForHooks
    | ForApproval
    | ForAgent
    | ForClient
    | ForExecutor
    | ForDeferred
)


class OpenCall(Value, frozen=True):
    """A call that has no result yet."""

    id: str
    tool: str
    arguments: JsonObject
    index: int
    """The place in its thread's history that is kept for its result."""
    wait: Wait
    background_at: float | None = None
    decided_by: str | None = None
    decision_id: str | None = None
    edited: bool = False

    @property
    def expires_at(self) -> float | None:
        return self.wait.expires_at if isinstance(self.wait, Timed) else None
