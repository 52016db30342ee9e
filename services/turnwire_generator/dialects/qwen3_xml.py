"""Qwen3-Coder, Qwen3.5 and LFM3: calls in XML-like tags, with values typed only by the schema."""

import re
from collections.abc import Sequence
from typing import Any

from turnwire_generator.dialects.call_lists import check_call_count
from turnwire_generator.dialects.dialect import Dialect, assistant_turn, flat_tool
from turnwire_generator.dialects.literals import Cursor, CutOffError, ParseError, put_once
from turnwire_generator.dialects.markers import defuse, prompt_json
from turnwire_generator.dialects.signatures import AllowedTypes, find_tool, json_type, parameters_of
from turnwire_generator.prompt import AssistantMessage, ToolCall, ToolOffer
from turnwire_schemas.base import JsonObject

_TOOLS = """\
<tools>
{tools}
</tools>

To call one of these tools, write a block like this, with lists and objects as JSON:
<tool_call>
<function=tool_name>
<parameter=parameter_name>
value
</parameter>
</function>
</tool_call>"""
_FUNCTION = re.compile(r"\s*+<function=([^<>\n]++)>")
_PARAMETER = re.compile(r"<parameter=([^<>\n]*+)>")
_VALUE_END = re.compile(r"</parameter>(?=\s*+(?:<parameter=|</function>|</tool_call>|\Z))")


class Qwen3Xml(Dialect):
    """Results go in `tool` turns, which each of these models' templates wraps in its own way."""

    bare_lists = False

    def write_tools(self, tools: tuple[ToolOffer, ...]) -> str:
        return _TOOLS.format(tools="\n".join(prompt_json(flat_tool(tool)) for tool in tools))

    def write_calls(self, message: AssistantMessage) -> JsonObject:
        return assistant_turn(message, "\n\n", "\n".join(map(_write_call, message.calls)))

    def read_calls(self, cursor: Cursor, tools: Sequence[ToolOffer]) -> list[ToolCall]:
        calls = []
        while function := cursor.match(_FUNCTION):
            name = function[1].strip()
            calls.append(ToolCall(name, _read_parameters(cursor, find_tool(name, tools))))
            check_call_count(len(calls))
        return calls or cursor.fail("<function=name>")


def _write_call(call: ToolCall) -> str:
    lines = ["<tool_call>", f"<function={defuse(call.name + '>')}"]
    for key, value in call.arguments.items():
        text = defuse(value) if isinstance(value, str) else prompt_json(value)
        lines += [f"<parameter={defuse(key + '>')}", text, "</parameter>"]
    return "\n".join([*lines, "</function>", "</tool_call>"])


def _read_parameters(cursor: Cursor, tool: ToolOffer | None) -> JsonObject:
    declared = parameters_of(tool)
    types = AllowedTypes(tool.parameters if tool else {})
    arguments: JsonObject = {}
    while not cursor.take("</function>"):
        key = (cursor.match(_PARAMETER) or cursor.fail("<parameter=name> or </function>"))[1]
        if not (end := _VALUE_END.search(cursor.text, cursor.at)):
            raise CutOffError
        value: Any = cursor.text[cursor.at : end.start()]
        cursor.at = end.end()
        if "\n<parameter=" in value:
            raise ParseError(f"The parameter {key[:100]!r} is not closed with </parameter>.")
        value = value.removeprefix("\n").removesuffix("\n")
        if key in declared:
            value = _typed(value, types.of(declared[key]))
        put_once(arguments, key, value)
    return arguments


def _typed(text: str, types: set[str]) -> Any:
    """Read `text` as one of `types`. What fits none stays text, for validation to refuse."""
    if types == {"string"}:
        return text
    cursor = Cursor(text)
    try:
        value = cursor.value(depth=1)
    except ParseError:
        if types and "string" not in types and text.lstrip().startswith(("[", "{")):
            raise
        return text
    if cursor.peek() or isinstance(value, str):
        return text
    return text if "string" in types and json_type(value) not in types else value
