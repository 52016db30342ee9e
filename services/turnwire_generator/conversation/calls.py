"""The life of a call.

An open call has one `Wait` at a time. It is finished exactly once, which gives it a `tool.finished`
event and a result for the model. Only `dispatch` reaches an executor, and only with arguments that
were just checked.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import assert_never

import msgspec

from turnwire_generator.conversation import (
    background,
    deadline,
    hooks,
    images,
    subagents,
    unknown_outcomes,
)
from turnwire_generator.conversation.commands import Dispatch, NoteWait, Remember
from turnwire_generator.conversation.screening import (
    OfDeferral,
    OfProgress,
    OfResult,
    OfTask,
    Screening,
    Subject,
    Text,
)
from turnwire_generator.conversation.toolset import GrantedTool
from turnwire_generator.conversation.transition import Transition, moment
from turnwire_generator.conversation.waits import (
    Dispatched,
    ForAgent,
    ForApproval,
    ForClient,
    ForDeferred,
    ForExecutor,
    ForHooks,
    OpenCall,
    Timed,
    Unchecked,
    Wait,
)
from turnwire_generator.prompt import NO_IMAGES, Picture, ToolMessage
from turnwire_generator.values import replace
from turnwire_schemas.base import JsonObject
from turnwire_schemas.calls import OUTCOME_UNKNOWN, Call, Status, Withdrawal, user_group
from turnwire_schemas.events import ToolCalled, ToolFinished
from turnwire_schemas.limits import MAX_EXCERPT_BYTES

_RESULT_GRACE_S = 2
"""A live executor reports a timeout itself, and knows better whether the call had started."""
_NOTES = OfProgress, OfDeferral
"""What a hook may still hold of a call that ends."""
_EDIT_CHARS = 64 * 1024
"""What the model is shown of an edit. A call must be able to end, however large that is."""


def find(t: Transition, call_id: str) -> OpenCall | None:
    """Put the call's thread in focus."""
    for name, turn in t.conversation.turns.items():
        for call in turn.calls:
            if call.id == call_id:
                t.focus = name
                return call
    return None


def set_wait(t: Transition, call: OpenCall, wait: Wait) -> OpenCall:
    call = replace(call, wait=wait, background_at=background.due_at(t, wait))
    turn = t.turn
    t.turn = replace(turn, calls=tuple([call if c.id == call.id else c for c in turn.calls]))
    deadline.yield_to(t, wait)
    return call


def shown_expiry(t: Transition, expires_at: float) -> datetime:
    return moment(t.turn.ticket.within_deadline(expires_at))


def is_too_late(t: Transition, call: OpenCall, sent_at: float) -> bool:
    """The call is not ended for this: an answer that came in time may still be on its way."""
    return sent_at >= (call.expires_at or 0) or t.turn.ticket.is_overdue(sent_at)


def has_deferred(t: Transition, call_id: str, wait: Dispatched) -> bool:
    """A deferral counts from when it came, however long a hook has its note."""
    return isinstance(wait, ForDeferred) or hooks.holds(t, OfDeferral, call_id)


def dispatch(t: Transition, call: OpenCall, tool: GrantedTool) -> None:
    ticket, expires_at = t.turn.ticket, t.now + tool.spec.timeout_s
    if ticket.is_overdue(t.now):
        finish(t, call, "cancelled", "The turn's deadline had passed, so this call did not run.")
        return
    context, effect, asked = t.context, tool.spec.effect, call.wait
    if isinstance(asked, ForApproval):
        t.commands.append(NoteWait(call, asked, ticket))
        if asked.shown_context is not None:
            context = {field: context[field] for field in asked.shown_context}
    mark = "" if effect == "read_only" else tool.fingerprint(call.arguments)
    set_wait(t, call, ForExecutor(t.now, expires_at + _RESULT_GRACE_S, tool.executor, effect, mark))
    record = Call(
        call_id=call.id,
        tool=call.tool,
        arguments=call.arguments,
        context=tool.share_of(context),
        effect=effect,
        approved=isinstance(asked, ForApproval),
        expires_at=shown_expiry(t, expires_at),
        max_result_bytes=tool.grant.max_result_bytes,
        reply_to=t.reply_to,
        user_group=user_group(t.conversation.user),
    )
    t.commands.append(Dispatch(tool.executor, record, ticket))
    announce(t, call, tool.executor)


def announce(t: Transition, call: OpenCall, executor: str) -> None:
    called = ToolCalled(
        **t.step_stamp(t.turn.ticket),
        call_id=call.id,
        tool=call.tool,
        arguments=call.arguments,
        executor=executor,
        decided_by=call.decided_by,
        decision_id=call.decision_id,
        edited=call.edited or None,
        hooks_since=t.take_hook_wait(),
    )
    t.publish(called, t.turn.ticket)


def expire_due(t: Transition, until: float) -> None:
    for call in t.turn.calls:
        wait = call.wait
        if not isinstance(wait, Timed) or wait.expires_at > until:
            continue
        match wait:
            case ForDeferred(default=str(default)):
                unknown_outcomes.expect_late(t, call, wait)
                finish(t, call, "ok", default)
            case ForExecutor() | ForDeferred():
                _give_up(t, call, wait, "timeout", "The tool did not answer in time.")
            case ForClient():
                finish(t, call, "timeout", f"The client did not answer in time. {OUTCOME_UNKNOWN}")
            case ForAgent(approved=approved):
                call = replace(call, decided_by=approved.by, decision_id=approved.ticket.request_id)
                finish(t, call, "invalid", "The call's agent was removed, so it did not run.")
            case ForApproval():
                finish(t, call, "expired", "No one approved this call in time, so it did not run.")
            case _:
                assert_never(wait)


def cancel(t: Transition, call: OpenCall, reason: str) -> None:
    """A sub-agent's call is not cancelled here: it ends with its thread."""
    if isinstance(call.wait, ForHooks) and isinstance(ended := unscreen(t, call), OfResult):
        finish_screened(t, call, ended, hooks.withheld(reason))
    elif isinstance(call.wait, Dispatched):
        _give_up(t, call, call.wait, "cancelled", reason)
    elif isinstance(call.wait, ForClient):
        finish(t, call, "cancelled", f"{reason} {OUTCOME_UNKNOWN}")
    else:
        finish(t, call, "cancelled", f"{reason} This call did not run.")


def _give_up(t: Transition, call: OpenCall, wait: Dispatched, status: Status, why: str) -> None:
    is_deferred = has_deferred(t, call.id, wait)
    if not is_deferred:
        t.commands.append(Dispatch(wait.executor, Withdrawal(call_id=call.id), t.turn.ticket))
    if wait.effect != "read_only":
        finish(t, call, "outcome_unknown", f"{why} {OUTCOME_UNKNOWN}")
        return
    if is_deferred:
        unknown_outcomes.expect_late(t, call, wait)
    finish(t, call, status, why)


def receive(
    t: Transition,
    call: OpenCall,
    status: Status,
    content: str,
    original_bytes: int | None = None,
    urls: Sequence[str] = (),
) -> None:
    """Finish a call with a text from outside, once that has passed the result hooks."""
    chain, shown = hooks.of_turn(t, t.turn.ticket, "result"), NO_IMAGES
    if urls:
        content, shown = images.of_result(t, content, urls, has_hooks=bool(chain))
    if chain:
        subject = OfResult(call.id, call.wait, status, original_bytes, shown)
        if hooks.screen(t, subject, [Text("result", content)], chain, t.turn.ticket, t.context):
            set_wait(t, call, ForHooks())
            return
    finish(t, call, status, content, original_bytes, shown)


def holder(t: Transition, call: OpenCall) -> Screening:
    """The screening that a call waits for."""
    return next(
        each
        for each in t.conversation.screenings.values()
        if isinstance(each.subject, OfResult | OfTask) and each.subject.call_id == call.id
    )


def unscreen(t: Transition, call: OpenCall) -> Subject:
    held = holder(t, call)
    return hooks.take(t, lambda each: each is held)[0].subject


def finish_screened(
    t: Transition, call: OpenCall, ended: OfResult, content: str, shown: tuple[Picture, ...] = ()
) -> None:
    finish(t, replace(call, wait=ended.wait), ended.status, content, ended.original_bytes, shown)


def finish(
    t: Transition,
    call: OpenCall,
    status: Status,
    content: str,
    original_bytes: int | None = None,
    shown: tuple[Picture, ...] = (),
) -> None:
    turn, wait = t.turn, call.wait
    if t.conversation.screenings:
        hooks.take(t, lambda s: isinstance(s.subject, _NOTES) and s.subject.call_id == call.id)
    t.turn = replace(turn, calls=tuple([other for other in turn.calls if other.id != call.id]))
    if isinstance(wait, Timed) and not isinstance(wait, ForExecutor):
        t.commands.append(NoteWait(call, wait, turn.ticket))
    if isinstance(wait, ForApproval | ForAgent) and t.made_calls:  # It never ran.
        t.made_calls = tuple([other for other in t.made_calls if other["id"] != call.id])
    if isinstance(wait, Dispatched):
        if status == "outcome_unknown":
            unknown_outcomes.add(t, call, wait)
        if turn.depth and wait.effect != "read_only" and status in ("ok", "outcome_unknown"):
            subagents.note_effect(t, call, status)
    finished = ToolFinished(
        **t.step_stamp(turn.ticket),
        call_id=call.id,
        tool=call.tool,
        decided_by=call.decided_by,
        decision_id=call.decision_id,
        images=[image.id for image in shown] or None,
        arguments=_unannounced_arguments(call) if status == "invalid" else None,
        hooks_since=t.take_hook_wait(),
        status=status,
        content=content,
        truncated=original_bytes is not None,
        original_bytes=original_bytes or len(content.encode()),
    )
    t.publish(finished, turn.ticket)
    if original_bytes is not None:
        content += f"\n[Cut off here. The whole result had {original_bytes} bytes.]"
    if call.edited:
        arguments = msgspec.json.encode(call.arguments).decode()[:_EDIT_CHARS]
        content = f"[A person changed the arguments to {arguments}.]\n{content}"
    if turn.waiting_for == "background":
        background.tell(t, call, status, content, [image.url for image in shown])
    else:
        result = ToolMessage(content, call.id, call.tool, failed=status != "ok", images=shown)
        t.commands.append(Remember(t.focus, call.index, result))


def _unannounced_arguments(call: OpenCall) -> JsonObject | None:
    fits = len(msgspec.json.encode(call.arguments)) <= MAX_EXCERPT_BYTES
    return call.arguments if fits and isinstance(call.wait, Unchecked) else None
