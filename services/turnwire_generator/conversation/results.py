"""What executors and clients say about a call. Each may speak only of its own."""

from turnwire_generator.conversation import calls, hooks, unknown_outcomes
from turnwire_generator.conversation.inputs import ReportArrived, ResultArrived
from turnwire_generator.conversation.screening import (
    OfDeferral,
    OfLateResult,
    OfProgress,
    OfResult,
    Text,
)
from turnwire_generator.conversation.state import UnknownOutcome
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.conversation.waits import (
    Dispatched,
    ForClient,
    ForDeferred,
    ForExecutor,
    ForHooks,
)
from turnwire_generator.values import replace
from turnwire_schemas.calls import Progress, Status
from turnwire_schemas.events import Error, ErrorCode, ToolDeferred, ToolLateResult, ToolProgress
from turnwire_schemas.images import withheld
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
    if call is None:
        if late := unknown_outcomes.answered_by(t, arrived.executor, result):
            subject = OfLateResult(late.call_id, result.status, result.original_bytes)
            text = withheld(result.content, result.images, "it came too late")
            _receive_late(t, late, subject, Text("result", text))
        return
    is_held, wait = isinstance(call.wait, ForHooks), call.wait
    # The truth takes the place of an unknown outcome that is still with its hooks.
    held = calls.holder(t, call).subject if is_held else None
    if isinstance(held, OfResult) and held.status == "outcome_unknown" != result.status:
        wait = held.wait
    if not (isinstance(wait, Dispatched) and wait.executor == arrived.executor):
        return
    # A replica that saw a deferral's author fall silent gives the call up, but it goes on.
    if result.status in ("ok", "error") or not calls.has_deferred(t, call.id, wait):
        if is_held:
            calls.unscreen(t, call)
            call = replace(call, wait=wait)
        calls.receive(t, call, result.status, result.content, result.original_bytes, result.images)


def on_settle(t: Transition, ticket: Ticket, request: Settle) -> None:
    late = unknown_outcomes.find(t, request.call_id)
    if late is None or not late.fingerprint or hooks.holds(t, OfLateResult, late.call_id):
        t.reject(ticket, "The outcome of this call is not unknown.", request.call_id)
        return
    status: Status = "ok" if request.happened else "error"
    verdict = "took effect" if request.happened else "had no effect"
    text = Text("note", f"A person checked: the call {verdict}. {request.note or ''}".strip())
    subject = OfLateResult(late.call_id, status, None, request.by, ticket.request_id)
    _receive_late(t, late, subject, text)


def _receive_late(t: Transition, late: UnknownOutcome, subject: OfLateResult, text: Text) -> None:
    if hooks.holds(t, OfLateResult, subject.call_id):
        return
    chain = hooks.of_turn(t, late.ticket, "result")
    if not hooks.screen(t, subject, [text], chain, late.ticket, late.context or {}):
        tell_late(t, subject, text.content)


def tell_late(t: Transition, told: OfLateResult, content: str) -> None:
    if late := unknown_outcomes.find(t, told.call_id):
        unknown_outcomes.settle(t, late, told.status, content, told.original_bytes)
        event = ToolLateResult(
            **t.step_stamp(late.ticket),
            call_id=late.call_id,
            tool=late.tool,
            decided_by=told.decided_by,
            decision_id=told.decision_id,
            status=told.status,
            content=content,
            truncated=told.original_bytes is not None,
            original_bytes=told.original_bytes or len(content.encode()),
        )
        t.publish(event, late.ticket)


def on_report(t: Transition, arrived: ReportArrived) -> None:
    report, texts = arrived.report, [Text("note", arrived.report.note[:MAX_NOTE_CHARS])]
    call = calls.find(t, report.call_id)
    if not (call and isinstance(wait := call.wait, Dispatched)):
        return
    if wait.executor != arrived.executor:
        return
    ticket = t.turn.ticket
    chain = hooks.of_turn(t, ticket, "result")
    if isinstance(report, Progress):
        progress = OfProgress(call.id)
        hooks.take(t, lambda each: each.subject == progress)  # It is out of date.
        if not hooks.screen(t, progress, texts, chain, ticket, t.context):
            show_progress(t, progress, texts[0].content)
    elif not calls.has_deferred(t, call.id, wait):
        expires_at = min(max(report.expires_at.timestamp(), t.now), t.now + MAX_DEFERRAL_S)
        deferral = OfDeferral(call.id, expires_at)
        if report.default is not None:
            texts.append(Text("result", first_bytes(report.default, _max_bytes(t, wait.executor))))
        if hooks.screen(t, deferral, texts, chain, ticket, t.context):
            # The executor has answered, and each hook has a limit of its own.
            calls.set_wait(t, call, replace(wait, expires_at=t.now + MAX_DEFERRAL_S))
        else:
            defer(t, deferral, *[text.content for text in texts])


def show_progress(t: Transition, progress: OfProgress, note: str) -> None:
    call = calls.find(t, progress.call_id)
    assert call is not None  # Its screening ends with it.
    stamp, note = t.step_stamp(t.turn.ticket), note[:MAX_NOTE_CHARS]
    t.publish(ToolProgress(**stamp, call_id=call.id, tool=call.tool, note=note), t.turn.ticket)


def defer(t: Transition, deferral: OfDeferral, note: str, default: str | None = None) -> None:
    call, note = calls.find(t, deferral.call_id), note[:MAX_NOTE_CHARS]
    if not (call and isinstance(wait := call.wait, ForExecutor)):
        return
    expires_at, ticket = deferral.expires_at, t.turn.ticket
    calls.set_wait(
        t,
        call,
        ForDeferred(t.now, expires_at, wait.executor, wait.effect, wait.fingerprint, note, default),
    )
    stamp, shown = t.step_stamp(ticket), calls.shown_expiry(t, expires_at)
    event = ToolDeferred(**stamp, call_id=call.id, tool=call.tool, note=note, expires_at=shown)
    t.publish(event, ticket)


def _max_bytes(t: Transition, executor: str) -> int:
    return t.world.config.executors[executor].max_result_bytes


def on_client_result(t: Transition, ticket: Ticket, result: ClientResult) -> None:
    call, size = calls.find(t, result.call_id), len(result.content.encode())
    limit = min(MAX_CLIENT_RESULT_BYTES, t.world.config.kafka.limits.result)
    if call is None:
        problem = "This conversation has no such open call. If it had, `tool.finished` has its end."
        t.reject(ticket, problem, result.call_id)
    elif isinstance(call.wait, ForHooks):
        t.reject(ticket, "The call has its result already.", call.id)
    elif not isinstance(call.wait, ForClient):
        t.reject(ticket, f"{call.tool!r} is not a client tool.", call.id)
    elif calls.is_too_late(t, call, ticket.received_at):
        t.reject(ticket, "The call had expired before this result came.", call.id)
    elif size > limit:
        problem = f"The result has {size} bytes; the limit is {limit}. The call still waits."
        t.reject(ticket, Error.of(ErrorCode.TOO_LARGE, problem), call.id)
    else:
        call = replace(call, decision_id=ticket.request_id)
        calls.receive(
            t, call, "error" if result.is_error else "ok", result.content, urls=result.images
        )
