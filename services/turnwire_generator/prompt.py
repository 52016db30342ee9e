"""What a model is asked and what it answers, in no server's or dialect's terms.

The messages are also the stored history: changing their fields changes the state format.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from turnwire_generator.values import Value
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import Usage


class ToolCall(Value, frozen=True):
    name: str
    arguments: JsonObject
    id: str = ""
    """Empty until the conversation mints one."""


_BRIEF = {"turn": "t", "step": "s"}
"""Every turn stores these for good. So they are arrays too, and their fields' order counts."""


class Opening(Value, frozen=True, array_like=True):
    """What is kept of the request that began a turn."""

    request_id: str
    received_at: int
    instructions: str | None = None
    tools: tuple[str, ...] | None = None
    client_tools: str = ""
    response_schema: JsonObject | None = None
    must_call: bool = False
    sampling: JsonObject | None = None


class Basis(Value, frozen=True, array_like=True):
    """What a step cost and its prompt is rebuilt from. `history.StepBasis` explains the fields."""

    setup: str
    input_tokens: int = 0
    output_tokens: int = 0
    duration_ms: int = 0
    tools: tuple[str, ...] | None = None
    start: int = 0
    end: int = 0
    summary: int = 0
    room: tuple[int, int] | None = None
    constrained: bool = False
    max_output_tokens: int | None = None


class Picture(Value, frozen=True):
    """An image of a message. Its data is stored apart, once for its conversation."""

    id: str
    width: int
    height: int
    size: int
    """That of its data URL."""
    url: str = ""
    """Empty until it is loaded."""
    tokens: int = 0
    """What it costs in the prompt at hand."""


NO_IMAGES: tuple[Picture, ...] = ()


class SystemMessage(Value, frozen=True, tag="system"):
    """Part of an imported history."""

    content: str
    images: ClassVar[tuple[Picture, ...]] = ()


class UserMessage(Value, frozen=True, tag="user", rename=_BRIEF):
    """Opens a turn."""

    content: str
    turn: Opening | None = None
    images: tuple[Picture, ...] = ()


class Extras(Value, frozen=True):
    """What a server put on a message with calls, such as reasoning. Only it reads them again."""

    model: str
    message: JsonObject
    calls: tuple[JsonObject, ...] = ()


class AssistantMessage(Value, frozen=True, tag="assistant", rename=_BRIEF):
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    """One `ToolMessage` for each follows, in this order."""
    extras: Extras | None = None
    step: Basis | None = None
    failed: bool = False
    """The content says why its turn has no reply."""
    images: ClassVar[tuple[Picture, ...]] = ()


class ToolMessage(Value, frozen=True, tag="tool"):
    content: str
    call_id: str
    tool: str
    failed: bool = False
    """The content says why there is no result."""
    images: tuple[Picture, ...] = ()


class Correction(Value, frozen=True, tag="correction", rename=_BRIEF):
    """Turnwire's own words to the model: why an answer could not be used, or a late result."""

    content: str
    opens_turn: bool = False
    """It holds a background call's result, and no user's message comes with it."""
    turn: Opening | None = None
    step: Basis | None = None
    images: tuple[Picture, ...] = ()


class Summary(Value, frozen=True, tag="summary"):
    """A model's account of the oldest turns. It is no more to be trusted than they are."""

    content: str
    images: ClassVar[tuple[Picture, ...]] = ()


StoredMessage = SystemMessage | UserMessage | AssistantMessage | ToolMessage | Correction | Summary
MayHoldImages = UserMessage | ToolMessage | Correction


@dataclass(frozen=True, slots=True, eq=False)
class ToolOffer:
    """A tool as the model sees it. One object serves a whole snapshot, so it keys caches."""

    name: str
    description: str
    parameters: JsonObject


class TokenCounts(Value, frozen=True):
    input: int = 0
    output: int = 0
    cached: int = 0

    def __add__(self, other: "TokenCounts") -> "TokenCounts":
        return TokenCounts(
            self.input + other.input, self.output + other.output, self.cached + other.cached
        )

    def as_usage(self) -> Usage:
        return Usage(input_tokens=self.input, output_tokens=self.output, cached_tokens=self.cached)


class Prompt(Value, frozen=True):
    instructions: str
    tools: tuple[ToolOffer, ...]
    messages: Sequence[StoredMessage]
    """What fits of the history. The open turn starts at the last `UserMessage`."""
    client: str = ""
    """Clients must not share a prefix cache."""
    conversation_id: str = ""
    """A conversation stays on one replica."""
    constrain_to: JsonObject | None = None
    """A JSON Schema for the server to enforce on the whole answer."""
    max_output_tokens: int | None = None
    """What is left of the turn's token budget, or the request's own limit."""
    sampling: JsonObject | None = None
    """The request's `temperature`, `top_p` and `stop`, over the model's own."""


class Answer(Value, frozen=True):
    content: str
    """The text outside call and think blocks."""
    calls: tuple[ToolCall, ...] = ()
    problem: str | None = None
    """Why its calls could not be read, in words for the model. There are then no `calls`."""
    tokens: TokenCounts = TokenCounts()
    finish_reason: str = "stop"
    """`length` or `content_filter` if the model was cut off."""
    extras: Extras | None = None
    adapted: JsonObject | None = None
    """How its request differed from what the model's settings give, as its server wanted."""

    @property
    def is_cut_off(self) -> bool:
        return self.finish_reason in ("length", "content_filter")
