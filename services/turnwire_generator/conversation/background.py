"""A waiting call can move from its turn to a thread of its own, so that the turn goes on.

The model is told that it is pending. When it ends, a new turn is queued to tell the model.
Both keep the agent, the instructions and the `context` of the request that the call came from.
"""

import json

from turnwire_generator.conversation import subagents, unknown_outcomes
from turnwire_generator.conversation.commands import Remember
from turnwire_generator.conversation.inputs import RequestArrived
from turnwire_generator.conversation.state import MAIN, Queued, Thread, Turn, UnknownOutcome
from turnwire_generator.conversation.transition import Transition, moment
from turnwire_generator.conversation.waits import (
    Dispatched,
    ForApproval,
    ForDeferred,
    OpenCall,
    Timed,
    Wait,
)
from turnwire_generator.prompt import Correction, ToolMessage
from turnwire_generator.values import replace
from turnwire_schemas.calls import Status
from turnwire_schemas.events import AFTER_PREFIX, ToolBackgrounded
from turnwire_schemas.limits import (
    MAX_BACKGROUND_CALLS,
    MAX_NOTE_CHARS,
    MAX_UNPROMPTED_TURNS,
    first_bytes,
)
from turnwire_schemas.requests import Message

_GOES_ON = "It goes on in the background, and you will be told when it ends. Do not repeat it."


def due_at(t: Transition, wait: Wait) -> float | None:
    """A sub-agent with no setting of its own follows the turn's agent."""
    if not isinstance(wait, ForApproval | ForDeferred) or t.turn.waiting_for == "background":
        return None
    for turn in (t.turn, t.main_turn):
        agent = t.world.config.agents.get(turn.ticket.agent)
        if agent and agent.background_after_s is not None:
            return wait.since + agent.background_after_s
    return None


def move_due(t: Transition, until: float = 0) -> bool:
    """Return whether any call was due. One that finds no room stays in its turn.

    Only one that is not to wait at all moves without `until`: an unread cancel must still find it.
    """
    due = [
        call
        for call in t.turn.calls
        if call.background_at and isinstance(call.wait, Timed)
        if call.background_at <= max(until, call.wait.since)
    ]
    for call in due:
        call, turn = replace(call, background_at=None), t.turn
        others = tuple([other for other in turn.calls if other.id != call.id])
        if len([*t.conversation.calls(in_background=True)]) < MAX_BACKGROUND_CALLS:
            t.turn = replace(turn, calls=others)
            _move(t, call)
        else:
            t.turn = replace(turn, calls=(*others, call))
    return bool(due)


def _move(t: Transition, call: OpenCall) -> None:
    main, ticket, wait = t.main_turn, t.turn.ticket, call.wait
    assert isinstance(wait, ForApproval | ForDeferred)
    if isinstance(wait, ForDeferred):
        note = f"{wait.note}\n[This call has no result yet. {_GOES_ON}]".lstrip()
    else:
        note = f"This call has not run yet: it waits for a person's approval. {_GOES_ON}"
    t.commands.append(Remember(t.focus, call.index, ToolMessage(note, call.id, call.tool)))
    if t.turn.depth and not (isinstance(wait, ForDeferred) and wait.effect == "read_only"):
        subagents.note_effect(t, call, "pending")
    kept = Turn(
        replace(ticket, deadline=None),
        instructions=main.instructions,
        narrowed_to=main.narrowing,
        context=main.context,
        stream=main.stream,
        waiting_for="background",
        calls=(call,),
        made=main.made if isinstance(wait, ForApproval) else (),
        next_agent=main.ticket.agent,
    )
    with t.on(call.id):
        t.thread = Thread(turn=kept)
    event = ToolBackgrounded(
        **t.step_stamp(ticket),
        call_id=call.id,
        tool=call.tool,
        note=note,
        expires_at=moment(wait.expires_at),
    )
    t.publish(event, ticket)


def tell(t: Transition, call: OpenCall, status: Status, content: str, images: list[str]) -> None:
    """Queue the turn that tells of the call's end, unless no agent is left to hear of it."""
    kept, wait = t.turn, call.wait
    t.drop_thread()
    if not kept.next_agent:
        return
    quoted, room = json.dumps(content, ensure_ascii=False), t.world.config.kafka.limits.result
    text = (
        f"The background call {subagents.in_brief(call)} has ended. Let the user know. "
        f"Its status is {status}, and its result is {_cut(quoted, room)}"
    )
    untold = None
    if isinstance(wait, Dispatched) and wait.fingerprint and status == "ok":
        untold = UnknownOutcome(call.id, call.tool, wait.executor, wait.fingerprint, kept.ticket)
    if kept.ticket.unprompted == MAX_UNPROMPTED_TURNS:
        _note(t, text, untold)
        return
    ticket = replace(
        kept.ticket.nested(f"after {call.id}", t.now),
        request_id=AFTER_PREFIX + call.id,
        agent=kept.next_agent,
        parent_call_id="",
        result_hooks=(),
        reply_hooks=(),
        ended_call_id=call.id,
        unprompted=kept.ticket.unprompted + 1,
    )
    message = Message(
        conversation_id=t.address.conversation_id,
        content=text,
        images=images,
        instructions=kept.instructions,
        tools=None if kept.narrowed_to is None else list(kept.narrowed_to),
        context=kept.context,
        stream=kept.stream,
    )
    queued = Queued(t.next_number(), ticket, is_message=True, untold=untold)
    t.enqueue(RequestArrived(ticket, message), queued)


def tell_without_a_turn(t: Transition, queued: Queued) -> None:
    """Its turn will not start, but the model must still learn how the call ended."""
    request = t.world.archive.queued(t.address, queued.number).request
    text = request.content if isinstance(request, Message) else "A background call has ended."
    _note(t, text, queued.untold)


def _note(t: Transition, text: str, untold: UnknownOutcome | None) -> None:
    with t.on(MAIN):
        t.remember(Correction(_cut(text, MAX_NOTE_CHARS)))
    if untold:
        unknown_outcomes.note_unheard(t, untold)


def _cut(text: str, size: int) -> str:
    start = first_bytes(text, size)
    return text if start == text else f"{start}…"
