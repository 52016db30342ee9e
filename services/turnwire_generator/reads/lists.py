"""One partition's part of a list of conversations."""

from collections.abc import Iterator
from itertools import islice

from turnwire_generator.conversation import Conversation
from turnwire_generator.conversation.state import MAIN
from turnwire_generator.conversation.transition import moment
from turnwire_generator.conversation.waits import ForApproval, ForClient, ForDeferred
from turnwire_generator.prompt import AssistantMessage, Correction, StoredMessage, UserMessage
from turnwire_generator.reads.view import View
from turnwire_generator.state.formats import decode_seen
from turnwire_generator.state.listing import Holds, Listed
from turnwire_schemas.events import TurnCancelled
from turnwire_schemas.queries import (
    OPEN_STATES,
    PREVIEW_CHARS,
    ListPart,
    ListQuery,
    State,
    StoredConversation,
)

_MAX_LOOKED_AT = 100
"""For one page, however few of them match."""
_MAX_TURN_MESSAGES = 100


def page(view: View, query: ListQuery) -> ListPart:
    found: list[StoredConversation] = []
    last: Listed | None = None
    for count, (row, conversation) in enumerate(matching(view, query)):
        if len(found) == query.limit or count == _MAX_LOOKED_AT:
            return ListPart(conversations=found, until=last)
        summary, last = _summary(view, row, conversation), row
        if query.state in (None, summary.state):
            found.append(summary)
    return ListPart(conversations=found)


def matching(view: View, query: ListQuery) -> Iterator[tuple[Listed, Conversation]]:
    holds: Holds = "nothing" if query.with_erased else "history"
    rows = view.store.listing().conversations(
        view.client,
        user=query.user,
        prefix=query.prefix,
        holds="open" if query.state in OPEN_STATES else holds,
        by_id=query.by_id,
        after=query.after,
    )
    for row in rows:
        conversation = view.store.conversation(view.address(row.conversation_id), to_change=False)
        if query.user in (None, conversation.user):
            yield row, conversation


def latest_turn(view: View, conversation_id: str) -> list[StoredMessage]:
    """Its messages, the last first, back to what the user said."""
    messages = []
    stored = view.store.walk(view.address(conversation_id), MAIN, None, backwards=True)
    for _, message, _ in islice(stored, _MAX_TURN_MESSAGES):
        messages.append(message)
        if isinstance(message, UserMessage):
            break
    return messages


def agent_of(view: View, conversation: Conversation, latest: list[StoredMessage]) -> str | None:
    if agent := conversation.turn.ticket.agent if conversation.turn else conversation.agent:
        return agent
    step = next((m.step for m in latest if isinstance(m, AssistantMessage) and m.step), None)
    return view.store.agent_in(view.client, step.setup) if step else None


def _summary(view: View, row: Listed, conversation: Conversation) -> StoredConversation:
    latest = [] if conversation.incoming else latest_turn(view, row.conversation_id)
    said = latest[-1].content if latest and isinstance(latest[-1], UserMessage) else None
    return StoredConversation(
        conversation_id=row.conversation_id,
        seq=conversation.seq,
        updated_at=moment(row.active_at / 1000),
        state=_state(view, row.conversation_id, conversation, latest),
        agent=agent_of(view, conversation, latest),
        preview=said and said[:PREVIEW_CHARS],
        user=conversation.user,
    )


def _state(view: View, name: str, conversation: Conversation, latest: list[StoredMessage]) -> State:
    for turn in conversation.turns.values():
        is_held_up = turn.waiting_for != "background" or conversation.turn is None
        for wait in (call.wait for call in turn.calls):
            is_outside = isinstance(wait, ForClient | ForDeferred)
            if isinstance(wait, ForApproval) or (is_outside and is_held_up):
                return "waiting"
    if conversation.is_busy or conversation.threads:
        return "running"
    if not conversation.is_idle:
        return "scheduled" if conversation.scheduled else "running"
    if not conversation.length:
        return "erased"
    last = next((each for each in latest if not isinstance(each, Correction)), None)
    if isinstance(last, AssistantMessage):
        if not last.failed:
            return "completed"
        return "failed" if "the turn failed" in last.content else "cancelled"
    return _ending(view, name, conversation.seq)


def _ending(view: View, name: str, seq: int) -> State:
    """Format version 1 left a turn with no reply unmarked, but kept its ending for a week."""
    for _, value in islice(view.store.slots(view.address(name), "seen.", "seen/"), _MAX_LOOKED_AT):
        if (ending := decode_seen(value).outcome) and ending.seq == seq:
            return "cancelled" if isinstance(ending, TurnCancelled) else "failed"
    return "completed"
