"""What executors and clients say about a call. Each may speak only of its own."""

from turnwire_generator.conversation import calls, unknown_outcomes
from turnwire_generator.conversation.inputs import ReportArrived, ResultArrived
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.conversation.waits import Dispatched, ForClient, ForDeferred, ForExecutor
from turnwire_generator.values import replace
from turnwire_schemas.calls import Deferral, Progress, Status
from turnwire_schemas.events import Error, ErrorCode, ToolDeferred, ToolLateResult, ToolProgress
from turnwire_schemas.limits import (
    MAX_CLIENT_RESULT_BYTES,
    MAX_DEFERRAL_S,
    MAX_NOTE_CHARS,
    first_bytes,
)
from turnwire_schemas.requests import ClientResult, Settle


def on_result(t: Transition, arrived: ResultArrived) -> None:
    result = arrived.result.cut_to(_max_bytes(t, arrived.executor))
    call = calls.find(t, result.call_id)
    if call and isinstance(call.wait, Dispatched) and call.wait.executor == arrived.executor:
        # A replica that saw a deferral's author fall silent gives the call up, but it goes on.
        if isinstance(call.wait, ForExecutor) or result.status in ("ok", "error"):
            calls.finish(t, call, result.status, result.content, result.original_bytes)
    elif call is None and (late := unknown_outcomes.answered_by(t, arrived.executor, result)):
        unknown_outcomes.settle(t, late, result.status, result.content, result.original_bytes)
        outcome = calls.outcome(result.status, result.content, result.original_bytes)
        stamp = t.step_stamp(late.ticket)
        event = ToolLateResult(**stamp, call_id=late.call_id, tool=late.tool, **outcome)
        t.publish(event, late.ticket)


def on_settle(t: Transition, ticket: Ticket, request: Settle) -> None:
    every = t.conversation.unknown_outcomes
    late = next((u for u in every if u.call_id == request.call_id and u.fingerprint), None)
    if late is None:
        t.reject(ticket, "The outcome of this call is not unknown.", request.call_id)
        return
    status: Status = "ok" if request.happened else "error"
    verdict = "took effect" if request.happened else "had no effect"
    content = f"A person checked: the call {verdict}. {request.note or ''}".strip()
    unknown_outcomes.settle(t, late, status, content, None)
    event = ToolLateResult(
        **t.step_stamp(late.ticket),
        call_id=late.call_id,
        tool=late.tool,
        decided_by=request.by,
        decision_id=ticket.request_id,
        **calls.outcome(status, content, None),
    )
    t.publish(event, late.ticket)


def on_report(t: Transition, arrived: ReportArrived) -> None:
    report, note = arrived.report, arrived.report.note[:MAX_NOTE_CHARS]
    call = calls.find(t, report.call_id)
    if not (call and isinstance(wait := call.wait, Dispatched)):
        return
    if wait.executor != arrived.executor:
        return
    ticket = t.turn.ticket
    stamp = t.step_stamp(ticket)
    if isinstance(report, Progress):
        t.publish(ToolProgress(**stamp, call_id=call.id, tool=call.tool, note=note), ticket)
    elif isinstance(wait, ForExecutor):
        deferred = _deferred(t, wait, report, note)
        calls.set_wait(t, call, deferred)
        shown = calls.shown_expiry(t, deferred.expires_at)
        event = ToolDeferred(**stamp, call_id=call.id, tool=call.tool, note=note, expires_at=shown)
        t.publish(event, ticket)


def _deferred(t: Transition, wait: ForExecutor, deferral: Deferral, note: str) -> ForDeferred:
    expires_at = min(max(deferral.expires_at.timestamp(), t.now), t.now + MAX_DEFERRAL_S)
    default = deferral.default
    default = default and first_bytes(default, _max_bytes(t, wait.executor))
    return ForDeferred(
        t.now, expires_at, wait.executor, wait.effect, wait.fingerprint, note, default
    )


def _max_bytes(t: Transition, executor: str) -> int:
    return t.world.config.executors[executor].max_result_bytes


def on_client_result(t: Transition, ticket: Ticket, result: ClientResult) -> None:
    call, size = calls.find(t, result.call_id), len(result.content.encode())
    limit = min(MAX_CLIENT_RESULT_BYTES, t.world.config.kafka.limits.result)
    if call is None:
        problem = "This conversation has no such open call. If it had, `tool.finished` has its end."
        t.reject(ticket, problem, result.call_id)
    elif not isinstance(call.wait, ForClient):
        t.reject(ticket, f"{call.tool!r} is not a client tool.", call.id)
    elif calls.is_too_late(t, call, ticket.received_at):
        t.reject(ticket, "The call had expired before this result came.", call.id)
    elif size > limit:
        problem = f"The result has {size} bytes; the limit is {limit}. The call still waits."
        t.reject(ticket, Error.of(ErrorCode.TOO_LARGE, problem), call.id)
    else:
        call = replace(call, decision_id=ticket.request_id)
        calls.finish(t, call, "error" if result.is_error else "ok", result.content)
