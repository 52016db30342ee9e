"""How a turn opens and ends. Every terminal event is published by `_conclude`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple, TypedDict

from pydantic_core import to_json

from turnwire_generator.conversation import calls, handoffs, hooks, images, request_texts, subagents
from turnwire_generator.conversation.commands import AbortModel, MarkSeen, NoteSubAgent
from turnwire_generator.conversation.screening import OfAnswer, Screening
from turnwire_generator.conversation.state import Turn
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.transition import Transition, moment
from turnwire_generator.conversation.waits import ForSubAgent
from turnwire_generator.pictures import usable
from turnwire_generator.prompt import (
    NO_IMAGES,
    AssistantMessage,
    Correction,
    Opening,
    SystemMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from turnwire_generator.values import replace
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import (
    Error,
    ErrorCode,
    Terminal,
    TurnCancelled,
    TurnCompleted,
    TurnFailed,
    TurnStarted,
    Unfinished,
    Unstarted,
    Usage,
)
from turnwire_schemas.images import withheld
from turnwire_schemas.limits import MAX_EXCERPT_BYTES, MAX_UNFINISHED_BYTES, first_bytes
from turnwire_schemas.requests import Message, PastMessage

CancelReason = Literal["cancelled", "interrupted", "erased"]


class Reply(NamedTuple):
    content: str
    output: object
    usage: Usage
    truncated: bool


class _EarlyEnd(TypedDict, total=False):
    unstarted: Unstarted
    unfinished: Unfinished
    hooks_since: datetime | None


def begin(t: Transition, ticket: Ticket, message: Message) -> None:
    sampling = message.sampling and message.sampling.model_dump(exclude_none=True)
    if problem := _problem(t, handoffs.agent_for(t, ticket, message), message, sampling or {}):
        turn_away(t, ticket, Error.of(ErrorCode.INVALID_REQUEST, problem), message)
        return
    history, ids = remember_past(t, _screened_history(t, ticket, message))
    ticket, call_id = handoffs.route(t, ticket, message), ticket.ended_call_id
    turn = Turn(
        ticket=ticket,
        instructions=message.instructions,
        narrowed_to=None if message.tools is None else tuple(message.tools),
        context=message.context,
        stream=message.stream,
        response_schema=message.response_schema,
        client_tools=to_json(message.client_tools).decode() if message.client_tools else "",
        must_call=message.tool_choice == "required",
        sampling=sampling or None,
    )
    before, text, shown = t.conversation, message.content, NO_IMAGES
    if message.images:
        text, shown = usable(text, message.images)
        ids += [] if call_id else [image.id for image in shown]
    user = before.user or message.user
    t.conversation = replace(before, turn=turn, ttl_s=message.ttl_s or before.ttl_s, user=user)
    opening = Opening(
        ticket.request_id,
        int(ticket.due_at),
        turn.instructions,
        turn.narrowed_to,
        turn.client_tools,
        turn.response_schema,
        turn.must_call,
        turn.sampling,
    )
    t.remember(
        Correction(text, True, opening, images=shown)
        if call_id
        else UserMessage(text, opening, shown)
    )
    started = TurnStarted(
        **t.stamp(ticket),
        agent=ticket.agent,
        content="" if call_id else text,
        call_id=call_id or None,
        received_at=moment(ticket.received_at),
        not_before=moment(ticket.not_before) if ticket.not_before else None,
        history=history or message.history,
        images=ids or None,
        user=user,
        hooks_since=t.take_hook_wait(),
    )
    t.publish(started, ticket)


def _problem(t: Transition, agent: str, message: Message, sampling: JsonObject) -> str | None:
    if message.history and t.conversation.length:
        return "history: the conversation has messages already. Use `append` to add more."
    if message.tool_choice == "required" and not message.client_tools:
        return "tool_choice: `required` needs `client_tools`."
    config = t.world.config.agents.get(agent) if sampling else None
    if config and (barred := [name for name in sampling if name not in config.overrides]):
        return f"sampling.{barred[0]}: it is not among the agent's `overrides`."
    return None


def _screened_history(t: Transition, ticket: Ticket, message: Message) -> list[PastMessage]:
    return [
        _as_text(each, withheld(each.content or "", each.images, images.UNSCREENED))
        if each.images and not request_texts.lets_images_in(t, ticket, message, each.role)
        else each
        for each in message.history or ()
    ]


def _as_text(message: PastMessage, content: str) -> PastMessage:
    return message.model_copy(update={"content": content, "images": []})


def remember_past(
    t: Transition, messages: list[PastMessage]
) -> tuple[list[PastMessage], list[str]]:
    """Return the messages as an event holds them, and the ids of their images."""
    unanswered: Iterator[ToolCall] = iter(())
    told, ids = messages.copy(), list[str]()
    for position, message in enumerate(messages):
        content, shown = message.content or "", NO_IMAGES
        if message.images:
            content, shown = usable(content, message.images)
            told[position] = _as_text(message, content)
            ids += [image.id for image in shown]
        if message.role == "assistant":
            made = [
                ToolCall(call.function.name, call.function.arguments, call.id)
                for call in message.tool_calls or []
            ]
            unanswered = iter(made)
            t.remember(AssistantMessage(content, tuple(made)))
        elif message.role == "tool":
            answered = next(unanswered)
            t.remember(ToolMessage(content, answered.id, answered.name, images=shown))
        elif message.role == "user":
            t.remember(UserMessage(content, images=shown))
        else:
            t.remember(SystemMessage(content))
    return told, ids


def end(t: Transition, outcome: Reply | Error | CancelReason) -> None:
    """End the turn or the sub-agent in focus. Each call gets a result, and the user an answer."""
    cut: _EarlyEnd = {}
    if t.turn.waiting_for == "model":
        t.commands.append(AbortModel(t.focus))
        if running := t.world.running_call(t.address, t.focus):
            streamed = "" if outcome == "erased" else running.streamed
            cut["unfinished"] = _unfinished(t, running.started_at, streamed)
    elif t.turn.waiting_for == "hooks":
        for held in hooks.take(t, lambda each: _holds_answer_of(t.focus, each)):
            assert isinstance(held.subject, OfAnswer)
            cut["unfinished"] = _unfinished(t, held.subject.started_at, "")
            cut["hooks_since"] = moment(held.since)
    for call in t.turn.calls:
        if isinstance(call.wait, ForSubAgent):
            with t.on(call.id):
                end(t, "cancelled")
        else:
            calls.cancel(t, call, "The turn ended first.")
    if t.turn.depth:
        _answer_parent(t, outcome)
    else:
        words = _last_words(_conclude(t, t.turn.ticket, outcome, cut))
        failed = type(outcome) is not Reply
        t.remember(AssistantMessage(words, step=t.take_basis(), failed=failed))
        t.conversation = replace(t.conversation, turn=None)


def _holds_answer_of(thread: str, screening: Screening) -> bool:
    return isinstance(screening.subject, OfAnswer) and screening.subject.thread == thread


def _unfinished(t: Transition, started_at: float, streamed: str) -> Unfinished:
    content = first_bytes(streamed, min(MAX_UNFINISHED_BYTES, t.world.config.kafka.limits.result))
    model = t.model_name if t.has_agent else t.turn.model
    return Unfinished(step=t.turn.step, model=model, started_at=moment(started_at), content=content)


def _answer_parent(t: Transition, outcome: Reply | Error | CancelReason) -> None:
    turn, call_id = t.turn, t.focus
    if isinstance(outcome, Reply):
        t.remember(AssistantMessage(outcome.content, step=t.take_basis()))
    elif basis := t.take_basis():
        t.remember(AssistantMessage("[No reply was given.]", step=basis, failed=True))
    t.drop_thread()
    call = calls.find(t, call_id)
    assert call is not None
    if isinstance(outcome, Reply):
        t.commands.append(NoteSubAgent(turn, "completed"))
        cut = "\n[Cut off here: the agent's model stopped early.]" if outcome.truncated else ""
        calls.receive(t, call, "ok", outcome.content + cut)
    elif isinstance(outcome, Error):
        t.commands.append(NoteSubAgent(turn, "failed", outcome))
        cause = f"The agent failed with the error {outcome.code}: {outcome.message}"
        calls.receive(t, call, "error", subagents.failure(turn, cause))
    else:
        t.commands.append(NoteSubAgent(turn, "cancelled"))
        calls.finish(t, call, "cancelled", subagents.failure(turn, "The turn ended first."))


def fail(t: Transition, code: ErrorCode, message: str) -> None:
    end(t, Error.of(code, message))


def excerpt(t: Transition, ticket: Ticket, message: Message | None) -> str:
    """What an event may show of a message that has not begun its turn."""
    if message is None or ticket.ended_call_id:
        return ""
    if t.world.catalogs.hooks and not hooks.may_show(t.world.config, t.conversation, ticket):
        return ""
    return first_bytes(message.content, MAX_EXCERPT_BYTES)


def turn_away(
    t: Transition, ticket: Ticket, outcome: Error | CancelReason, message: Message | None = None
) -> None:
    """End a turn that has not begun."""
    content, received_at = excerpt(t, ticket, message), moment(ticket.received_at)
    unstarted = Unstarted(agent=ticket.agent, received_at=received_at, content=content)
    _conclude(t, ticket, outcome, {"unstarted": unstarted, "hooks_since": t.take_hook_wait()})


def _conclude(
    t: Transition, ticket: Ticket, outcome: Reply | Error | CancelReason, early: _EarlyEnd
) -> Terminal:
    ending: Terminal
    if isinstance(outcome, Reply):
        content, output, usage, truncated = outcome
        ending = TurnCompleted(
            **t.stamp(ticket), content=content, output=output, usage=usage, truncated=truncated
        )
    elif isinstance(outcome, Error):
        ending = TurnFailed(**t.stamp(ticket), error=outcome, **early)
    else:
        ending = TurnCancelled(**t.stamp(ticket), reason=outcome, **early)
    t.publish(ending, ticket)
    t.commands.append(MarkSeen(ticket.request_id, ending))
    return ending


def _last_words(ending: Terminal) -> str:
    if isinstance(ending, TurnCompleted):
        return ending.content
    if isinstance(ending, TurnFailed):
        return f"{images.TURN_FAILED} with the error {ending.error.code}.]"
    return f"[No reply was given: the turn was {ending.reason}.]"
