"""Converts between what is stored and the records of `turnwire_schemas.history`.

What a server put on a message, such as its reasoning, is left out.
"""

import json
from typing import assert_never

from msgspec.structs import asdict
from pydantic_core import to_json

from turnwire_generator.conversation.equality import literal_fingerprint
from turnwire_generator.conversation.state import Conversation, UnknownOutcome
from turnwire_generator.conversation.transition import moment
from turnwire_generator.conversation.waits import Dispatched
from turnwire_generator.pictures import Load, images_of, usable
from turnwire_generator.prompt import (
    AssistantMessage,
    Basis,
    Correction,
    Opening,
    StoredMessage,
    Summary,
    SystemMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from turnwire_schemas.base import JsonObject
from turnwire_schemas.history import Entry, Head, StepBasis, TurnOpening, UnendedCall, Window


def entry_of(thread: str, index: int, message: StoredMessage, load: Load) -> Entry:
    fields: JsonObject = asdict(message)
    fields["images"] = [image.url or load(image.id) for image in images_of(message)]
    fields["role"] = "note" if type(message) is Correction else message.__struct_config__.tag
    if calls := fields.pop("calls", ()):
        fields["calls"] = [*map(asdict, calls)]
    if step := fields.get("step"):
        fields["step"] = asdict(step)
    if turn := fields.get("turn"):
        tools = json.loads(turn.client_tools or "[]")
        fields["turn"] = asdict(turn) | {
            "received_at": moment(turn.received_at),
            "client_tools": tools,
        }
    return Entry(thread=thread, index=index, **fields)


def message_of(entry: Entry) -> StoredMessage:
    content, turn, step = entry.content, _opening(entry.turn), _basis(entry.step)
    content, images = usable(content, entry.images) if entry.images else (content, ())
    match entry.role:
        case "system":
            return SystemMessage(content)
        case "user":
            return UserMessage(content, turn, images)
        case "assistant":
            calls = tuple([ToolCall(call.name, call.arguments, call.id) for call in entry.calls])
            return AssistantMessage(content, calls, step=step, failed=entry.failed)
        case "tool":
            return ToolMessage(content, entry.call_id, entry.tool, entry.failed, images)
        case "note":
            return Correction(content, entry.opens_turn, turn, step, images)
        case "summary":
            return Summary(content)
        case _:
            assert_never(entry.role)


def _opening(turn: TurnOpening | None) -> Opening | None:
    if turn is None:
        return None
    converted: JsonObject = {
        "received_at": int(turn.received_at.timestamp()),
        "tools": None if turn.tools is None else tuple(turn.tools),
        "client_tools": to_json(turn.client_tools).decode() if turn.client_tools else "",
    }
    return Opening(**vars(turn) | converted)


def _basis(step: StepBasis | None) -> Basis | None:
    if step is None:
        return None
    converted: JsonObject = {"tools": None if step.tools is None else tuple(step.tools)}
    return Basis(**vars(step) | converted)


def head_of(conversation: Conversation) -> Head:
    """Without its queued requests, whose bodies are stored apart."""
    untold = [queued.untold for queued in conversation.queue if queued.untold]
    return Head(
        user=conversation.user,
        agent=conversation.agent,
        ttl_s=conversation.ttl_s,
        length=conversation.length,
        window=Window(
            summarized=conversation.summarized,
            preamble=conversation.preamble,
            start=conversation.window_start,
            room=conversation.window_for,
        ),
        has_open_turn=conversation.turn is not None,
        open_calls=_open_calls(conversation) + _unended(untold),
        unknown_outcomes=_unended([*conversation.unknown_outcomes]),
    )


def _unended(outcomes: list[UnknownOutcome]) -> list[UnendedCall]:
    return [
        UnendedCall(id=each.call_id, tool=each.tool, fingerprint=each.fingerprint)
        for each in outcomes
        if each.fingerprint
    ]


def _open_calls(conversation: Conversation) -> list[UnendedCall]:
    return [
        UnendedCall(
            id=call.id,
            tool=call.tool,
            fingerprint=(
                call.wait.fingerprint
                if isinstance(call.wait, Dispatched)
                and (call.wait.fingerprint or call.wait.effect == "read_only")
                else literal_fingerprint(call.tool, call.arguments)
            ),
            thread=thread,
            index=None if turn.waiting_for == "background" else call.index,
        )
        for thread, turn in conversation.turns.items()
        for call in turn.calls
    ]
