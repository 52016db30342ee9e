"""The limits on size and nesting that every service enforces."""

import math
from typing import Any

MIB = 1024 * 1024

MAX_ID_CHARS = 256
MAX_REQUEST_BYTES = 4 * MIB
MAX_REPLY_CHARS = MIB
"""The most that a model may write in one step, and so the most that a call's arguments hold."""
MAX_TOOL_PATTERNS = 32
"""In a request's `tools`. Each is compiled, and tried on every tool."""
MAX_CALLS_PER_STEP = 128
MAX_RESULT_BYTES = 2 * MIB
"""The highest `max_result_bytes` that an operator can set."""
MAX_DEPTH = 64
MAX_RECORD_BYTES = 16 * MIB
"""What the topics accept: enough for any of the above after JSON escaping."""

MAX_SCHEMA_BYTES = 256 * 1024
MAX_SCHEMA_VALUES = 20_000
MAX_SUBSCHEMAS = 2000

REQUEST_ID_LIFETIME_S = 7 * 24 * 3600


def json_problem(value: Any, depth: int = 0) -> str | None:
    """Say why a decoded value could not be stored and read back as JSON, if it could not."""
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            return "a string holds half of a surrogate pair"
    elif isinstance(value, float):
        if not math.isfinite(value):
            return "a number is not finite"
    elif isinstance(value, dict | list):
        if depth == MAX_DEPTH:
            return f"it is nested more than {MAX_DEPTH} levels deep"
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            is_plain = item.isascii() if type(item) is str else type(item) is int
            if not is_plain and (problem := json_problem(item, depth + 1)):
                return problem
    return None
