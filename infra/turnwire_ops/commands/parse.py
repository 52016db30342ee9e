"""`turnwire parse`: shows how a model's raw output is read."""

import json
import sys

from pydantic import ValidationError

from turnwire.errors import SetupError
from turnwire_generator.dialects import DIALECTS, ParseError, ReplyParser
from turnwire_generator.prompt import ToolOffer
from turnwire_schemas.base import JsonObject, Record, explain
from turnwire_schemas.config import DialectName


class _Tool(Record):
    name: str
    parameters: JsonObject | None = None


class _WrappedTool(Record):
    function: _Tool


class _Output(Record):
    dialect: DialectName
    text: str
    tools: list[_Tool | _WrappedTool] | None = None
    starts_in_reasoning: bool = False


def parse(*, chunk: int | None = None) -> None:
    """Read tool calls out of model output.

    For each JSON line `{dialect, text, tools?, starts_in_reasoning?}` on standard input, prints
    `{content, calls}` or `{error}`.

    Args:
        chunk: Feed the parser this many characters at a time, as a stream would.
    """
    if chunk is not None and chunk < 1:
        raise SetupError("--chunk must be at least 1.")
    for line in sys.stdin.buffer:
        if line.strip():
            print(json.dumps(_parse_line(line, chunk)), flush=True)


def _parse_line(line: bytes, chunk: int | None) -> JsonObject:
    try:
        output = _Output.model_validate(json.loads(line))
    except ValidationError as error:
        return {"error": f"The line is not {{dialect, text, tools?}}: {explain(error)}"}
    except (ValueError, RecursionError) as error:
        return {"error": f"The line is not JSON: {error}"}

    tools = [each if isinstance(each, _Tool) else each.function for each in output.tools or ()]
    offers = [ToolOffer(tool.name, "", tool.parameters or {}) for tool in tools]
    dialect = DIALECTS[output.dialect]()
    parser = ReplyParser(dialect, offers, in_reasoning=output.starts_in_reasoning)
    size = chunk or len(output.text) or 1
    try:
        for start in range(0, len(output.text), size):
            parser.feed(output.text[start : start + size])
        reply = parser.finish()
    except ParseError as error:
        return {"error": str(error)}
    calls = [{"name": call.name, "arguments": call.arguments} for call in reply.calls]
    return {"content": reply.content, "calls": calls}
