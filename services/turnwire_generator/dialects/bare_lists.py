"""A list of calls with no markers around it, as a server that strips them returns it.

It counts only if it is the whole reply and names only known tools. Anything else is text.
"""

import re
from collections.abc import Sequence

from turnwire_generator.dialects.dialect import Dialect
from turnwire_generator.dialects.literals import Cursor, CutOffError, ParseError
from turnwire_generator.dialects.signatures import find_tool
from turnwire_generator.prompt import ToolCall, ToolOffer

# The bounds limit how much of a stream is held back before it is known to be text.
_UNDECIDED = re.compile(r"\[\s{0,64}+[\w$@.-]{0,256}+\s{0,8}+")
_OPENING = re.compile(r"\[\s{0,64}+(?:\{|([\w$@.-]{1,256}+)\s{0,8}+\()")
_JSON_OPENING = re.compile(
    r'\[?\s*+\{\s*+"name"\s*+:\s*+"([^"]*+)"\s*+,\s*+"(?:arguments|parameters)"'
)
_FIRST_NAME = re.compile(r'\[\s*+([\w$@.-]++)(?:\(|\Z)|\[?\s*+\{\s*+"name"\s*+:\s*+"([^"]++)')


def is_too_short_to_tell(text: str, at: int) -> bool:
    return _UNDECIDED.fullmatch(text, at) is not None


def opens_like_calls(text: str, at: int, tools: Sequence[ToolOffer]) -> bool:
    found = _OPENING.match(text, at)
    return found is not None and (found[1] is None or find_tool(found[1], tools) is not None)


def was_becoming_a_call(content: str, tools: Sequence[ToolOffer]) -> bool:
    """Whether a reply that was cut off starts as an unmarked call does, in any family."""
    found = _FIRST_NAME.match(content)
    return found is not None and any(tool.name.startswith(found[1] or found[2]) for tool in tools)


def read_bare_list(
    cursor: Cursor, dialect: Dialect, tools: Sequence[ToolOffer], *, ends_of_turn: tuple[str, ...]
) -> list[ToolCall]:
    """Read the whole reply as calls. If it is text, return none and leave the cursor alone."""
    text = cursor.text
    first = _JSON_OPENING.match(text) or _OPENING.match(text)
    meant_as_calls = bool(first and first[1] and find_tool(first[1], tools))
    try:
        calls = dialect.read_calls(cursor, tools)
    except ParseError as error:
        is_whole_reply = isinstance(error, CutOffError) or text.rstrip().endswith((")]", "}]"))
        if meant_as_calls and is_whole_reply:
            raise
    else:
        cursor.take(dialect.closer)
        is_whole_reply = not cursor.peek() or text.startswith(ends_of_turn, cursor.at)
        # `[{"name": "tide"}]` may be an answer that lists the tools.
        meant_as_calls |= any(call.arguments for call in calls)
        if meant_as_calls and is_whole_reply and all(find_tool(c.name, tools) for c in calls):
            return calls
    cursor.at = 0
    return []
