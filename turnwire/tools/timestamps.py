"""Finds digits that pydantic took for a Unix time, as `20260314` for a day in August 1970.

A format in the offered schema stops most. This also covers a schema written by hand, the request's
context, and a union. It compares what went in with what came out, as pydantic has no setting.
"""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from turnwire_schemas.checking.readings import COMPACT_DAY

_DIGITS = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?")
_UNIX_TIME = re.compile(rf"(?!{COMPACT_DAY})(\d{{9,10}}|\d{{13}})(\.\d+)?")
"""In seconds or milliseconds since 1973, as a request's context may hold one on purpose."""
_READERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in (date, datetime)}


def timestamp_problem(sent: Mapping[str, Any], bound: Mapping[str, Any]) -> str | None:
    for name, value in sent.items():
        dates = {each for each in _leaves(bound.get(name)) if type(each) in _READERS}
        leaves = list(_leaves(value)) if dates else []
        for suspect in filter(_is_suspect, leaves):
            misread = dates & {_reads_as(suspect, reader) for reader in _READERS.values()}
            # The first of January 1970 may have been spelled out, beside a 0 that is no date.
            if any(not _is_spelled_out(each, leaves) for each in misread):
                return (
                    f"{name}: {suspect!r} is not a date or a date-time. "
                    "Write it as 2026-03-14 or 2026-03-14T09:30:00Z"
                )
    return None


def _is_suspect(leaf: Any) -> bool:
    return bool(_DIGITS.fullmatch(text := str(leaf))) and not _UNIX_TIME.fullmatch(text)


def _is_spelled_out(moment: date, leaves: list[Any]) -> bool:
    return any(str(leaf).startswith(moment.isoformat()[:10]) for leaf in leaves)


def _reads_as(leaf: Any, reader: TypeAdapter[Any]) -> Any:
    with suppress(ValidationError):
        return reader.validate_python(leaf)
    return None


def _leaves(value: Any) -> Iterator[Any]:
    waiting, seen = [value], set[int]()
    while waiting:
        value = waiting.pop()
        if isinstance(value, str | int | float | date):
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, Mapping):
                waiting += [*value, *value.values()]
            elif isinstance(value, list | tuple | set | frozenset | deque):
                waiting += value
            elif isinstance(value, BaseModel):
                waiting += [item for name, item in value if name in value.model_fields_set]
            elif is_dataclass(value):
                waiting += [getattr(value, each.name, None) for each in fields(value)]


def has_dates(schema: Any) -> bool:
    """Whether pydantic's core schema reads a date anywhere. Other tools skip the comparison."""
    leaves = (leaf for leaf in _leaves(schema) if isinstance(leaf, str))
    return any(leaf in ("date", "datetime") for leaf in leaves)
