"""The limits on size and nesting that every service enforces."""

import math
from dataclasses import dataclass
from typing import Any

MIB = 1024 * 1024

MAX_ID_CHARS = 256
MAX_REQUEST_BYTES = 4 * MIB
MAX_REPLY_CHARS = MIB
"""The most that a model may write in one step, and so the most that a call's arguments hold."""
MAX_TOOL_PATTERNS = 32
"""In a request's `tools`. Each is compiled, and tried on every tool."""
MAX_CALLS_PER_STEP = 128
MAX_OPEN_CALLS = 256
"""In a turn and all its sub-agents."""
MAX_SUB_AGENT_DEPTH = 3
MAX_BACKGROUND_CALLS = 100
"""In a conversation."""
MAX_UNPROMPTED_TURNS = 32
"""In a row, where each tells of a background call that the one before it made."""
MAX_CLIENT_TOOLS = 128
MAX_CLIENT_RESULT_BYTES = 256 * 1024
MAX_IMAGES = 100
"""In a request, in a result, and in a prompt."""
MAX_IMAGE_PIXELS = 50_000_000
MAX_EXCERPT_BYTES = 16 * 1024
"""Of a waiting or refused message, or of a refused call's arguments, in an event."""
MAX_UNFINISHED_BYTES = 64 * 1024
"""Of the text of a model call that was cut short, in its turn's last event."""
MAX_NOTE_CHARS = 2000
MAX_DEFERRAL_S = 30 * 24 * 3600
MAX_SCHEDULE_S = 366 * 24 * 3600
MAX_RESULT_BYTES = 2 * MIB
"""The highest `max_result_bytes` that an operator can set."""
MAX_DEPTH = 64
MAX_RECORD_BYTES = 16 * MIB
"""The default record limit: enough for any of the above after JSON escaping."""
MIN_RECORD_BYTES = 100_000
"""The lowest record limit. Any error or dead letter still fits."""
MAX_BATCH_BYTES = MIB // 2
_FRAMING_BYTES = 8 * 1024

MAX_SCHEMA_BYTES = 256 * 1024
MAX_SCHEMA_VALUES = 20_000
MAX_SUBSCHEMAS = 2000

REQUEST_ID_LIFETIME_S = 7 * 24 * 3600


@dataclass(frozen=True, slots=True)
class Limits:
    """The sizes that follow from the largest record that the cluster takes, in bytes."""

    record: int = MAX_RECORD_BYTES

    @property
    def value(self) -> int:
        """An event, a call or a piece of state. The rest is for its key and headers."""
        return self.record - _FRAMING_BYTES

    @property
    def request(self) -> int:
        """It leaves room for what its turn stores beside it, and for a dead letter's base64."""
        return min(MAX_REQUEST_BYTES, self.record // 2)

    @property
    def result(self) -> int:
        """JSON escaping can make it six times as large."""
        return min(MAX_RESULT_BYTES, self.record // 8)

    @property
    def batch(self) -> int:
        return min(MAX_BATCH_BYTES, self.record // 2)

    def request_problem(self, size: int | None = None) -> str:
        """Word the refusal of a request that is too large, perhaps before all of it is read."""
        problem = f"The request has {size or 'too many'} bytes; the limit is {self.request}"
        if self.request == MAX_REQUEST_BYTES:
            return f"{problem}."
        return f"{problem}, half of kafka.max_record_bytes ({self.record})."


def first_bytes(text: str, size: int) -> str:
    """The whole characters that fit in `size` bytes of UTF-8."""
    return text[:size].encode()[:size].decode(errors="ignore")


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
