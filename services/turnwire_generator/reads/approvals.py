"""The calls that wait for a person, each with all that `approval.requested` said of it."""

from collections.abc import Iterator

from turnwire_generator.conversation import Conversation
from turnwire_generator.conversation.state import Turn
from turnwire_generator.conversation.transition import moment
from turnwire_generator.conversation.waits import ForApproval, OpenCall, Timed
from turnwire_generator.reads.repeats import earlier_call
from turnwire_generator.reads.view import PAGE_BYTES, View
from turnwire_generator.state.listing import milliseconds
from turnwire_schemas.base import JsonObject
from turnwire_schemas.queries import ApprovalsPart, ApprovalsQuery, Position, WaitingApproval


def page(view: View, query: ApprovalsQuery) -> ApprovalsPart:
    total, rows = view.store.listing().approvals(
        view.client,
        conversation_id=query.conversation_id,
        call_id=query.call_id,
        after=query.after or (0, ""),
    )
    found: list[WaitingApproval] = []
    last: Position | None = None
    size = 0
    for since, call_id, name in rows:
        if len(found) == query.limit or size > PAGE_BYTES:
            return ApprovalsPart(approvals=found, total=total, until=last)
        conversation = view.conversation(name)
        for turn, call in open_calls(conversation):
            if call.id == call_id and isinstance(call.wait, ForApproval):
                found.append(approval_of(view, name, conversation, turn, call, call.wait))
                size, last = size + len(found[-1].encode()), (since, call_id)
    return ApprovalsPart(approvals=found, total=total)


def open_calls(conversation: Conversation) -> Iterator[tuple[Turn, OpenCall]]:
    return ((turn, call) for turn in conversation.turns.values() for call in turn.calls)


def event_fields(name: str, conversation: Conversation, turn: Turn, call: OpenCall) -> JsonObject:
    """What any event about the call's present wait has."""
    ticket, wait = turn.ticket, call.wait
    since = wait.since if isinstance(wait, Timed) else ticket.due_at
    fields: JsonObject = {
        "conversation_id": name,
        "request_id": ticket.request_id,
        "time": moment(milliseconds(since) / 1000),
        "seq": conversation.seq,
        "call_id": call.id,
        "tool": call.tool,
        "arguments": call.arguments,
    }
    if ticket.parent_call_id:
        fields |= {"parent_call_id": ticket.parent_call_id, "agent": ticket.agent}
    if isinstance(wait, Timed):
        fields["expires_at"] = moment(ticket.within_deadline(wait.expires_at))
    return fields


def approval_of(
    view: View, name: str, conversation: Conversation, turn: Turn, call: OpenCall, wait: ForApproval
) -> WaitingApproval:
    main = conversation.turn if turn.depth and conversation.turn else turn
    context, shown = main.context or {}, wait.shown_context
    return WaitingApproval(
        **event_fields(name, conversation, turn, call),
        reason=wait.reason or None,
        earlier_call_id=wait.earlier_call_id,
        context=None if shown is None else {k: context[k] for k in shown if k in context},
        approvers=wait.demand.groups or None,
        editable=wait.demand.editable,
        in_background=turn.waiting_for == "background",
        earlier_call=earlier_call(view.store, view.address(name), conversation, turn, call),
    )
