"""Keeps control markers in untrusted text from becoming control tokens.

Servers paste every message into one string and tokenize it with markers on. So each marker is
broken up here, whichever family it belongs to. Deleting would not do: what is left can re-form.
"""

import json
import re
from typing import Any

NOTE = "[SYSTEM NOTE]"
"""Starts what is sent in the user's role but is not the user's."""

_TAGS = (
    "think|tools|tool_calls?|tool_responses?|function|parameter|arg_key|arg_value"
    "|start_of_turn|end_of_turn|s|bos|eos|image"
    "|start_of_image|end_of_image|image_soft_token|fake_token_around_image|end_of_utterance"
    "|__media__"
)
_BRACKETED = (
    "INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|ARGS|CALL_ID|THINK|SYSTEM NOTE"
    r"|IMG|img(?:-\d+)?"
)
_FIRST_CHARACTER = re.compile(
    rf"<(?=[|｜]\S|\w{{1,24}}\|>|/?(?:{_TAGS})>|(?:function|parameter)=)"
    rf"|\[(?=/?(?:{_BRACKETED})\])"
)
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def defuse(text: str) -> str:
    """Put a space after the first character of each marker."""
    if "<" not in text and "[" not in text:
        return text
    return _FIRST_CHARACTER.sub(lambda found: f"{found[0]} ", text)


def defuse_quoted(source: str) -> str:
    """Escape the first character of each marker in JSON or Python source. Nothing is lost."""
    return _FIRST_CHARACTER.sub(lambda found: f"\\u{ord(found[0]):04x}", source)


def prompt_json(value: Any) -> str:
    """Write JSON for the model to read, spaced as chat templates space it."""
    return defuse_quoted(_encode(value))


def template_json(value: Any) -> str:
    """Write JSON for a server to decode and paste into its template, which would undo escapes."""
    return defuse(_encode(value))
