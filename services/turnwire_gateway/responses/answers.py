"""OpenAI's shapes for a response and its items.

The agent's own calls are no items: a `function_call` would ask the caller to run it.
"""

from typing import Literal

from pydantic import Field
from pydantic_core import to_json

from turnwire_gateway.fronts.leg import Leg
from turnwire_gateway.fronts.options import APPROVALS_LABEL
from turnwire_gateway.fronts.progress import Ask
from turnwire_schemas.base import JsonObject, Record
from turnwire_schemas.events import ApprovalRequested, Error, TurnCancelled, Usage

Status = Literal["in_progress", "completed", "incomplete", "failed", "cancelled"]
_ITEM_STATUSES = ("in_progress", "completed")


class ResponseObject(Record):
    """The request's options are repeated only in the answer to that request."""

    id: str
    object: Literal["response"] = "response"
    created_at: int
    model: str
    status: Status = "in_progress"
    output: list[JsonObject] = Field(default=[])
    """A `message`, and then each `function_call` and `mcp_approval_request` that it pauses for."""
    error: Error | None = None
    incomplete_details: JsonObject | None = None
    usage: JsonObject | None = None
    conversation: JsonObject
    """Has the `id` of the conversation, for the other routes."""
    instructions: str | None = None
    previous_response_id: str | None = None
    background: bool = False
    tools: list[JsonObject] = Field(default=[])
    tool_choice: str | JsonObject = "auto"
    parallel_tool_calls: bool = True
    temperature: float | None = None
    top_p: float | None = None
    max_output_tokens: int | None = None
    metadata: dict[str, str] = Field(default={})


def begun(leg: Leg, options: JsonObject) -> ResponseObject:
    started = leg.run.progress.started
    known = {
        "id": leg.place.id("resp"),
        "created_at": int(leg.began_at.timestamp()),
        "model": started.agent,
        "conversation": {"id": started.conversation_id},
        "parallel_tool_calls": not leg.terms.one_call,
    }
    return ResponseObject.model_validate(known | options)


def standing(head: ResponseObject, leg: Leg, text: str) -> ResponseObject:
    """The response as it is now."""
    status = _status(leg)
    message = message_item(leg, text, status if status in _ITEM_STATUSES else "incomplete")
    asks = [] if status == "cancelled" else leg.asks
    now = {
        "status": status,
        "output": [message] * bool(text) + [call_item(leg, ask) for ask in asks],
        "error": leg.failure.error if leg.failure else None,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "usage": None if status == "in_progress" else _usage(leg.run.progress.usage),
    }
    return head.model_copy(update=now)


def text_part(text: str) -> JsonObject:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def message_item(leg: Leg, text: str, status: str) -> JsonObject:
    head = {"type": "message", "id": leg.place.id("msg"), "role": "assistant", "status": status}
    return head | {"content": [text_part(text)] * bool(text)}


def call_item(leg: Leg, ask: Ask) -> JsonObject:
    place = leg.place_of(ask)
    call = {"name": ask.tool, "arguments": to_json(ask.arguments).decode()}
    if isinstance(ask, ApprovalRequested):
        head = {"type": "mcp_approval_request", "id": place.id("mcpr")}
        return head | call | {"server_label": APPROVALS_LABEL}
    head = {"type": "function_call", "id": place.id("fc"), "call_id": place.id("call")}
    return head | call | {"status": "completed"}


def _status(leg: Leg) -> Status:
    if leg.was_cancelled_in_its_pause:
        return "cancelled"
    if leg.failure:
        return "cancelled" if isinstance(leg.run.progress.ending, TurnCancelled) else "failed"
    if leg.reply and leg.reply.truncated:
        return "incomplete"
    return "completed" if leg.run.is_over else "in_progress"


def _usage(usage: Usage) -> JsonObject:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
