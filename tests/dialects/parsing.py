"""Runs the parser as a stream would, and reports in the shape of `turnwire parse`."""

from collections.abc import Iterable, Sequence

from turnwire_generator.dialects import Dialect, ParseError, ReplyParser
from turnwire_generator.prompt import ToolOffer
from turnwire_schemas.base import JsonObject

ERROR = {"error": True}


def parsed(
    dialect: Dialect, pieces: Iterable[str], tools: Sequence[ToolOffer] = (), **options: bool
) -> JsonObject:
    cut_off = options.pop("cut_off", False)
    pieces = list(pieces)
    parser = ReplyParser(dialect, tools, **options)
    try:
        streamed = "".join(map(parser.feed, pieces))
        reply = parser.finish(cut_off=cut_off)
    except ParseError:
        return ERROR
    before, closed, _ = "".join(pieces).partition("</think>")
    unannounced = closed and not before.startswith("<think>") and not options.get("in_reasoning")
    assert unannounced or streamed + reply.last_text == reply.content
    calls = [{"name": call.name, "arguments": call.arguments} for call in reply.calls]
    return {"content": reply.content, "calls": calls}


def parsed_every_way(
    dialect: Dialect, text: str, tools: Sequence[ToolOffer] = (), **options: bool
) -> JsonObject:
    """The parse of the whole text, which must be that of every way to split it."""
    whole = parsed(dialect, [text], tools, **options)
    for pieces in [list(text), *([text[:at], text[at:]] for at in range(len(text)))]:
        assert parsed(dialect, pieces, tools, **options) == whole, pieces
    return whole


def tool(name: str, /, **properties: JsonObject) -> ToolOffer:
    return ToolOffer(name, "", {"type": "object", "properties": properties})


def only_call(name: str, arguments: JsonObject, content: str = "") -> JsonObject:
    return {"content": content, "calls": [{"name": name, "arguments": arguments}]}


def only_text(content: str) -> JsonObject:
    return {"content": content, "calls": []}
