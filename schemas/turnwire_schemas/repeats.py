"""Finds the earlier call that a waiting one may repeat, for whatever shows it to a person."""

from collections.abc import Iterable, Sequence

from turnwire_schemas.base import JsonObject, Record
from turnwire_schemas.events import (
    ApprovalRequested,
    ToolCalled,
    ToolFinished,
    ToolLateResult,
    ToolOutcome,
)
from turnwire_schemas.open_calls import CallEvent


class EarlierCall(Record):
    """A call of the same tool that ended `outcome_unknown`, or moved to the background."""

    call_id: str
    arguments: JsonObject | None = None
    """Null if its events are no longer at hand."""
    status: str = "outcome_unknown"
    """`pending` while it is in the background. That of its result, once a true one has come."""
    content: str | None = None
    """That of its true result."""
    in_background: bool = False


class WaitingApproval(ApprovalRequested):
    """A call that waits for a person. From what is stored, `seq` is its conversation's latest."""

    in_background: bool = False
    """Its turn has gone on without it. `expires_at` is then that of `tool.backgrounded`."""
    earlier_call: EarlierCall | None = None
    """The call that this one may repeat, as it stands now."""


def earlier_call(call: ApprovalRequested, events: Sequence[CallEvent] = ()) -> EarlierCall | None:
    """Of the calls that `call` may repeat, the one that is likeliest to have gone through.

    Those are the one that it names, any of its own turn, and any that is still unknown: a model
    rewords arguments. An event that was stored with no `context` names none, so any call counts.
    A background call counts if it is named, or has done the very same while this one waited.

    Args:
        call: The waiting call.
        events: What `track` kept of its conversation's calls, in order.
    """
    named, found = call.earlier_call_id, {}
    arguments = {
        each.call_id: each.arguments
        for each in events
        if isinstance(each, ToolCalled | ApprovalRequested)
    }
    if isinstance(call, WaitingApproval) and (known := call.earlier_call):
        named, found[known.call_id] = known.call_id, known
        arguments |= {known.call_id: known.arguments} if known.arguments is not None else {}
    elif named:
        is_pending = call.reason == "pending"
        found[named] = EarlierCall(
            call_id=named,
            arguments=arguments.get(named),
            status="pending" if is_pending else "outcome_unknown",
            in_background=is_pending,
        )
    settled = {each.call_id for each in events if isinstance(each, ToolLateResult)}
    for event in events:
        if not isinstance(event, ToolOutcome) or event.tool != call.tool:
            continue
        in_background = isinstance(event, ToolFinished) and event.status != "outcome_unknown"
        if in_background:
            is_same = arguments.get(event.call_id) == call.arguments
            counts = is_same and event.status == "ok" and event.seq > call.seq
        else:
            is_related = event.request_id == call.request_id
            counts = is_related or event.call_id not in settled or call.context is None
        if counts or event.call_id == named:
            found[event.call_id] = EarlierCall(
                call_id=event.call_id,
                arguments=arguments.get(event.call_id),
                status=event.status,
                content=None if event.status == "outcome_unknown" else event.content,
                in_background=in_background,
            )
    return likeliest(found.values())


def likeliest(calls: Iterable[EarlierCall]) -> EarlierCall | None:
    """To have gone through. Of equals, the last."""
    return max(reversed([*calls]), key=_likelihood, default=None)


def _likelihood(call: EarlierCall) -> int:
    return {"ok": 2, "outcome_unknown": 1, "pending": 1}.get(call.status, 0)
