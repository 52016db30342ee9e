"""OpenAI's shapes for a completion, its chunks and a list of models."""

import operator
import time
from typing import Literal

from pydantic import Field
from pydantic_core import to_json

from turnwire_gateway.fronts.leg import Leg
from turnwire_schemas.base import Record

FinishReason = Literal["stop", "length", "tool_calls"]


class PromptDetails(Record):
    cached_tokens: int


class CompletionUsage(Record):
    """Over all steps since the last completion of the turn."""

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptDetails


class Function(Record):
    name: str
    arguments: str


class ToolCall(Record):
    index: int
    id: str
    type: Literal["function"] = "function"
    function: Function


class Reply(Record):
    role: Literal["assistant"] = "assistant"
    content: str | None
    tool_calls: list[ToolCall] = Field(default=[], exclude_if=operator.not_)


class Choice(Record):
    index: int = 0
    message: Reply
    finish_reason: FinishReason


class Completion(Record):
    id: str
    """That of its conversation. After tool messages, a dot and a number follow."""
    object: Literal["chat.completion"] = "chat.completion"
    created: int = Field(default_factory=lambda: int(time.time()))
    model: str
    choices: list[Choice]
    usage: CompletionUsage


class ChunkChoice(Record):
    index: int = 0
    delta: dict[str, str | list[ToolCall]]
    finish_reason: FinishReason | None = None


class Chunk(Record):
    id: str
    object: Literal["chat.completion.chunk"] = "chat.completion.chunk"
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: CompletionUsage | None = None


class Model(Record):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "turnwire"


class Models(Record):
    object: Literal["list"] = "list"
    data: list[Model]


def calls_of(leg: Leg) -> list[ToolCall]:
    return [
        ToolCall(
            index=index,
            id=leg.place_of(ask).id("call"),
            function=Function(name=ask.tool, arguments=to_json(ask.arguments).decode()),
        )
        for index, ask in enumerate(leg.asks)
    ]


def finish_reason_of(leg: Leg) -> FinishReason:
    if leg.reply:
        return "length" if leg.reply.truncated else "stop"
    return "tool_calls"


def usage_of(leg: Leg) -> CompletionUsage:
    usage = leg.run.progress.usage
    return CompletionUsage(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
        prompt_tokens_details=PromptDetails(cached_tokens=usage.cached_tokens),
    )
