"""A conversation that begins as a copy: a fork, or an import. It comes in parts, and runs nothing.

Until the last part is stored, other requests wait. If that never comes, all is deleted again, and
they fail: they were meant for the whole history.
"""

from turnwire_generator.conversation import portable
from turnwire_generator.conversation.commands import Forget, Forward, MarkSeen, Remember, Share
from turnwire_generator.conversation.inputs import ForkPart, ForkWanted, RequestArrived
from turnwire_generator.conversation.state import MAIN, Incoming, UnknownOutcome
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.prompt import AssistantMessage, Correction, ToolMessage
from turnwire_generator.values import replace
from turnwire_schemas.calls import OUTCOME_UNKNOWN
from turnwire_schemas.events import ConversationForked, ConversationImported
from turnwire_schemas.history import Head, UnendedCall
from turnwire_schemas.requests import Fork, Import

_PATIENCE_S = 600
"""For each part."""
_TAKEN = "This conversation holds something else already."
_LEFT_BEHIND = "The call was open when this conversation was copied."


def begin_fork(t: Transition, ticket: Ticket, fork: Fork) -> None:
    if not t.conversation.is_empty:
        t.reject(ticket, _TAKEN)
    else:
        t.conversation = replace(t.conversation, incoming=Incoming(ticket, t.now + _PATIENCE_S))
        t.commands.append(Forward(fork.source, RequestArrived(ticket, ForkWanted(fork=fork))))


def awaits(t: Transition, ticket: Ticket) -> bool:
    """Whether a part is for the fork that is under way, rather than one that was given up."""
    return t.conversation.incoming is not None and t.conversation.incoming.ticket == ticket


def admit_import(t: Transition, ticket: Ticket, part: Import) -> bool:
    """Return whether the part is to be stored. Only the last of a repeat is answered."""
    conversation, incoming = t.conversation, t.conversation.incoming
    t.commands += map(Share, part.setups)  # Other conversations may rely on them.
    if conversation.imported == part.digest:
        if part.head:
            t.answer_as_ended(ticket)
    elif incoming and incoming.digest == part.digest:
        return True
    elif not conversation.is_empty:
        t.reject(ticket, _TAKEN)
    elif part.part:
        t.reject(ticket, "The import's earlier parts are not stored.")
    else:
        incoming = Incoming(ticket, t.now + _PATIENCE_S, part.digest)
        t.conversation = replace(conversation, incoming=incoming)
        return True
    return False


def store(t: Transition, ticket: Ticket, part: Import | ForkPart) -> None:
    incoming = t.conversation.incoming
    if incoming is None:  # It waited in the queue behind a copy of itself.
        t.answer_as_ended(ticket)
        return
    if part.part > incoming.parts:
        t.reject(ticket, f"The import's part {incoming.parts} is missing.")
        return
    t.commands += map(Share, part.setups)
    t.commands += [Remember(e.thread, e.index, portable.message_of(e)) for e in part.entries]
    _add_unknown(t, ticket, part.unknown_outcomes)
    if part.head is None:
        parts = max(incoming.parts, part.part + 1)
        incoming = replace(incoming, parts=parts, until=t.now + _PATIENCE_S)
        t.conversation = replace(t.conversation, incoming=incoming)
        return
    _complete(t, ticket, part.head, incoming.digest)
    count, user, stamp = t.conversation.length, part.head.user, t.stamp(ticket)
    if isinstance(part, Import):
        t.publish(ConversationImported(**stamp, messages=count, user=user), ticket)
    else:
        source, through = part.fork.source, part.fork.through
        event = ConversationForked(
            **stamp, messages=count, user=user, source=source, through=through
        )
        t.publish(event, ticket)
        t.commands.append(MarkSeen(ticket.request_id, None))


def abandon(t: Transition, incoming: Incoming) -> None:
    t.conversation = replace(t.conversation, incoming=None, unknown_outcomes=())
    if incoming.parts:
        t.commands.append(Forget())


def _add_unknown(t: Transition, ticket: Ticket, calls: list[UnendedCall]) -> None:
    """They have no executor, so a late result goes to the original alone."""
    if added := [UnknownOutcome(c.id, c.tool, "", c.fingerprint, ticket) for c in calls]:
        every = {u.call_id: u for u in (*t.conversation.unknown_outcomes, *added) if u.fingerprint}
        t.conversation = replace(t.conversation, unknown_outcomes=tuple(every.values()))


def _complete(t: Transition, ticket: Ticket, head: Head, digest: str) -> None:
    t.conversation = replace(
        t.conversation,
        incoming=None,
        imported=digest,
        user=head.user or t.conversation.user,
        agent=head.agent,
        ttl_s=head.ttl_s,
        length=head.length,
        summarized=head.window.summarized,
        preamble=head.window.preamble,
        window_start=head.window.start,
        window_for=head.window.room,
    )
    _add_unknown(t, ticket, [*head.unknown_outcomes, *head.open_calls])
    for call in head.open_calls:
        if call.index is not None:
            result = ToolMessage(f"{_LEFT_BEHIND} {OUTCOME_UNKNOWN}", call.id, call.tool, True)
            t.commands.append(Remember(call.thread, call.index, result))
    if head.has_open_turn:
        t.remember(AssistantMessage("[No reply was given: the turn was cut short.]", failed=True))
    for call in head.open_calls:
        if call.index is None or (call.thread != MAIN and call.fingerprint):
            note = f"No result will come for {call.tool} ({call.id}). {_LEFT_BEHIND}"
            t.remember(Correction(f"{note} {OUTCOME_UNKNOWN}"))
