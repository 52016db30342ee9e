"""Calls as JSON: `{"name": "tide", "arguments": {"port": "Oban"}}`, alone or in a list."""

from collections.abc import Sequence
from typing import Any

from turnwire_generator.dialects.call_lists import read_call_list
from turnwire_generator.dialects.literals import Cursor, ParseError
from turnwire_generator.dialects.markers import prompt_json
from turnwire_generator.prompt import ToolCall
from turnwire_schemas.base import JsonObject

_SHAPE = 'A tool call must be {"name": ..., "arguments": {...}}.'
_KEYS = {"name", "arguments", "parameters", "id", "type"}


def write_json_call(call: ToolCall) -> str:
    return prompt_json({"name": call.name, "arguments": call.arguments})


def write_json_calls(calls: Sequence[ToolCall]) -> str:
    return f"[{', '.join(map(write_json_call, calls))}]"


def read_json_calls(cursor: Cursor) -> list[ToolCall]:
    """Read a list of calls, or calls that follow one another with no list around them."""
    cursor.pythonic = False
    return read_call_list(cursor, lambda: _read_call(cursor), opener="{")


def read_arguments(given: Any) -> JsonObject:
    """Accept arguments as an object, as the JSON text of one, or left out."""
    if isinstance(given, str):
        cursor = Cursor(given)
        given = cursor.value(depth=0) if cursor.peek() else None
        if cursor.peek():
            cursor.fail("the end of the arguments")
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise ParseError("A tool call's arguments must be a JSON object.")
    return given


def _read_call(cursor: Cursor) -> ToolCall:
    if cursor.peek() != "{":
        cursor.fail("a JSON object")
    call = cursor.value(depth=-1)  # The depth limit counts from the arguments.
    if isinstance(call.get("function"), dict) and call.keys() <= {"function", "id", "type"}:
        call = call["function"]
    name = call.get("name")
    # Any other key is likely an argument in the wrong place, which must not vanish.
    misplaced = call.keys() - _KEYS or ("arguments" in call and "parameters" in call)
    if misplaced or not name or not isinstance(name, str):
        raise ParseError(_SHAPE)
    return ToolCall(name, read_arguments(call.get("arguments", call.get("parameters"))))
