"""Calls in Python's style: `[tide(port='Oban'), moon()]`."""

import re
from collections.abc import Sequence
from typing import Any

from turnwire_generator.dialects.call_lists import read_call_list
from turnwire_generator.dialects.literals import Cursor, ParseError, put_once
from turnwire_generator.dialects.markers import defuse, defuse_quoted, prompt_json
from turnwire_generator.dialects.signatures import declared_name, find_tool, parameters_of
from turnwire_generator.prompt import ToolCall, ToolOffer
from turnwire_schemas.base import JsonObject, unknown

# Wider than Python's names: tools and arguments may be keywords, or hold dots and hyphens.
_NAME = re.compile(r"[\w$@][\w$@.-]*+")
_CALL = re.compile(rf"({_NAME.pattern})\s*+\(")
_KEYWORD = re.compile(rf"({_NAME.pattern})\s*+=")
_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r"})


def write_pythonic_calls(calls: Sequence[ToolCall]) -> str:
    return f"[{', '.join(map(_write_call, calls))}]"


def read_pythonic_calls(cursor: Cursor, tools: Sequence[ToolOffer]) -> list[ToolCall]:
    """Read a list of calls, with or without its brackets."""
    cursor.pythonic = True
    return read_call_list(cursor, lambda: _read_call(cursor, tools))


def _write_call(call: ToolCall) -> str:
    arguments = (
        f"{key if _NAME.fullmatch(key) else _write_value(key)}={_write_value(value)}"
        for key, value in call.arguments.items()
    )
    return f"{defuse(call.name)}({', '.join(arguments)})"


def _write_value(value: Any) -> str:
    if isinstance(value, str):
        return defuse_quoted(f"'{value.translate(_ESCAPES)}'")
    return prompt_json(value) if isinstance(value, dict | list) else repr(value)


def _read_call(cursor: Cursor, tools: Sequence[ToolOffer]) -> ToolCall:
    cursor.peek()
    name = (cursor.match(_CALL) or cursor.fail("a call such as name(argument='value')"))[1]
    tool = find_tool(name, tools)
    declared = list(parameters_of(tool))
    arguments: JsonObject = {}
    named = False
    for _ in cursor.items(")"):
        key, value = _read_argument(cursor)
        if key is not None:
            named = True
        elif tool is None:
            raise ParseError(unknown("tool", name, [offer.name for offer in tools]))
        elif named or len(arguments) == len(declared):
            raise ParseError(f"Give each argument of {name} by name, as in argument='value'.")
        else:
            key = declared[len(arguments)]
        put_once(arguments, declared_name(key, declared), value)
    return ToolCall(name, arguments)


def _read_argument(cursor: Cursor) -> tuple[str | None, Any]:
    if keyword := cursor.match(_KEYWORD):
        return keyword[1], cursor.value(depth=1)
    value = cursor.value(depth=1)
    if isinstance(value, str) and cursor.take("="):
        return value, cursor.value(depth=1)
    return None, value
