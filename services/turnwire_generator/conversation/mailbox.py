"""What a request does on arrival. Messages and appends take effect strictly in their order."""

from collections.abc import Sequence
from typing import assert_never

from turnwire_generator.conversation import (
    approvals,
    background,
    calls,
    copies,
    forks,
    hooks,
    images,
    request_texts,
    results,
    rollout,
    turns,
)
from turnwire_generator.conversation.commands import Forget, MarkSeen, StoreQueued
from turnwire_generator.conversation.inputs import ForkPart, ForkWanted, Refusal, RequestArrived
from turnwire_generator.conversation.request_texts import Written
from turnwire_generator.conversation.screening import OfRequest, Text
from turnwire_generator.conversation.state import Conversation, Queued
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.transition import Transition, moment
from turnwire_generator.values import replace
from turnwire_schemas.config import DAY_S
from turnwire_schemas.events import (
    ConversationAppended,
    ConversationErased,
    Error,
    ErrorCode,
    MessageQueued,
    MessageScheduled,
    RequestRepeated,
)
from turnwire_schemas.limits import MAX_SCHEDULE_S
from turnwire_schemas.requests import (
    Append,
    Approval,
    Cancel,
    ClientResult,
    Erase,
    Fork,
    Import,
    Message,
    Settle,
)

_MOVED_ON = Error.of(ErrorCode.BUSY, "`after_seq` is not that of the conversation's latest event.")
_TOO_LATE = Error.of(ErrorCode.DEADLINE_EXCEEDED, "The deadline passed before the turn began.")


def on_request(t: Transition, arrival: RequestArrived) -> None:
    ticket, request = arrival.ticket, arrival.request
    match request:
        case Message() | Append():
            if not _answer_repeat(t, ticket):
                _accept(t, arrival, request)
        case Refusal():
            if not (request.is_message and _answer_repeat(t, ticket)):
                _refuse(t, ticket, request.error, request)
        case Approval():
            approvals.on_decision(t, ticket, request)
        case ClientResult():
            results.on_client_result(t, ticket, request)
        case Cancel(call_id=str(call_id)):
            _cancel_call(t, ticket, call_id)
        case Cancel():
            _cancel(t, ticket, request.request_id)
        case Erase():
            _erase_once(t, ticket, request)
        case Settle():
            results.on_settle(t, ticket, request)
        case Fork():
            if not _answer_repeat(t, ticket):
                copies.begin_fork(t, ticket, request)
        case ForkWanted():
            forks.send_copy(t, ticket, request.fork)
        case ForkPart():
            _on_fork_part(t, ticket, request)
        case Import():
            _import(t, arrival, request)
        case _:
            assert_never(request)


def start_next(t: Transition, queued: Queued) -> None:
    ticket, request = queued.ticket, t.world.archive.queued(t.address, queued.number).request
    if isinstance(request, Refusal):
        _drop(t, _take(t, [queued])[0], request.error)
        return
    assert isinstance(request, Written)
    chain = request_texts.hooks_for(t, ticket, request)
    if chain and request_texts.has_barred_image(t, ticket, request):
        barred = Error.of(ErrorCode.BLOCKED, f"An image cannot pass: {images.UNSCREENED}.")
        start_screened(t, queued.number, barred)
        return
    context = request.context if isinstance(request, Message) else None
    texts = request_texts.texts_of(request) if chain else []
    if not hooks.screen(t, OfRequest(queued.number), texts, chain, ticket, context or {}):
        _take(t, [queued])
        _start(t, ticket, request)


def start_screened(t: Transition, number: int, outcome: list[Text] | Error) -> None:
    (queued,) = _take(t, [each for each in t.conversation.queue if each.number == number])
    if not isinstance(outcome, Error):
        request = t.world.archive.queued(t.address, number).request
        assert isinstance(request, Written)
        _start(t, queued.ticket, request_texts.with_texts(request, outcome))
    elif queued.is_part and t.conversation.incoming:
        abandon_copy(t, outcome)
    else:
        _drop(t, queued, outcome)


def refuse_next(t: Transition, error: Error) -> None:
    if t.conversation.incoming:
        abandon_copy(t, error)
        return
    (queued,) = _take(t, (t.conversation.queue or t.conversation.scheduled)[:1])
    _drop(t, queued, error)


def abandon_copy(t: Transition, error: Error) -> None:
    incoming = t.conversation.incoming
    assert incoming is not None
    copies.abandon(t, incoming)
    t.reject(incoming.ticket, error)
    cause = f"It waited for a fork or an import, which failed: {error.message}"
    for queued in _take(t, _waiting(t)):
        _drop(t, queued, Error.of(ErrorCode.NOT_APPLICABLE, cause))


def expire_due(t: Transition, until: float) -> None:
    if t.conversation.incoming and t.conversation.incoming.until <= until:
        abandon_copy(t, Error.of(ErrorCode.DEADLINE_EXCEEDED, "The copy did not arrive in time."))
    for queued in _take(t, [q for q in t.conversation.queue if q.ticket.is_overdue(until)]):
        _drop(t, queued, _TOO_LATE)


def release_next(t: Transition, until: float) -> bool:
    """Let the earliest scheduled message that is due arrive. Return whether there was one."""
    times = [(q.ticket.not_before or 0, q.number, q) for q in t.conversation.scheduled]
    if not times or (first := min(times))[0] > until:
        return False
    (due,) = _take(t, [first[2]])
    arrival = t.world.archive.queued(t.address, due.number)
    if isinstance(arrival.request, Refusal):
        _drop(t, due, arrival.request.error)
    else:
        assert isinstance(arrival.request, Message)
        _join_queue(t, arrival, arrival.request, may_start=False)
    return True


def erase(t: Transition, ticket: Ticket) -> None:
    _cancel_turns(t, "erased")
    for queued in _take(t, [*t.conversation.queue, *t.conversation.scheduled]):
        if queued.is_message:
            _drop(t, queued, "erased")
        else:
            t.reject(queued.ticket, "The conversation was erased before this append was stored.")
    for turn in t.each_turn():
        t.turn = replace(turn, next_agent="")
        calls.cancel(t, turn.calls[0], "The conversation was erased.")
    if t.conversation.incoming:
        t.reject(t.conversation.incoming.ticket, "The conversation was erased before it was whole.")
    t.commands.append(Forget())
    t.conversation = Conversation(seq=t.conversation.seq)
    t.publish(ConversationErased(**t.stamp(ticket)), ticket)


def _erase_once(t: Transition, ticket: Ticket, request: Erase) -> None:
    # Its ids are kept apart from those of messages: one that is used for both must still erase.
    seen_as = f"\0erase {request.request_id}"
    if request.request_id is None:
        erase(t, ticket)
    elif t.world.archive.seen(t.address, seen_as):
        t.answer_as_ended(ticket)
    else:
        erase(t, ticket)
        t.commands.append(MarkSeen(seen_as, None))


def _answer_repeat(t: Transition, ticket: Ticket) -> bool:
    conversation, request_id = t.conversation, ticket.request_id
    begun = conversation.turn, conversation.incoming, *_waiting(t)
    if any(each and each.ticket.request_id == request_id for each in begun):
        t.publish(_still_open(t, ticket), ticket)
    elif seen := t.world.archive.seen(t.address, request_id):
        t.answer_as_ended(ticket, seen.outcome)
    else:
        return False
    return True


def _still_open(t: Transition, ticket: Ticket) -> RequestRepeated:
    """It says where the turn is, for a reader that joins in mid-reply."""
    turn, step, since = t.conversation.turn, None, None
    if turn and turn.ticket.request_id == ticket.request_id:
        step = turn.step + (turn.waiting_for == "calls")
        since = moment(turn.ticket.due_at) if turn.stream and turn.waiting_for == "model" else None
    stamp = t.stamp(ticket)
    return RequestRepeated(**stamp, outcome=None, ended=False, step=step, tokens_since=since)


def _accept(t: Transition, arrival: RequestArrived, request: Message | Append) -> None:
    if problem := images.problem_in(request):
        _refuse(t, arrival.ticket, problem, request)
    elif isinstance(request, Message) and request.after_seq not in (None, t.conversation.seq):
        _refuse(t, arrival.ticket, _MOVED_ON, request)
    elif arrival.ticket.not_before and isinstance(request, Message):
        _schedule(t, arrival, request, arrival.ticket.not_before)
    else:
        _join_queue(t, arrival, request, may_start=True)
    # Lists and erasure by user must find a conversation whose only message still waits.
    user = request.user if isinstance(request, Message) and not t.conversation.user else None
    if user and any(queued.ticket is arrival.ticket for queued in _waiting(t)):
        t.conversation = replace(t.conversation, user=user)


def _on_fork_part(t: Transition, ticket: Ticket, part: ForkPart) -> None:
    if not copies.awaits(t, ticket):
        return
    if part.error:
        abandon_copy(t, part.error)
    else:
        copies.store(t, ticket, part)


def _import(t: Transition, arrival: RequestArrived, part: Import) -> None:
    if not copies.admit_import(t, arrival.ticket, part):
        return
    is_behind = any(queued.is_part for queued in t.conversation.queue)
    if is_behind or request_texts.hooks_for(t, arrival.ticket, part):
        t.enqueue(arrival, Queued(t.next_number(), arrival.ticket, False, is_part=True))
    else:
        copies.store(t, arrival.ticket, part)


def _schedule(t: Transition, arrival: RequestArrived, message: Message, at: float) -> None:
    ticket, scheduled = arrival.ticket, t.conversation.scheduled
    if at > ticket.received_at + MAX_SCHEDULE_S:
        problem = f"not_before: it is more than {MAX_SCHEDULE_S // DAY_S} days ahead."
        turns.turn_away(t, ticket, Error.of(ErrorCode.INVALID_REQUEST, problem), message)
    elif not (rollout.may_start(t, ticket) or t.world.is_rolling_out()):
        turns.turn_away(t, ticket, rollout.refusal(t, ticket), message)
    elif len(scheduled) >= t.world.config.generator.max_queued:
        problem = f"{len(scheduled)} messages are scheduled here, the most (`max_queued`)."
        turns.turn_away(t, ticket, Error.of(ErrorCode.OVERLOADED, problem), message)
    else:
        held = Queued(t.next_number(), ticket, is_message=True, is_scheduled=True)
        t.conversation = replace(t.conversation, scheduled=(*scheduled, held))
        t.commands.append(StoreQueued(held.number, arrival))
        is_shown = hooks.may_show(t.world.config, t.conversation, ticket)
        event = MessageScheduled(
            **t.stamp(ticket), content=message.content if is_shown else "", not_before=moment(at)
        )
        t.publish(event, ticket)


def _join_queue(
    t: Transition, arrival: RequestArrived, request: Message | Append, *, may_start: bool
) -> None:
    ticket, is_message = arrival.ticket, isinstance(request, Message)
    lacks_agent = is_message and not rollout.may_start(t, ticket)
    when_busy = request.when_busy if isinstance(request, Message) else "queue"
    if lacks_agent and not rollout.is_worth_waiting(t, ticket, interrupts=when_busy == "interrupt"):
        _refuse(t, ticket, rollout.refusal(t, ticket), request)
        return
    if when_busy == "interrupt":
        _cancel_turns(t, "interrupted")
    queue, is_busy = t.conversation.queue, t.conversation.is_busy
    max_queued = t.world.config.generator.max_queued
    if may_start and not (is_busy or lacks_agent or request_texts.hooks_for(t, ticket, request)):
        _start(t, ticket, request)
    elif when_busy == "reject" and is_busy:
        error = Error.of(ErrorCode.BUSY, "The conversation has an open turn.")
        _refuse(t, ticket, error, request)
    elif when_busy == "queue" and is_busy and len(queue) >= max_queued:
        problem = f"{len(queue)} requests wait in this conversation, the most (`max_queued`)."
        _refuse(t, ticket, Error.of(ErrorCode.OVERLOADED, problem), request)
    else:
        t.enqueue(arrival, Queued(t.next_number(), ticket, is_message))
        if isinstance(request, Message) and (is_busy or lacks_agent):
            content, received_at = turns.excerpt(t, ticket, request), moment(ticket.received_at)
            queued = MessageQueued(**t.stamp(ticket), content=content, received_at=received_at)
            t.publish(queued, ticket)


def _start(t: Transition, ticket: Ticket, request: Written) -> None:
    if isinstance(request, Import):
        copies.store(t, ticket, request)
    elif isinstance(request, Append):
        messages, ids = turns.remember_past(t, request.messages)
        appended = ConversationAppended(**t.stamp(ticket), messages=messages, images=ids or None)
        t.publish(appended, ticket)
        t.commands.append(MarkSeen(ticket.request_id, None))
    elif ticket.is_overdue(t.now):
        turns.turn_away(t, ticket, _TOO_LATE, request)
    else:
        turns.begin(t, ticket, request)


def _refuse(
    t: Transition, ticket: Ticket, error: Error, request: Message | Append | Refusal
) -> None:
    if isinstance(request, Message):
        turns.turn_away(t, ticket, error, request)
    elif isinstance(request, Refusal) and request.is_message:
        turns.turn_away(t, ticket, error)
    else:
        t.reject(ticket, error)


def _drop(t: Transition, queued: Queued, outcome: Error | turns.CancelReason) -> None:
    """End a request that was taken from its wait, and will not start."""
    if queued.ticket.ended_call_id:
        background.tell_without_a_turn(t, queued)
    if isinstance(outcome, Error) and not queued.is_message:
        t.reject(queued.ticket, outcome)
    else:
        turns.turn_away(t, queued.ticket, outcome)


def _cancel(t: Transition, ticket: Ticket, request_id: str | None) -> None:
    turn, wait = t.conversation.turn, t.conversation.agent_wait or t.conversation.screened_request
    request_id = request_id or (wait.request_id if wait else None)
    if turn and request_id in (None, turn.ticket.request_id):
        turns.end(t, "cancelled")
    elif named := [q for q in _waiting(t) if q.is_message and q.ticket.request_id == request_id]:
        _drop(t, _take(t, named)[0], "cancelled")
    else:
        hint = " A scheduled message needs its `request_id`." if t.conversation.scheduled else ""
        t.reject(ticket, f"There is no such running or queued turn to cancel.{hint}")


def _cancel_call(t: Transition, ticket: Ticket, call_id: str) -> None:
    call = calls.find(t, call_id)
    if call and t.turn.waiting_for == "background":
        call = replace(call, decided_by=None, decision_id=ticket.request_id)
        calls.cancel(t, call, "The call was cancelled on request.")
    else:
        t.reject(ticket, "There is no such call in the background.", call_id)


def _cancel_turns(t: Transition, reason: turns.CancelReason) -> None:
    if t.conversation.turn:
        turns.end(t, reason)
    for queued in _take(t, [queued for queued in t.conversation.queue if queued.is_message]):
        _drop(t, queued, reason)


def _waiting(t: Transition) -> tuple[Queued, ...]:
    return t.conversation.queue + t.conversation.scheduled


def _take(t: Transition, taken: Sequence[Queued]) -> Sequence[Queued]:
    if numbers := {queued.number for queued in taken}:
        hooks.take(t, lambda s: isinstance(s.subject, OfRequest) and s.subject.number in numbers)
        queue, scheduled = (
            tuple([queued for queued in kept if queued.number not in numbers])
            for kept in (t.conversation.queue, t.conversation.scheduled)
        )
        t.conversation = replace(t.conversation, queue=queue, scheduled=scheduled)
    return taken
