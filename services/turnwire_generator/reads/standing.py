"""What a conversation waits for, and how its latest turn ended."""

from collections.abc import Iterator

from turnwire.runtime.traceparent import trace_id_of
from turnwire_generator.conversation import Conversation
from turnwire_generator.conversation.transition import moment
from turnwire_generator.conversation.waits import (
    Dispatched,
    ForApproval,
    ForClient,
    ForDeferred,
    ForSubAgent,
)
from turnwire_generator.prompt import Correction, UserMessage
from turnwire_generator.reads import approvals, history, lists
from turnwire_generator.reads.view import View, not_found
from turnwire_generator.state.formats import conversation_key
from turnwire_schemas.events import ToolBackgrounded, ToolCalled, ToolDeferred, ToolRequested
from turnwire_schemas.queries import OpenTurn, Standing, StandingQuery, WaitEvent


def page(view: View, query: StandingQuery) -> Standing:
    """Also for one of which only the `seq` is left."""
    name = query.conversation_id
    address = view.address(name)
    if (active_at := view.store.listing().active_at(conversation_key(address))) is None:
        raise not_found()
    conversation = view.store.conversation(address, to_change=False)
    latest, turn, ending = lists.latest_turn(view, name), None, None
    opening = next(
        (m.turn for m in latest if isinstance(m, UserMessage | Correction) and m.turn), None
    )
    if running := conversation.turn:
        turn = OpenTurn(
            request_id=running.ticket.request_id,
            agent=running.ticket.agent,
            step=running.step,
            trace_id=trace_id_of(running.ticket.traceparent),
        )
    elif seen := opening and view.store.seen(address, opening.request_id):
        ending = seen.outcome
    return Standing(
        seq=conversation.seq,
        updated_at=moment(active_at / 1000),
        turn=turn,
        ending=ending,
        agent=lists.agent_of(view, conversation, latest),
        waits=[*_waits(view, name, conversation)],
        head=history.head_of(view, name, conversation),
    )


def _waits(view: View, name: str, conversation: Conversation) -> Iterator[WaitEvent]:
    for turn, call in approvals.open_calls(conversation):
        fields = approvals.event_fields(name, conversation, turn, call)
        match wait := call.wait:
            case ForApproval():
                yield approvals.approval_of(view, name, conversation, turn, call, wait)
            case ForClient():
                yield ToolRequested(**fields)
            case ForSubAgent():
                yield ToolCalled(**fields, executor="")
            case Dispatched():
                yield ToolCalled(**fields, executor=wait.executor)
                if isinstance(wait, ForDeferred):
                    yield ToolDeferred(**fields, note=wait.note)
        if turn.waiting_for == "background" and "expires_at" in fields:
            yield ToolBackgrounded(**fields, note="")
