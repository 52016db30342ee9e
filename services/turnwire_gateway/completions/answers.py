"""OpenAI's shapes for a completion, its chunks and a list of models."""

import json
import time
from typing import Literal

from pydantic import Field

from turnwire_schemas.base import Record
from turnwire_schemas.events import TurnCompleted

FinishReason = Literal["stop", "length"]


class PromptDetails(Record):
    cached_tokens: int


class CompletionUsage(Record):
    """Over all steps of the turn."""

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptDetails


class Reply(Record):
    role: Literal["assistant"] = "assistant"
    content: str


class Choice(Record):
    index: int = 0
    message: Reply
    finish_reason: FinishReason


class Completion(Record):
    id: str
    """Also the id of its conversation."""
    object: Literal["chat.completion"] = "chat.completion"
    created: int = Field(default_factory=lambda: int(time.time()))
    model: str
    choices: list[Choice]
    usage: CompletionUsage


class ChunkChoice(Record):
    index: int = 0
    delta: dict[str, str]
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


def content_of(turn: TurnCompleted, *, structured: bool) -> str:
    """A structured answer is written anew, because the model may have put it in a code fence."""
    return json.dumps(turn.output, ensure_ascii=False) if structured else turn.content


def finish_reason_of(turn: TurnCompleted) -> FinishReason:
    return "length" if turn.truncated else "stop"


def usage_of(turn: TurnCompleted) -> CompletionUsage:
    usage = turn.usage
    return CompletionUsage(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
        prompt_tokens_details=PromptDetails(cached_tokens=usage.cached_tokens),
    )
