"""What a backend publishes on `<ns>.requests.<client>`."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, ConfigDict, Field
from pydantic_core import to_json

from turnwire_schemas.base import Id as Id
from turnwire_schemas.base import JsonObject, Record, unknown
from turnwire_schemas.calls import ToolName
from turnwire_schemas.history import Entry, Head, Key, Setup, UnendedCall
from turnwire_schemas.images import url_in
from turnwire_schemas.limits import (
    MAX_CLIENT_TOOLS,
    MAX_NOTE_CHARS,
    MAX_SCHEMA_BYTES,
    MAX_TOOL_PATTERNS,
)
from turnwire_schemas.messages import FilledText, PastMessages, WithImages, joined
from turnwire_schemas.messages import PastCall as PastCall
from turnwire_schemas.messages import PastFunction as PastFunction
from turnwire_schemas.messages import PastMessage as PastMessage
from turnwire_schemas.validation import CompiledTogether, JsonSchema

_WILDCARDS = frozenset("*?[")


def _few_patterns(tools: list[str]) -> list[str]:
    if sum(not _WILDCARDS.isdisjoint(name) for name in tools) > MAX_TOOL_PATTERNS:
        raise ValueError(f"more than {MAX_TOOL_PATTERNS} of them are patterns")
    return tools


class _Request(Record):
    """Building one in Python refuses an unknown field. Reading one from the wire ignores it."""

    def __new__(cls, /, **fields: Any) -> Self:
        for name in fields:
            if name not in cls.__pydantic_fields__:
                raise TypeError(unknown("field", name, cls.__pydantic_fields__))
        return super().__new__(cls)


class ClientTool(_Request):
    """A tool that the client runs itself."""

    name: ToolName
    """One that the agent already has fails the turn with `invalid_request`."""
    description: str = ""
    parameters: JsonSchema = {"type": "object", "properties": {}}
    """The JSON Schema of its arguments."""


def _few_and_distinct(tools: Any) -> Any:
    """Runs before their schemas are compiled, which is what costs."""
    if isinstance(tools, list):
        if len(tools) > MAX_CLIENT_TOOLS or len(to_json(tools)) > MAX_SCHEMA_BYTES:
            raise ValueError(f"at most {MAX_CLIENT_TOOLS} tools and {MAX_SCHEMA_BYTES} bytes")
        names = [t.get("name") if isinstance(t, dict) else getattr(t, "name", None) for t in tools]
        if twice := [name for name in names if name and names.count(name) > 1]:
            raise ValueError(f"two tools are named {twice[0]!r}")
    return tools


_ClientTools = Annotated[list[ClientTool], CompiledTogether, BeforeValidator(_few_and_distinct)]


def _not_a_number(time: Any) -> Any:
    """It could be meant as seconds from now, or from 1970."""
    if str(time).strip().lstrip("+-").replace(".", "", 1).isdigit():
        raise ValueError("give a time with its zone, such as 2030-01-31T09:00:00Z, not a number")
    return time


class Sampling(_Request):
    """Settings for one turn, over the model's own."""

    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, gt=0, lt=2**31)
    """For each step. The model's own limit still holds."""
    stop: list[Id] | None = Field(default=None, max_length=16)
    """Added to the model's own. On Ollama it replaces the Modelfile's."""


class Message(_Request, WithImages):
    """Starts a turn."""

    type: Literal["message"] = "message"
    conversation_id: Id
    content: FilledText
    """A text, or a list of text and `image_url` parts, which are joined by line breaks."""
    request_id: Id | None = None
    """A repeat within 7 days gets `request.repeated`, so retry a failed turn under a new one. By
    default it derives from the record's position."""
    user: Id | None = None
    """The end user, for lists, export, erasure and fair shares. A conversation keeps its first."""
    agent: Id | None = None
    """By default, the one that the conversation was handed to, or else the client's first."""
    instructions: str | None = None
    """Added to the agent's instructions for this turn."""
    tools: Annotated[list[Id], AfterValidator(_few_patterns)] | None = None
    """Narrows the tools of the agent that the turn starts with: `tool`, `executor.tool` or a
    pattern such as `executor.*`. Delegates and `transfer_to_<agent>` count as tools."""
    client_tools: _ClientTools | None = None
    """Tools for this turn that the client runs. It answers each `tool.requested` with `result`."""
    tool_choice: Literal["auto", "required"] = "auto"
    """With `required`, the model must call one of `client_tools` before it replies."""
    sampling: Sampling | None = None
    """The agent's `overrides` say which of these a request may give."""
    context: JsonObject | None = None
    """Values for `pin` and `FromContext`. The model never sees them."""
    history: PastMessages | None = None
    """Earlier messages to start from. The conversation must be empty."""
    stream: bool = False
    """Publish the reply's text on the tokens topic as it is written."""
    not_before: Annotated[AwareDatetime, BeforeValidator(_not_a_number)] | None = None
    """The message is held until this time, as if it had not been sent. It needs a zone, and is at
    most 366 days ahead."""
    deadline_s: float | None = Field(default=None, gt=0, le=365 * 24 * 3600)
    """Fail the turn this long after Kafka accepted the request, or after `not_before`. It also ends
    a wait for an approval or a deferred result."""
    when_busy: Literal["queue", "reject", "interrupt"] = "queue"
    """What to do if the conversation has an open turn. `interrupt` cancels the running and the
    queued turns."""
    after_seq: int | None = Field(default=None, ge=0, lt=2**63)
    """Fail with `busy` unless this is the `seq` of the conversation's latest event."""
    response_schema: JsonSchema | None = None
    """A JSON Schema that the final answer must satisfy. The answer comes back as `output`."""
    ttl_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Erase the conversation once it has been idle this long. It holds until another is given. The
    shorter of it and `generator.conversation_ttl_s` counts."""


def _require_type(schema: JsonObject) -> None:
    schema["required"] = ["type", *schema["required"]]


class _Typed(_Request):
    """On the wire, only a message may leave out its `type`."""

    model_config = ConfigDict(json_schema_extra=_require_type)


class Append(_Typed):
    """Stores messages with no model call, after any open turn."""

    type: Literal["append"] = "append"
    conversation_id: Id
    request_id: Id | None = None
    messages: PastMessages


class Approval(_Typed):
    """Decides on a call that is waiting for a person."""

    type: Literal["approval"] = "approval"
    conversation_id: Id
    call_id: Id
    decision: Literal["approve", "reject"]
    arguments: JsonObject | None = None
    """Replaces the model's arguments. They are validated and pinned again."""
    by: Id | None = None
    """Who decided. It comes back as `decided_by`."""
    groups: list[Id] = Field(default=[], max_length=1000)
    """The groups that the approver is in, as the client vouches."""
    reason: str | None = Field(default=None, max_length=10_000)
    """Why it was rejected. The model reads this."""
    request_id: Id | None = None
    """Comes back as `decision_id` if this decision is the one that counts."""


def _as_text(content: Any) -> Any:
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else [content]
    return joined(content) if any(map(url_in, parts)) else to_json(content).decode()


class ClientResult(_Typed, WithImages):
    """Answers a call of a client tool."""

    type: Literal["result"] = "result"
    conversation_id: Id
    call_id: Id
    content: Annotated[str, BeforeValidator(_as_text, json_schema_input_type=Any)]
    """The model reads this. Anything but a text, or parts with an image among them, reaches it as
    JSON. At most 256 KiB of text."""
    is_error: bool = False
    request_id: Id | None = None
    """Comes back as `decision_id` if this answer is the one that counts."""


class Cancel(_Typed):
    """Cancels one turn, or one background call."""

    type: Literal["cancel"] = "cancel"
    conversation_id: Id
    request_id: Id | None = None
    """The running, queued or scheduled turn to cancel. By default, the running one.
    With `call_id` it names no turn, and comes back as `decision_id`."""
    call_id: Id | None = None
    """The background call to cancel."""


class Erase(_Typed):
    """Cancels every turn and deletes the history. Only `seq` and hashed request ids remain."""

    type: Literal["erase"] = "erase"
    conversation_id: Id
    request_id: Id | None = None
    """A repeat gets `request.repeated`, and erases nothing."""


class Settle(_Typed):
    """A person says what became of a call whose outcome was unknown."""

    type: Literal["settle"] = "settle"
    conversation_id: Id
    call_id: Id
    happened: bool
    """Whether the call took effect. `tool.late_result` is then `ok`, and otherwise `error`."""
    note: str | None = Field(default=None, max_length=MAX_NOTE_CHARS)
    """The model reads this."""
    by: Id | None = None
    """Who checked. It comes back as `decided_by`."""
    request_id: Id | None = None
    """Comes back as `decision_id` on `tool.late_result`."""


class Fork(_Typed):
    """Starts a conversation as a copy of another. Messages sent after it wait for the copy."""

    type: Literal["fork"] = "fork"
    conversation_id: Id
    """The new one. It must hold nothing."""
    source: Id
    """The conversation to copy. The copy gets its summaries, sub-agents' histories, `user` and
    unknown outcomes, but no queued message. A background call counts as an unknown outcome
    there."""
    through: Id | None = None
    """The `request_id` of the last turn to keep. By default, all that has ended is kept."""
    request_id: Id | None = None


class SentSetup(Setup):
    tools_in: list[Key] = Field(default=[], max_length=10_000)
    """Setups that were sent before it only to hold its tools, which would not fit in one record."""


class Part(_Typed):
    """Some of a conversation's copy."""

    conversation_id: Id
    request_id: Id | None = None
    part: int = Field(default=0, ge=0)
    """Counts from 0."""
    setups: list[SentSetup] = []
    entries: list[Entry] = []
    unknown_outcomes: list[UnendedCall] = []
    """They count as the head's."""
    head: Head | None = None
    """In the last part."""


class Import(Part):
    """Stores an exported conversation, in one record or several. It runs nothing.

    A part with no more than one entry or setup may be as large as a record.
    """

    type: Literal["import"] = "import"
    digest: Id
    """Stands for the whole conversation. A second import with the same one changes nothing."""


Request = Message | Append | Approval | ClientResult | Cancel | Erase | Settle | Fork | Import

REQUEST_TYPES: dict[str, type[Request]] = {
    kind.model_fields["type"].default: kind for kind in get_args(Request)
}
