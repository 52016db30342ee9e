"""Calls whose outcome the model does not know. A repeat needs approval until it does.

Such a call ended `outcome_unknown`, or is in the background, or its turn has yet to tell of it.
"""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple

from turnwire_generator.conversation import hooks
from turnwire_generator.conversation.equality import literal_fingerprint
from turnwire_generator.conversation.state import UnknownOutcome
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.toolset import GrantedTool
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.conversation.waits import Dispatched, OpenCall
from turnwire_generator.prompt import Correction
from turnwire_generator.values import replace
from turnwire_schemas.calls import Result, Status
from turnwire_schemas.limits import MAX_BACKGROUND_CALLS, MAX_NOTE_CHARS


class Repeat(NamedTuple):
    call_id: str
    reason: Literal["outcome_unknown", "pending"]


def add(t: Transition, call: OpenCall, wait: Dispatched) -> None:
    mark = wait.fingerprint or literal_fingerprint(call.tool, call.arguments)
    _keep(t, _with_call(t, call, wait, mark))


def expect_late(t: Transition, call: OpenCall, wait: Dispatched) -> None:
    """Keep the latest deferred calls that ended in a known way without their result."""
    every = _with_call(t, call, wait, "")
    dropped = [each.call_id for each in every if not each.fingerprint][:-MAX_BACKGROUND_CALLS]
    _keep(t, tuple([each for each in every if each.call_id not in dropped]))


def _with_call(
    t: Transition, call: OpenCall, wait: Dispatched, mark: str
) -> tuple[UnknownOutcome, ...]:
    added = UnknownOutcome(
        call.id, call.tool, wait.executor, mark, t.turn.ticket, context=hooks.granted_context(t)
    )
    return *t.conversation.unknown_outcomes, added


def repeated_by(t: Transition, call: OpenCall, tool: GrantedTool) -> Repeat | None:
    """Within its turn, any call of the same tool counts as a repeat: models reword arguments."""
    conversation, ticket = t.conversation, t.turn.ticket
    if conversation.unknown_outcomes or t.turn.unheard:
        unknown = *conversation.unknown_outcomes, *t.turn.unheard
        if earlier := _latest_like(call, tool, ticket, unknown):
            return Repeat(earlier, "outcome_unknown")
    if conversation.threads or conversation.queue:
        pending = [queued.untold for queued in conversation.queue if queued.untold]
        pending += [
            UnknownOutcome(each.id, each.tool, "", tool.fingerprint(each.arguments), turn.ticket)
            for turn in conversation.turns.values()
            for each in turn.calls
            if turn.waiting_for == "background" and each.tool == call.tool
        ]
        is_harmless = tool.spec.effect == "read_only"
        if earlier := _latest_like(call, tool, None if is_harmless else ticket, pending):
            return Repeat(earlier, "pending")
    return None


def _latest_like(
    call: OpenCall, tool: GrantedTool, turn: Ticket | None, earlier: Sequence[UnknownOutcome]
) -> str | None:
    alike = [each for each in earlier if each.tool == call.tool and each.fingerprint]
    if not alike:
        return None
    marks = tool.fingerprint(call.arguments), literal_fingerprint(call.tool, call.arguments)
    for each in reversed(alike):
        is_this_turns = turn and (
            each.ticket.request_id == turn.request_id or each.call_id == turn.ended_call_id
        )
        if is_this_turns or each.fingerprint in marks:
            return each.call_id
    return None


def note_unheard(t: Transition, outcome: UnknownOutcome) -> None:
    """The main thread has been told, but not an answer that is on its way, nor any sub-agent."""
    for name, turn in t.conversation.turns.items():
        if turn.depth or turn.waiting_for in ("model", "hooks"):
            with t.on(name):
                t.turn = replace(turn, unheard=(*turn.unheard, outcome))


def find(t: Transition, call_id: str) -> UnknownOutcome | None:
    return next((each for each in t.conversation.unknown_outcomes if each.call_id == call_id), None)


def answered_by(t: Transition, executor: str, result: Result) -> UnknownOutcome | None:
    """The unknown outcome that `result` is the truth about."""
    found = find(t, result.call_id)
    is_its_own = found and found.executor == executor and not found.answered
    return found if is_its_own and result.status != "outcome_unknown" else None


def settle(
    t: Transition, call: UnknownOutcome, status: Status, content: str, original_bytes: int | None
) -> None:
    """Tell the model, in brief: unlike a result, a note cannot be shortened to fit the window."""
    _keep(t, tuple([other for other in t.conversation.unknown_outcomes if other is not call]))
    note_unheard(t, call)
    quoted = json.dumps(content[:MAX_NOTE_CHARS], ensure_ascii=False)
    is_whole = len(content) <= MAX_NOTE_CHARS and original_bytes is None
    note = (
        f"The outcome of the earlier call to {call.tool} ({call.call_id}) is now known. "
        f"Its status is {status}, and its result {'is' if is_whole else 'starts'} {quoted}"
    )
    t.remember(Correction(note))


def _keep(t: Transition, outcomes: tuple[UnknownOutcome, ...]) -> None:
    t.conversation = replace(t.conversation, unknown_outcomes=outcomes)
