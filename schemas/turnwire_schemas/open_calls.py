"""Which calls are open and what each waits for, going by their events."""

from dataclasses import dataclass, replace
from typing import Generic, Literal, Protocol, TypeVar

from turnwire_schemas import events as e

CallEvent = (
    e.ApprovalRequested
    | e.ToolCalled
    | e.ToolRequested
    | e.ToolDeferred
    | e.ToolBackgrounded
    | e.ToolFinished
    | e.ToolLateResult
)
"""Progress is not among them, as it changes no wait."""
Wait = Literal["approval", "executor", "sub-agent", "client", "deferred"]
WAITS: dict[str, Wait | None] = {
    "approval.requested": "approval",
    "tool.called": "executor",
    "tool.requested": "client",
    "tool.deferred": "deferred",
    "tool.finished": None,
}
"""The types of event that change what a call waits for. Read it through `wait_after`."""
ANSWERS = ("result", "deferral")
"""While a hook holds one of these, its call waits for the hook, and not for whoever answered."""


class AboutACall(Protocol):
    @property
    def type(self) -> str: ...
    @property
    def call_id(self) -> str: ...


E = TypeVar("E", bound=AboutACall)


def wait_after(event_type: str, executor: str | None) -> Wait | None:
    """What a call waits for after an event of one of the types in `WAITS`."""
    return "sub-agent" if event_type == "tool.called" and executor == "" else WAITS[event_type]


@dataclass(frozen=True, slots=True)
class OpenCall(Generic[E]):
    call: E
    """The latest event that has its arguments, or `wait` if that one is not at hand."""
    wait: E
    """The event that began its present wait."""
    latest: E
    """`wait`, or a later `tool.backgrounded`. Its `expires_at`, if it has one, is what holds."""
    in_background: bool = False

    @property
    def waits_for(self) -> Wait | None:
        return wait_after(self.wait.type, getattr(self.wait, "executor", None))


def track(open_calls: dict[str, OpenCall[E]], event: E) -> tuple[OpenCall[E] | None, list[E]]:
    """Update `open_calls`, which is keyed by call id.

    Returns:
        The call as it was before `event`, and what there is to keep for `earlier_call`.
    """
    before = open_calls.get(event.call_id)
    if event.type == "tool.late_result":
        return before, [event]
    if event.type == "tool.backgrounded" and before:
        open_calls[event.call_id] = replace(before, latest=event, in_background=True)
        return before, [before.call, event]
    if event.type not in WAITS:
        return before, []
    in_background = bool(before and before.in_background)
    if WAITS[event.type]:
        call = before.call if before and event.type == "tool.deferred" else event
        open_calls[event.call_id] = OpenCall(call, event, event, in_background)
    else:
        open_calls.pop(event.call_id, None)
    if in_background:
        return before, [event]
    if getattr(event, "status", None) == "outcome_unknown":
        return before, [before.call, event] if before else [event]
    return before, []
