"""What a conversation waits for, and how its latest turn ended."""

from collections.abc import Iterator
from itertools import islice

from turnwire.runtime.traceparent import trace_id_of
from turnwire_generator.conversation import Conversation, hook_delays
from turnwire_generator.conversation.state import MAIN
from turnwire_generator.conversation.transition import Stamp, moment
from turnwire_generator.conversation.waits import (
    Dispatched,
    ForApproval,
    ForClient,
    ForDeferred,
    ForSubAgent,
)
from turnwire_generator.prompt import AssistantMessage, Correction, UserMessage
from turnwire_generator.reads import approvals, history, lists
from turnwire_generator.reads.view import View, not_found
from turnwire_generator.state.formats import conversation_key
from turnwire_schemas.events import (
    HookDelayed,
    ToolBackgrounded,
    ToolCalled,
    ToolDeferred,
    ToolRequested,
)
from turnwire_schemas.queries import OpenTurn, Standing, StandingQuery, WaitEvent

_MAX_LOOKED_BACK = 200
"""In messages."""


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
        previous_agent=_previous_agent(view, name, conversation.agent),
        waits=[*_waits(view, name, conversation)],
        hooks=[*_hooks(name, conversation)],
        head=history.head_of(view, name, conversation),
    )


def _previous_agent(view: View, name: str, handed_to: str) -> str | None:
    stored = view.store.walk(view.address(name), MAIN, None, backwards=True)
    for _, message, _ in islice(stored, _MAX_LOOKED_BACK if handed_to else 0):
        step = message.step if isinstance(message, AssistantMessage) else None
        if step and (agent := view.store.agent_in(view.client, step.setup)) != handed_to:
            return agent
    return None


def _hooks(name: str, conversation: Conversation) -> Iterator[HookDelayed]:
    for wait_id, screening in conversation.screenings.items():
        request_id, time = screening.ticket.request_id, moment(screening.wait.since)
        stamp = Stamp(conversation_id=name, request_id=request_id, time=time, seq=conversation.seq)
        yield hook_delays.event_of(HookDelayed, conversation, wait_id, stamp)


def _waits(view: View, name: str, conversation: Conversation) -> Iterator[WaitEvent]:
    for turn, call in approvals.open_calls(conversation):
        fields = approvals.event_fields(name, conversation, turn, call)
        match wait := call.wait:
            case ForApproval():
                yield approvals.approval_of(view, name, conversation, turn, call, wait)
            case ForClient():
                yield ToolRequested(**fields)
            case ForSubAgent():
                _, task, _ = next(view.store.walk(view.address(name), call.id, 0))
                fields["arguments"] = {"task": task.content}
                yield ToolCalled(**fields, executor="")
            case Dispatched():
                yield ToolCalled(**fields, executor=wait.executor)
                if isinstance(wait, ForDeferred):
                    yield ToolDeferred(**fields, note=wait.note)
        if turn.waiting_for == "background" and "expires_at" in fields:
            yield ToolBackgrounded(**fields, note="")
