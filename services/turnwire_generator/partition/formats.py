"""The generator's own records: those of the state topic and the forwarded topic.

Each has a `version` header. A state key is `<slot>/<client>/<conversation id>`, with these slots:

    head           the conversation's counters and its open turn
    doubts         its calls that ended `outcome_unknown`
    line.<n>       a place in its queue
    message.<n>    a message of its history
    request.<n>    the body of a queued request
    seen.<hash>    a request id that has ended, with its terminal event
    erasure        only ever deleted, to tell caches of an erasure

Every transaction ends with a record under the key `checkpoint`.
"""

import hashlib
from typing import Annotated

import msgspec
from pydantic import Field, TypeAdapter

from turnwire.errors import SetupError
from turnwire.kafka import KafkaRecord, header
from turnwire_generator.conversation import Address, Seen, Ticket
from turnwire_generator.conversation.inputs import Refusal, RequestArrived
from turnwire_generator.partition.cache import Kind
from turnwire_generator.prompt import Value
from turnwire_schemas.events import Terminal
from turnwire_schemas.requests import Request

VERSION = "1"
HEADERS = [("version", VERSION.encode())]
CHECKPOINT_KEY = b"checkpoint"
NO_OUTCOME = b"null"

encode = msgspec.json.Encoder().encode

_requests: TypeAdapter[Request | Refusal] = TypeAdapter(
    Annotated[Request | Refusal, Field(discriminator="type")]
)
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


class _Arrival(Value, frozen=True):
    address: Address
    ticket: Ticket
    request: msgspec.Raw


class _Outline(Value, frozen=True):
    length: int = 0
    turn: msgspec.Raw = msgspec.Raw()


_outline = msgspec.json.Decoder(_Outline).decode


def check_version(record: KafkaRecord) -> None:
    if (version := header(record, "version")) != VERSION:
        raise SetupError(
            f"{record.topic} has a record in format version {version or '(none)'} at partition "
            f"{record.partition}, offset {record.offset}. This release reads version {VERSION}."
        )


def conversation_key(address: Address) -> bytes:
    return f"{address.client}/{address.conversation_id}".encode()


def address_of(key: bytes) -> Address:
    return Address(*key.decode().split("/", 1))


def numbered(family: str, number: int) -> str:
    return f"{family}.{number:010}"


def seen_slot(request_id: str) -> str:
    return f"seen.{hashlib.blake2b(request_id.encode(), digest_size=16).hexdigest()}"


def kind_of(slot: str, value: bytes | None) -> Kind | None:
    if slot == "head" and value:
        outline = _outline(value)
        return Kind.OPEN_HEAD if len(outline.turn) else Kind.IDLE_HEAD if outline.length else None
    return Kind.SEEN if slot.startswith("seen.") else None


def encode_arrival(address: Address, arrival: RequestArrived) -> bytes:
    return encode(_Arrival(address, arrival.ticket, msgspec.Raw(arrival.request.encode())))


def decode_arrival(value: bytes) -> tuple[Address, RequestArrived]:
    stored = msgspec.json.decode(value, type=_Arrival)
    request = _requests.validate_json(bytes(stored.request))
    return stored.address, RequestArrived(stored.ticket, request)


def decode_seen(value: bytes) -> Seen:
    return Seen(_outcomes.validate_json(value))
