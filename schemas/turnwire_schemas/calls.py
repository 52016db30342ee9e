"""What passes between the generator and an executor."""

import hashlib
import operator
import zlib
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, StringConstraints

from turnwire_schemas.base import JsonObject, Record, Versioned
from turnwire_schemas.images import within
from turnwire_schemas.limits import first_bytes
from turnwire_schemas.validation import STORED, JsonSchema

Status = Literal[
    "ok", "error", "invalid", "rejected", "expired", "timeout", "cancelled", "outcome_unknown"
]

Effect = Literal["read_only", "idempotent", "side_effect"]
"""What running a tool twice would do. Only `side_effect` is never retried."""

ClaimKind = Literal["plain", "watched", "alone", "final", "cleared", "stopping"]

ToolName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_.-]{0,127}$")]

Handle = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_]{1,64}\.[0-9]{1,6}$")]
"""`<call id>.<partition>`. It names a call, and the partition of `<ns>.results.<executor>`."""

HookSource = Literal["message", "history", "result", "note", "reply"]
"""What a text is. `history` also stands for appended and imported messages."""

DEFAULT_TIMEOUT_S = 300.0
HOOK_TIMEOUT_S = 30.0

OUTCOME_UNKNOWN = "It is not known whether this call took effect. Do not assume either way."


class ToolSpec(Record):
    """One tool, as its executor declares it."""

    name: ToolName
    description: str = ""
    parameters: JsonSchema
    """The JSON Schema of the arguments that the model writes."""
    effect: Effect = "side_effect"
    needs_approval: bool = True
    timeout_s: float = Field(default=DEFAULT_TIMEOUT_S, gt=0, le=7 * 24 * 3600)
    """From dispatch to result, with queueing and retries."""
    required_context: list[str] = []
    """The fields of the request's `context` that it cannot run without."""
    original_name: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """What its MCP server calls it, if a model would refuse that name."""

    @property
    def configured_name(self) -> str:
        """What the configuration calls it. A pattern must not match more or less after a rename."""
        return self.original_name or self.name


class HookSpec(Record):
    """One hook, as its executor declares it."""

    name: ToolName
    timeout_s: float = Field(default=HOOK_TIMEOUT_S, gt=0, le=3600)


class HookText(Record):
    text: str
    source: HookSource


class HookArguments(Record):
    """The `arguments` of a hook's call. It is run on each text."""

    texts: list[HookText]


class HookVerdict(Record):
    """The `content` of a hook's `ok` result, as JSON. It is never cut."""

    texts: list[str | None] = []
    """For each text, the new one, or null to keep it."""
    refusal: str | None = None
    """Why none of them may pass."""


class Catalog(Versioned):
    """An executor's tools, on `<ns>.catalog.<executor>`, keyed by `snapshot`. The last counts."""

    type: Literal["catalog"] = "catalog"
    tools: list[ToolSpec]
    hooks: list[HookSpec] = Field(default=[], exclude_if=operator.not_)

    @classmethod
    def decode(cls, value: bytes | None) -> Self:
        return cls.model_validate_json(value or b"", context=STORED)

    @property
    def snapshot(self) -> str:
        return hashlib.sha256(self.encode()).hexdigest()[:16]


class ReplyTo(Record):
    """Where a result belongs. An executor copies it from the call."""

    client: str
    conversation_id: str
    partition: int
    """The partition of `<ns>.results.<executor>` to write to."""


def user_group(user: str | None) -> int:
    """Many users share each number, so it does not tell an executor who the user is."""
    return 1 + zlib.crc32(user.encode()) % 255 if user else 0


class Call(Versioned):
    """A validated call, on `<ns>.calls.<executor>`, keyed by `call_id`."""

    type: Literal["call"] = "call"
    call_id: str
    tool: str
    arguments: JsonObject
    context: JsonObject
    """The fields of the request's `context` that the operator grants this executor."""
    effect: Effect
    """As the generator knew it. The executor follows the stricter of this and its own."""
    approved: bool
    expires_at: datetime
    """It must not start after this."""
    max_result_bytes: int
    reply_to: ReplyTo
    is_hook: bool = Field(default=False, exclude_if=operator.not_)
    """`tool` names a hook, and `arguments` are `HookArguments`."""
    user_group: int = Field(default=0, exclude_if=operator.not_)
    """Calls that wait for a tool take turns by this. It is the same for all of one user's."""

    @property
    def handle(self) -> str:
        return f"{self.call_id}.{self.reply_to.partition}"


class Withdrawal(Versioned):
    """Follows a call on its partition to say that it must not start."""

    type: Literal["withdrawal"] = "withdrawal"
    call_id: str


class _WithContent(Versioned):
    content: str
    original_bytes: int | None = None
    """The size of `content` before it was cut. Null if it is whole."""
    images: list[str] = Field(default=[], exclude_if=operator.not_)
    """Data URLs for the model to see. `max_result_bytes` does not count them."""

    def cut_to(self, max_bytes: int) -> Self:
        encoded = self.content.encode()
        if len(encoded) <= max_bytes:
            return self
        content = first_bytes(self.content, max_bytes)
        size = self.original_bytes or len(encoded)
        return self.model_copy(update={"content": content, "original_bytes": size})

    def with_images_within(self, max_bytes: int) -> Self:
        content, images = within(self.content, self.images, max_bytes)
        return self.model_copy(update={"content": content, "images": images})


class Result(_WithContent):
    """How a call ended, on `<ns>.results.<executor>`. The first for a call counts."""

    type: Literal["result"] = "result"
    call_id: str
    reply_to: ReplyTo
    status: Status


class _ByHandle(Versioned):
    handle: Handle

    @property
    def call_id(self) -> str:
        return self.handle.partition(".")[0]

    @property
    def partition(self) -> int:
        return int(self.handle.partition(".")[2])


class Deferral(_ByHandle):
    """In place of a result: the call goes on outside its executor."""

    type: Literal["deferral"] = "deferral"
    note: str = ""
    expires_at: AwareDatetime
    """At most 30 days ahead."""
    default: str | None = None
    """The result if none has come by then."""


class Progress(_ByHandle):
    """How far a running or deferred call is."""

    type: Literal["progress"] = "progress"
    note: str


class DeferredResult(_ByHandle, _WithContent):
    """Finishes a deferred call. It may come before the deferral. The first for a call counts."""

    type: Literal["deferred_result"] = "deferred_result"
    is_error: bool = False
    """The call failed, and had no effect."""


Report = Deferral | Progress | DeferredResult
"""What `<ns>.results.<executor>` holds beside results."""


class Claim(Versioned):
    """On `<ns>.claims.<executor>`. The first for an attempt wins; repeating one renews it."""

    type: Literal["claim"] = "claim"
    call_id: str
    call_offset: int
    """The call's offset, on the partition of the same number."""
    nonce: str
    done: bool = False
    """The claim's holder has published the result."""
    attempt: int = 0
    """Counts up when a holder falls silent. A call with side effects has only the first."""
    kind: ClaimKind | str = "plain"
    """`watched` and `alone` run a call that may crash its executor. `final` runs nothing, and
    forbids another attempt. The others name no call: `cleared` says that the call which crashed
    `process` has been found, and `stopping` that it stops in good order."""
    process: str = ""
    """The holder's process."""
