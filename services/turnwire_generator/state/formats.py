"""The generator's own records: those of the state topic and the forwarded topic.

Each has a `version` header. A state key is `<slot>/<client>/<conversation id>`, with these slots:

    head           the conversation's counters and its open turn
    call.<id>      the thread of a sub-agent, or of a background call
    doubt.<id>     a call whose true result may still come
    hook.<id>      texts that wait for a hook's call
    line.<n>       a place in its queue, or a scheduled message
    message.<n>    a message of its history
    picture.<id>   the data URL of an image that its messages hold
    request.<n>    the body of a queued or scheduled request
    run.<id>.<n>   a message of a sub-agent's history
    seen.<hash>    a request id that has ended, with its terminal event
    erasure        only ever deleted, to tell caches of an erasure

Summaries are stored as the history of the thread `summary`. The operator's parts of prompts are
shared by a client's conversations, under the empty conversation id:

    setup.<id>     an agent's instructions and model, and the ids of its tools
    tool.<id>      a tool as the model sees it

Every transaction ends with a record under the key `checkpoint`.
"""

import hashlib
import sys
from typing import Annotated, Any

import msgspec
from pydantic import Field, TypeAdapter, ValidationError

from turnwire_generator.conversation import Address, Seen, Ticket
from turnwire_generator.conversation.inputs import AnyRequest, Refusal, RequestArrived
from turnwire_generator.conversation.state import FORMAT_VERSION
from turnwire_generator.prompt import StoredMessage
from turnwire_generator.state.cache import Kind, Row
from turnwire_generator.values import Value, replace
from turnwire_schemas.base import explain
from turnwire_schemas.events import Error, ErrorCode, Terminal

HEADERS = [("version", b"%d" % FORMAT_VERSION)]
CHECKPOINT_KEY = b"checkpoint"
PROBE_KEY = b"probe"
REPORT_KEY = b"report"
NO_OUTCOME = b"null"

_KINDS = {"seen": Kind.SEEN, "doubt": Kind.UNKNOWN_OUTCOME}

encode = msgspec.json.Encoder().encode

_requests: TypeAdapter[AnyRequest] = TypeAdapter(Annotated[AnyRequest, Field(discriminator="type")])
_outcomes: TypeAdapter[Terminal | None] = TypeAdapter(
    Annotated[Terminal, Field(discriminator="type")] | None
)


class Checkpoint(Value, frozen=True):
    lineage: str
    """Minted when the partition was first used. It tells a cache of another topic from its own."""
    partitions: int
    offsets: dict[str, int]
    """For each input topic, the next record to absorb."""
    writer: str = ""
    """The one that holds the partition, unless it has let go."""


class Probe(Value, frozen=True, tag=True):
    """Asks a partition's owner to answer once it has read its part of these topics to the end."""

    topics: tuple[str, ...]
    sender: int
    asked_at: float


class ProbeAnswer(Probe, frozen=True):
    """It follows every record that its sender had to forward by then."""


class ForwardedReport(Value, frozen=True):
    """An executor's record that was not on the partition that its handle names."""

    executor: str
    record: msgspec.Raw


class _Arrival(Value, frozen=True):
    address: Address
    ticket: Ticket
    request: msgspec.Raw


class _Outline(msgspec.Struct):
    """What the cache needs of a head, in any version."""

    version: int = 1
    length: int = 0
    ttl_s: float | None = None
    turn: msgspec.Raw = msgspec.Raw()
    agent_wait: msgspec.Raw = msgspec.Raw()
    has_waits: bool = False


_outline = msgspec.json.Decoder(_Outline).decode
decode_report = msgspec.json.Decoder(ForwardedReport).decode
decode_probe = msgspec.json.Decoder(Probe | ProbeAnswer).decode


def is_current(head: bytes) -> bool:
    return _outline(head).version == FORMAT_VERSION


def conversation_key(address: Address) -> bytes:
    return f"{address.client}/{address.conversation_id}".encode()


def address_of(key: bytes) -> Address:
    client, conversation_id = key.decode().split("/", 1)
    return Address(sys.intern(client), conversation_id)


def numbered(family: str, number: int) -> str:
    return f"{family}.{number:010}"


def message_slot(thread: str, index: int) -> str:
    return numbered(f"run.{thread}" if thread else "message", index)


def place_of(slot: str) -> tuple[str, int]:
    """The thread and the index that a message's slot stands for."""
    family, _, index = slot.rpartition(".")
    return family.partition(".")[2], int(index)


def image_slot(image_id: str) -> str:
    return f"picture.{image_id}"


def seen_slot(request_id: str) -> str:
    return f"seen.{hashlib.blake2b(request_id.encode(), digest_size=16).hexdigest()}"


def row(conversation: bytes, slot: str, value: bytes | None, written_at: float) -> Row:
    kind, expires_at = _KINDS.get(slot.partition(".")[0]), None
    if slot == "head" and value:
        head = _outline(value)
        if len(head.turn) or len(head.agent_wait) or head.has_waits:
            kind = Kind.OPEN_HEAD
        elif head.length:
            kind, expires_at = Kind.IDLE_HEAD, head.ttl_s and written_at + head.ttl_s
        else:
            kind = Kind.EMPTY_HEAD
    return conversation, slot, value, kind, written_at, expires_at


def encode_message(message: StoredMessage) -> bytes:
    """Its arrays end at their last field that is set. msgspec would write the rest out too."""
    for name in ("turn", "step"):
        if array := getattr(message, name, None):
            message = replace(message, **{name: _without_last_defaults(array)})
    return encode(message)


def _without_last_defaults(array: Value) -> Any:
    fields = list(msgspec.structs.astuple(array))
    for default in reversed(array.__struct_defaults__):
        if fields[-1] != default:
            break
        fields.pop()
    return fields


def encode_arrival(address: Address, arrival: RequestArrived) -> bytes:
    return encode(_Arrival(address, arrival.ticket, msgspec.Raw(arrival.request.encode())))


def decode_arrival(value: bytes) -> tuple[Address, RequestArrived]:
    stored = msgspec.json.decode(value, type=_Arrival)
    try:
        request = _requests.validate_json(bytes(stored.request))
    except ValidationError as error:  # The release that accepted it may have had other limits.
        is_message = msgspec.json.decode(stored.request)["type"] == "message"
        problem = Error.of(ErrorCode.INVALID_REQUEST, explain(error))
        request = Refusal(error=problem, is_message=is_message)
    return stored.address, RequestArrived(stored.ticket, request)


def decode_seen(value: bytes) -> Seen:
    return Seen(_outcomes.validate_json(value))
