"""Tells of a hook that keeps a text waiting, by names alone.

Each `hook.delayed` is followed by one `hook.ended`, or by an erasure.
"""

from typing import TypeVar, assert_never

from turnwire_generator.conversation import screening as s
from turnwire_generator.conversation.state import Conversation
from turnwire_generator.conversation.transition import Stamp, Transition, moment
from turnwire_generator.values import replace
from turnwire_schemas.events import Held, HookDelayed, HookEnded, HookEvent

E = TypeVar("E", bound=HookEvent)


def tell_due(t: Transition, until: float) -> None:
    for wait_id, screening in t.conversation.screenings.items():
        if screening.due_at <= until < screening.wait.expires_at:
            _publish(t, HookDelayed, wait_id)
            screenings = {**t.conversation.screenings, wait_id: replace(screening, is_delayed=True)}
            t.conversation = replace(t.conversation, screenings=screenings)


def tell_end(t: Transition, wait_id: str) -> None:
    if t.conversation.screenings[wait_id].is_delayed:
        _publish(t, HookEnded, wait_id)


def event_of(kind: type[E], conversation: Conversation, wait_id: str, stamp: Stamp) -> E:
    screening = conversation.screenings[wait_id]
    ticket, subject = screening.ticket, screening.subject
    return kind(
        **stamp,
        parent_call_id=ticket.parent_call_id or None,
        agent=ticket.agent if ticket.parent_call_id else None,
        wait_id=wait_id,
        hook=screening.hooks[0].path,
        holds=_held(conversation, subject),
        held_call_id=subject.call_id if isinstance(subject, s.OfCall) else None,
        since=moment(screening.wait.since),
    )


def _publish(t: Transition, kind: type[HookDelayed | HookEnded], wait_id: str) -> None:
    ticket = t.conversation.screenings[wait_id].ticket
    t.publish(event_of(kind, t.conversation, wait_id, t.stamp(ticket)), ticket)


def _held(conversation: Conversation, subject: s.Subject) -> Held:
    match subject:
        case s.OfRequest():
            queued = next(each for each in conversation.queue if each.number == subject.number)
            return "message" if queued.is_message else "history"
        case s.OfAnswer():
            return "reply"
        case s.OfTask():
            return "task"
        case s.OfResult():
            return "result"
        case s.OfDeferral():
            return "deferral"
        case s.OfLateResult() | s.OfProgress():
            return "note"
        case _:
            assert_never(subject)
