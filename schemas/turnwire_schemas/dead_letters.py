"""What the generator could not read or deliver."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict

from turnwire_schemas.base import Record, Versioned


class Origin(Record):
    topic: str
    partition: int
    offset: int | None
    """Null for a record that could not be written to `topic`."""


class DeadLetter(Versioned):
    """A record on `<ns>.dead-letters`. `key` and `value` are URL-safe base64."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    type: Literal["dead_letter"] = "dead_letter"
    time: datetime
    cause: str
    origin: Origin
    key: bytes | None
    value: bytes
    truncated: bool = False
    """`value` holds only the start of the record, so it cannot be replayed."""
