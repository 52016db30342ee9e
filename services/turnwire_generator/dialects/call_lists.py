"""Lists of calls, and the limits on a reply."""

from collections.abc import Callable, Iterator

from turnwire_generator.dialects.literals import Cursor, ParseError
from turnwire_generator.prompt import ToolCall
from turnwire_schemas.limits import MAX_CALLS_PER_STEP, MAX_REPLY_CHARS


class TooLongError(ParseError):
    def __init__(self) -> None:
        super().__init__(f"The reply is longer than {MAX_REPLY_CHARS} characters.")


def check_call_count(count: int) -> None:
    if count > MAX_CALLS_PER_STEP:
        raise ParseError(f"The reply holds more than {MAX_CALLS_PER_STEP} tool calls.")


def read_call_list(
    cursor: Cursor, read_call: Callable[[], ToolCall], *, opener: str | None = None
) -> list[ToolCall]:
    """Read calls, in brackets or not. Without them, a call's `opener` needs no comma before it."""
    calls = []
    for _ in cursor.items("]") if cursor.take("[") else _unbracketed(cursor, opener):
        calls.append(read_call())
        check_call_count(len(calls))
    return calls


def _unbracketed(cursor: Cursor, opener: str | None) -> Iterator[None]:
    yield
    while cursor.take(",") or cursor.peek() == opener:
        yield
