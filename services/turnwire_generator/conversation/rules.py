"""The conversation as a state machine.

    idle ─message─▶ catalog ─tools known─▶ model ─calls or a correction─▶ calls
     ▲                                      │  ▲───────all have results─────┘
     └──────────a terminal event────────────┘    (any wait can fail or be cancelled)

- Every distinct message ends in exactly one terminal event, and turns run one at a time, in order.
- A sub-agent goes through the same waits in a thread of its own, while its parent waits for calls.
- Every call ends in exactly one `tool.finished`: before its turn's terminal event, unless it has
  moved to the background.
- A wait for a result or a decision expires only through `TimePassed`, which the caller sends once
  `due_at` has come and it has read all that was sent by then.
- A text with hooks to pass waits for them before it is kept. `hooks` has the rules.
- Queued requests start only through `StartNext`, which the caller sends while `can_start_next`.
- An input that the state is not waiting for changes nothing.
"""

from typing import assert_never

from turnwire_generator.conversation import (
    approvals,
    background,
    calls,
    deadline,
    hook_delays,
    hooks,
    mailbox,
    results,
    rollout,
    steps,
    summaries,
    turns,
    verdicts,
)
from turnwire_generator.conversation.commands import Command
from turnwire_generator.conversation.inputs import (
    ApplyFailed,
    AttemptFailed,
    AttemptLost,
    Input,
    ModelAnswered,
    ModelFailed,
    ModelOutcome,
    PromptRefused,
    ReleaseNext,
    ReportArrived,
    RequestArrived,
    ResultArrived,
    Resumed,
    SlotGranted,
    StartNext,
    TimePassed,
    TtlExpired,
)
from turnwire_generator.conversation.state import MAIN, Address, Conversation, Summarizing
from turnwire_generator.conversation.toolset import UnusableToolsError
from turnwire_generator.conversation.transition import Transition, World
from turnwire_generator.conversation.waits import ForApproval, ForClient, ForDeferred, ForExecutor
from turnwire_generator.prompt import TokenCounts
from turnwire_generator.values import replace
from turnwire_schemas.events import Error, ErrorCode

_WAITS: dict[type, str] = {
    ForApproval: "the approval",
    ForClient: "the client's result",
    ForExecutor: "the executor's result",
    ForDeferred: "the deferred result",
}


def decide(
    address: Address, conversation: Conversation, happened: Input, *, now: float, world: World
) -> tuple[Conversation, list[Command]]:
    """Return the next state, and what must be done along with storing it."""
    t = Transition(address, conversation, now, world)
    try:
        _apply(t, happened)
    except UnusableToolsError as unusable:
        turns.end(t, unusable.error)
    _settle(t)
    return t.conversation, t.commands


def _apply(t: Transition, happened: Input) -> None:
    match happened:
        case SlotGranted() | ModelAnswered() | PromptRefused() | AttemptFailed() | ModelFailed():
            _apply_model(t, happened)
        case RequestArrived():
            mailbox.on_request(t, happened)
        case ResultArrived():
            if screening := t.conversation.screenings.get(happened.result.call_id):
                verdicts.on_result(t, screening, happened)
            else:
                results.on_result(t, happened)
        case ReportArrived():
            results.on_report(t, happened)
        case Resumed():
            for turn in t.each_turn():
                if t.has_agent:
                    (steps.ask if turn.waiting_for == "model" else approvals.run_held)(t)
        case ReleaseNext():
            mailbox.release_next(t, happened.until)
        case StartNext():
            if (queued := t.conversation.next_queued) and t.conversation.can_start_next:
                mailbox.start_next(t, queued)
        case TtlExpired():
            if t.conversation.is_idle:
                mailbox.erase(t, happened.ticket)
        case ApplyFailed():
            _give_up(t, happened)
        case TimePassed():
            _apply_time(t, happened.until)
        case AttemptLost():
            steps.on_lost_attempt(t, happened)
        case _:
            assert_never(happened)


def _apply_model(t: Transition, happened: SlotGranted | ModelOutcome) -> None:
    turn = t.conversation.turns.get(happened.thread)
    if turn is None or turn.waiting_for != "model":
        return
    # A turn at the model waits for nothing from Kafka, so its deadline needs no `TimePassed`.
    if not turn.depth and turn.ticket.is_overdue(t.now):
        _run_out_of_time(t)
        return
    t.focus = happened.thread
    if isinstance(happened, SlotGranted):
        steps.on_slot_granted(t, happened.model)
    elif (happened.request_id, happened.step) != (turn.ticket.request_id, turn.step):
        return
    elif turn.summarizing:
        _apply_summary(t, turn.summarizing, happened)
    elif isinstance(happened, ModelAnswered):
        steps.on_answer(t, happened)
    elif isinstance(happened, PromptRefused):
        steps.on_refusal(t, happened)
    elif isinstance(happened, ModelFailed):
        turns.end(t, happened.error)
    else:
        if happened.cause != turn.fault:
            t.turn = replace(turn, fault=happened.cause)
        deadline.start(t)  # It may have yielded to another thread's wait, which has ended since.


def _apply_summary(t: Transition, wanted: Summarizing, happened: ModelOutcome) -> None:
    if isinstance(happened, ModelAnswered):
        summaries.on_answer(t, wanted, happened.answer)
    elif isinstance(happened, ModelFailed):
        summaries.give_up(t, happened.error, TokenCounts())
    elif isinstance(happened, PromptRefused):
        summaries.on_failure(t, wanted, Error.of(ErrorCode.CONTEXT_OVERFLOW, happened.cause))
    elif not summaries.on_failure(t, wanted, Error.of(ErrorCode.MODEL_UNAVAILABLE, happened.cause)):
        return  # The same call is tried again.
    steps.ask(t)


def _give_up(t: Transition, failed: ApplyFailed) -> None:
    """End the one thing that is most likely to blame."""
    conversation = t.conversation
    is_all_there_is = not (conversation.is_busy or conversation.scheduled or conversation.threads)
    for call_id, screening in conversation.screenings.items():
        if is_all_there_is or call_id == failed.call_id:
            verdicts.fail(t, screening, failed.error)
            return
    if failed.thread in conversation.threads:
        t.focus = failed.thread
    elif not (calls.find(t, failed.call_id) or conversation.is_busy or conversation.scheduled):
        t.focus = min(conversation.threads, default=MAIN)
    turn = t.thread.turn
    if turn and turn.waiting_for == "background":
        t.turn = replace(turn, next_agent="")
        calls.cancel(t, turn.calls[0], failed.error.message)
    elif turn:
        turns.end(t, failed.error)
    elif not conversation.is_idle:
        mailbox.refuse_next(t, failed.error)


def _apply_time(t: Transition, until: float) -> None:
    mailbox.expire_due(t, until)
    if turn := t.conversation.turn:
        # `_settle` ends the wait for a catalog, as it can say what was missing.
        gives_up = turn.waiting_for != "catalog" and turn.give_up_at and turn.give_up_at <= until
        if gives_up or turn.ticket.is_overdue(until):
            _run_out_of_time(t)
    # One thing joins the queue at a time, so that the next finds it stored.
    if not (mailbox.release_next(t, until) or verdicts.expire_next(t, until)):
        for _ in t.each_turn():
            calls.expire_due(t, until)
        for _ in t.each_turn():
            background.move_due(t, until)
        hook_delays.tell_due(t, until)


def _run_out_of_time(t: Transition) -> None:
    if fault := next((turn.fault for turn in t.conversation.turns.values() if turn.fault), None):
        message = f"The model was unavailable until the deadline: {fault}"
        turns.fail(t, ErrorCode.MODEL_UNAVAILABLE, message)
    else:
        message = f"The deadline passed while the turn waited for {_awaited(t)}."
        turns.fail(t, ErrorCode.DEADLINE_EXCEEDED, message)


def _awaited(t: Transition) -> str:
    for call in t.conversation.calls(in_background=False):
        if kind := _WAITS.get(type(call.wait)):
            return f"{kind} of {call.tool!r}"
    if t.conversation.screenings:
        return "a hook"
    return "its tools' catalog" if t.turn.waiting_for == "catalog" else "its model"


def _settle(t: Transition) -> None:
    """Move on until the conversation waits for its next input."""
    while not _is_at_rest(t) and (_move_threads_on(t) or _give_up_on_agent(t)):
        pass


def _is_at_rest(t: Transition) -> bool:
    """A quick answer for the usual states. Where it is False, there may still be nothing to do."""
    conversation, turn = t.conversation, t.conversation.turn
    if conversation.threads or conversation.agent_wait:
        return False
    if turn is None:
        return not conversation.queue
    if turn.waiting_for == "model":
        return turn.ticket.agent in t.world.config.agents
    return len(turn.calls) == 1 and turn.calls[0].background_at is None


def _move_threads_on(t: Transition) -> bool:
    """Return whether any has moved. None ends another than itself here, as it has no calls."""
    has_moved = False
    for turn in t.each_turn():
        if turn.calls:
            has_moved |= background.move_due(t)
        elif not t.has_agent:
            if turn.waiting_for == "catalog" and turn.give_up_at:
                t.turn = replace(turn, give_up_at=None)  # Only a replica with the agent can tell.
        elif turn.waiting_for == "calls":
            steps.advance(t)
            has_moved = True
        elif turn.waiting_for == "catalog":
            has_moved |= _take_snapshots(t)
    return has_moved


def _give_up_on_agent(t: Transition) -> bool:
    """Wait for an agent that this replica lacks. Return whether something ended instead.

    A turn with open calls needs none until they have ended, so their own limits hold.
    """
    conversation, agents = t.conversation, t.world.config.agents
    for turn in t.each_turn():
        if not (turn.calls or turn.ticket.agent in agents):
            if rollout.wait(t, turn.ticket):
                return False
            turns.end(t, rollout.refusal(t, turn.ticket))
            return True
    first = conversation.next_queued
    if first and first.is_message and not rollout.may_start(t, first.ticket):
        if rollout.wait(t, first.ticket):
            return False
        mailbox.refuse_next(t, rollout.refusal(t, first.ticket))
        return True
    if conversation.agent_wait:
        t.conversation = replace(conversation, agent_wait=None)
    return False


def _take_snapshots(t: Transition) -> bool:
    """End the wait for catalogs, one way or the other, if it is time to."""
    turn, catalogs = t.turn, t.world.catalogs
    if catalogs.silent(turn.ticket.agent):
        give_up_at = turn.give_up_at or t.now + t.world.config.generator.catalog_wait_s
        if give_up_at > t.now:
            t.turn = replace(turn, give_up_at=give_up_at)
            return False
    snapshots = catalogs.latest(turn.ticket.agent)
    try:
        shadowed = t.toolset_at(snapshots).shadowed
    except UnusableToolsError as unusable:
        turns.end(t, unusable.error)
        return True
    if shadowed and turn.step == 1:  # After a handoff, the new agent's tool just takes its place.
        problem = f"client_tools: the agent has a tool named {shadowed!r} already."
        turns.fail(t, ErrorCode.INVALID_REQUEST, problem)
    else:
        ticket = hooks.recorded_in(t, turn.ticket)
        t.turn = replace(
            turn, ticket=ticket, waiting_for="model", snapshots=snapshots, give_up_at=None
        )
        steps.ask(t)
    return True
