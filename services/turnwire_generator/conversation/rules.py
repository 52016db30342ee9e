"""The conversation as a state machine.

    idle ─message─▶ catalog ─tools known─▶ model ─calls or a correction─▶ calls
     ▲                                      │  ▲───────all have results─────┘
     └──────────a terminal event────────────┘    (any wait can fail or be cancelled)

- Every distinct message ends in exactly one terminal event, and turns run one at a time, in order.
- Every call ends in exactly one `tool.finished`, before its turn's terminal event.
- Things expire only through `TimePassed`. The caller sends it first whenever `due_at` has come.
- An input that the state is not waiting for changes nothing.
"""

from typing import assert_never

from turnwire_generator.conversation import calls, mailbox, steps, turns
from turnwire_generator.conversation.commands import Command
from turnwire_generator.conversation.inputs import (
    Broke,
    Input,
    ModelAnswered,
    ModelFailed,
    ModelFaulted,
    Outlived,
    RequestArrived,
    ResultArrived,
    Resumed,
    SlotGranted,
    TimePassed,
)
from turnwire_generator.conversation.state import Address, Conversation
from turnwire_generator.conversation.toolset import UnusableToolsError
from turnwire_generator.conversation.transition import Transition, World
from turnwire_schemas.base import unknown
from turnwire_schemas.events import ErrorCode, TurnFailed

_ROLLOUT_S = 600
"""A turn whose agent this replica does not know waits this long for a newer replica."""


def decide(
    address: Address, conversation: Conversation, happened: Input, *, now: float, world: World
) -> tuple[Conversation, list[Command]]:
    """Return the next state, and what must be done along with storing it."""
    t = Transition(address, conversation, now, world)
    try:
        _apply(t, happened)
    except UnusableToolsError as unusable:
        turns.end(t, TurnFailed, error=unusable.error)
    _settle(t)
    return t.conversation, t.commands


def _apply(t: Transition, happened: Input) -> None:
    turn = t.conversation.turn
    thinking = turn if turn and turn.waiting_for == "model" else None
    match happened:
        case RequestArrived():
            mailbox.on_request(t, happened)
        case ResultArrived():
            calls.on_result(t, happened)
        case SlotGranted():
            if thinking:
                steps.on_slot_granted(t)
        case ModelAnswered() | ModelFaulted() | ModelFailed():
            asked = thinking and (thinking.ticket.request_id, thinking.step)
            if asked == (happened.request_id, happened.step):
                _apply_model(t, happened)
        case Resumed():
            if thinking and thinking.ticket.agent in t.world.config.agents:
                steps.ask(t)
        case Outlived():
            if turn is None:
                mailbox.erase(t, happened.ticket)
        case Broke():
            if turn:
                turns.end(t, TurnFailed, error=happened.error)
        case TimePassed():
            if turn:
                _apply_time(t, happened.until)
        case _:
            assert_never(happened)


def _apply_model(t: Transition, happened: ModelAnswered | ModelFaulted | ModelFailed) -> None:
    if isinstance(happened, ModelAnswered):
        steps.on_answer(t, happened)
    elif isinstance(happened, ModelFailed):
        turns.end(t, TurnFailed, error=happened.error)
    elif happened.cause != t.turn.fault:
        t.update_turn(fault=happened.cause)


def _apply_time(t: Transition, until: float) -> None:
    turn = t.turn
    mailbox.expire_due(t, until)
    # `_settle` ends the waits for a catalog and for an agent, as it can say what was missing.
    is_under_way = turn.waiting_for != "catalog" and turn.ticket.agent in t.world.config.agents
    patience_ended = is_under_way and turn.give_up_at and turn.give_up_at <= until
    if patience_ended or (turn.ticket.deadline and turn.ticket.deadline <= until):
        if turn.fault:
            message = f"The model was unavailable until the deadline: {turn.fault}"
            turns.fail(t, ErrorCode.MODEL_UNAVAILABLE, message)
        else:
            message = f"The deadline passed while the turn waited for its {turn.waiting_for}."
            turns.fail(t, ErrorCode.DEADLINE_EXCEEDED, message)
    else:
        calls.expire_due(t, until)


def _settle(t: Transition) -> None:
    """Move on until the conversation is idle or waits for something outside."""
    while t.conversation.turn or t.conversation.queue:
        turn, agents = t.conversation.turn, t.world.config.agents
        if turn is None:
            mailbox.start_next(t)
        elif turn.ticket.agent not in agents:
            if (patience_ends := turn.ticket.received_at + _ROLLOUT_S) > t.now:
                t.update_turn(give_up_at=patience_ends)
                return
            turns.fail(t, ErrorCode.UNKNOWN_AGENT, unknown("agent", turn.ticket.agent, []))
        elif turn.waiting_for == "calls" and not turn.calls:
            steps.advance(t)
        elif turn.waiting_for != "catalog" or not _take_snapshots(t):
            return


def _take_snapshots(t: Transition) -> bool:
    """End the wait for catalogs, one way or the other, if it is time to."""
    turn, catalogs = t.turn, t.world.catalogs
    if catalogs.silent(turn.ticket.agent) and turn.give_up_at and turn.give_up_at > t.now:
        return False
    snapshots = catalogs.latest(turn.ticket.agent)
    try:
        catalogs.toolset(turn.ticket.agent, snapshots, turn.narrowed_to)
    except UnusableToolsError as unusable:
        turns.end(t, TurnFailed, error=unusable.error)
    else:
        t.update_turn(waiting_for="model", snapshots=snapshots, give_up_at=None)
        steps.ask(t)
    return True
