"""What else a model may have meant by a string or a number. No reading loses anything."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from turnwire_schemas.checking.budget import Budget
from turnwire_schemas.strict_json import without_repeats

_WORDS = {"True": "true", "False": "false", "None": "null", "TRUE": "true", "FALSE": "false"}
_PYTHON = re.compile(rf"""\"(?:[^"\\]|\\.)*+"?|'([^'\\]*+)'|{"|".join(_WORDS)}""", re.DOTALL)
_ISO_8601 = re.compile(
    r"(?:19|20)\d\d-?\d\d-?\d\d([T ]\d\d(?::?\d\d){0,2}(?:Z|[+-]\d\d(?::?\d\d)?)?)?", re.ASCII
)
COMPACT_DAY = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
"""A date with no hyphens, such as `20260314`."""
_UNIX_TIME = re.compile(rf"(?!{COMPACT_DAY})(?:\d{{9,10}}(?:\.\d{{1,6}})?|\d{{13}})", re.ASCII)
"""In seconds or milliseconds. Other counts of digits are as likely a date with no hyphens."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def readings(value: Any, budget: Budget, *, as_date: bool) -> Iterator[Any]:
    """A fraction is never read as a string: by now, 3.10 cannot be told from 3.1."""
    if type(value) is int:
        budget.spend(1 + value.bit_length() / 30)
        yield str(value)
    elif type(value) is str:
        budget.spend(12 + len(value) / 2)
        with suppress(ValueError, ArithmeticError):
            if not isinstance(unquoted := _decoder.decode(_PYTHON.sub(_as_json, value)), str):
                yield unquoted
        if as_date:
            with suppress(ValueError):
                yield _moment(value).isoformat()


def _moment(text: str) -> date:
    if _UNIX_TIME.fullmatch(text):
        unit_us = 1000 if text.isdigit() and len(text) == 13 else 1_000_000
        return _EPOCH + timedelta(microseconds=int(Decimal(text) * unit_us))
    if written := _ISO_8601.fullmatch(text):
        return (datetime if written[1] else date).fromisoformat(text)
    raise ValueError("it has no one reading as a date")


def _as_json(token: re.Match[str]) -> str:
    return _WORDS.get(token[0], token[0]) if token[1] is None else json.dumps(token[1])


def _exact(text: str) -> float:
    number = float(text)
    if Decimal(repr(number)) != Decimal(text):
        raise ValueError("a float cannot hold it")
    return int(Decimal(text)) if number.is_integer() and abs(number) < 2**63 else number


def _not_json(_: str) -> None:
    raise ValueError("it is not finite")


_decoder = json.JSONDecoder(
    object_pairs_hook=without_repeats, parse_float=_exact, parse_constant=_not_json
)
