"""JSON values as JSON Schema sees them: their types, their equality and their size."""

import json
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

from turnwire_schemas.checking.budget import Budget

TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}

_QUOTED_CHARS = 100
_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def identity(value: Any, budget: Budget) -> Hashable:
    """Equal for equal values: 1 is 1.0, and is not true.

    Numbers become bytes, since a set is slow for integers that were chosen to share a hash.
    """
    if isinstance(value, str):
        budget.spend(0.3 + len(value) / 5000)
        return value
    budget.spend(1)
    if isinstance(value, list):
        return tuple([identity(item, budget) for item in value])
    if isinstance(value, dict):
        return frozenset([(key, identity(item, budget)) for key, item in value.items()])
    if isinstance(value, float) and value.is_integer():
        budget.spend(3)
        value = int(Decimal(repr(value)))
    if type(value) is int:
        budget.spend(value.bit_length() / 500)
        return b"%x" % value
    return b"=%r" % value


def is_extreme(value: Any) -> bool:
    """jsonschema_rs compares such a number digit by digit, hundreds of times more slowly."""
    if type(value) is int:
        return value.bit_length() > 64
    return type(value) is float and value != 0 and not 1e-9 < abs(value) < 1e16


def arithmetic_steps(number: float) -> float:
    """What a number adds to the cost of comparing it with another, or of dividing."""
    if not is_extreme(number):
        return 2
    return 5 + number.bit_length() / 10 if isinstance(number, int) else 30


def count_values(encoded: bytes) -> int:
    """No fewer than the values in a JSON text."""
    return 1 + encoded.count(b",") + encoded.count(b"[") + encoded.count(b"{")


def quote(value: Any) -> str:
    """The start of a value's JSON. The rest is not even encoded."""
    text = ""
    for piece in _encoder.iterencode(value):
        text += piece
        if len(text) > _QUOTED_CHARS:
            return f"{text[:_QUOTED_CHARS]}…"
    return text
