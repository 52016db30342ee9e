"""A stored conversation, as reads, exports, imports and forks carry it."""

import base64
import hashlib
import operator
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, NonNegativeInt, StringConstraints

from turnwire_schemas.base import Id, JsonObject, Record
from turnwire_schemas.limits import MAX_IMAGES

Key = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{0,64}$")]
"""A name that Turnwire made, and that becomes part of a state key."""
Index = Annotated[int, Field(ge=0, lt=10**10)]

SUMMARIES = "summary"
"""The thread that holds a conversation's summaries."""


def short_digest(value: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.blake2b(value, digest_size=9).digest()).decode()


class OfferedTool(Record):
    name: str
    description: str
    parameters: JsonObject


class Setup(Record):
    """The operator's part of a prompt. Many steps share one."""

    id: Key
    agent: str
    agent_version: str
    instructions: str
    model: str
    """Its name in the configuration."""
    settings: JsonObject
    """Those of the model that shape a request."""
    tools: list[OfferedTool]

    @property
    def true_id(self) -> str:
        """It follows from all the rest, so that no two setups share one."""
        return short_digest(self.model_copy(update={"id": ""}).encode())


class TurnOpening(Record):
    """The request that began a turn. Its `context` is not kept."""

    request_id: str
    received_at: AwareDatetime
    instructions: str | None = None
    tools: list[str] | None = None
    client_tools: list[OfferedTool] = []
    response_schema: JsonObject | None = None
    must_call: bool = False
    sampling: JsonObject | None = None


class StepBasis(Record):
    """What one step cost, and what its prompt is rebuilt from beside the history before it."""

    setup: Key
    input_tokens: int = 0
    output_tokens: int = 0
    duration_ms: int = 0
    tools: list[str] | None = None
    """Those offered, if not the setup's own."""
    start: NonNegativeInt = 0
    """The first message that was read after the opening system messages."""
    end: NonNegativeInt = 0
    """The first that was not, unless that is the message which holds this."""
    summary: NonNegativeInt = 0
    """The index of the summary that was shown."""
    room: tuple[int, int] | None = None
    """The bytes that the messages were cut down to, in this step and for good."""
    constrained: bool = False
    max_output_tokens: int | None = None


class MadeCall(Record):
    id: str
    name: str
    arguments: JsonObject


class Entry(Record):
    """One stored message."""

    thread: Key = ""
    """Empty for the conversation's own history, a call's id for a sub-agent's, or `summary`."""
    index: Index
    """Its place in its thread. A summary's is that of the first message that it does not cover."""
    role: Literal["system", "user", "assistant", "tool", "note", "summary"]
    """A `note` is Turnwire's own words to the model."""
    content: str
    images: list[str] = Field(default=[], max_length=MAX_IMAGES, exclude_if=operator.not_)
    """Data URLs. In `content`, `[image <id>]` stands for each."""
    calls: list[MadeCall] = []
    call_id: str = ""
    """With `tool`, the call that a result answers."""
    tool: str = ""
    failed: bool = False
    """The content says why a call has no result, or a turn no reply."""
    opens_turn: bool = False
    """A note that began a turn, to tell of a background call's end."""
    turn: TurnOpening | None = None
    """On a turn's first message. Format version 1 kept none."""
    step: StepBasis | None = None
    """On the message that a step led to. Format version 1 kept none."""


class UnendedCall(Record):
    """A call that is open, or whose outcome is unknown."""

    id: Key
    tool: str
    fingerprint: str
    """A call with the same one is a repeat. Empty if a repeat does no harm."""
    thread: Key = ""
    index: Index | None = None
    """The place that is kept for its result. Null once the model has been told something."""


class QueuedRequest(Record):
    request_id: str
    type: str
    content: str | None = None
    """A message's text. Null while it may still have to pass a hook."""
    not_before: AwareDatetime | None = None


class Window(Record):
    """Where the model's view of the history starts."""

    summarized: Index = 0
    preamble: Index = 0
    start: Index = 0
    room: str = ""


class Head(Record):
    """All of a conversation but its messages."""

    user: Id | None = None
    agent: str = ""
    """The one that it was last handed to."""
    ttl_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    length: Index
    """How many places of its own history are taken."""
    window: Window = Field(default_factory=Window)
    has_open_turn: bool = False
    open_calls: list[UnendedCall] = []
    unknown_outcomes: list[UnendedCall] = []
    queued: list[QueuedRequest] = []
    """Queued and scheduled requests. An import does not run them."""
