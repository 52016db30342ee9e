"""Fits a prompt into a context window. No I/O.

Only the server can count tokens, so sizes here are cautious estimates and its refusal decides.
Old turns go whole, so a call keeps its result, and many at once, so the prompt's start then stays
the same for many steps. The open turn never goes: at worst its tool results are shortened.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from turnwire_generator.prompt import (
    AssistantMessage,
    Prompt,
    StoredMessage,
    Tokens,
    ToolMessage,
    ToolOffer,
    UserMessage,
)

_BYTES_PER_TOKEN = 3
"""English prose has about four, and JSON about three."""
_MOST_BYTES_PER_TOKEN = 8
_MESSAGE_BYTES = 48
"""For a message's role and the markers around it."""
_FORMAT_BYTES = 512
"""For a dialect's words on how to call tools."""
_OUTPUT_TOKENS = 4096
_SHORTEST_RESULT_CHARS = 128
_NOTICE = "\n[Shortened to fit the context window: {shown} of {total} characters are shown.]"


def shrinking(prompt: Prompt, context_tokens: int | None, limit: int | None) -> Iterator[Prompt]:
    """Yield what to send: first the most that should fit, then less after each refusal.

    Args:
        prompt: All that there is to say.
        context_tokens: The window, if it is known.
        limit: The most tokens that the model may write, if there is such a limit.
    """
    if context_tokens is None:
        room = None
    else:
        output = min(limit or _OUTPUT_TOKENS, context_tokens // (2 if limit else 4))
        room = (context_tokens - output) * _BYTES_PER_TOKEN - _preamble_bytes(prompt)

    messages = prompt.messages
    if room is not None and _bytes(messages) > room:
        messages = _latest_turns(messages, room // 2)
    while _open_turn(messages) > 0:
        yield prompt if messages is prompt.messages else replace(prompt, messages=messages)
        messages = _latest_turns(messages, _bytes(messages) // 2)

    shortened = messages
    for shortened in _with_shorter_results(messages):
        if room is None or _bytes(shortened) <= room:
            yield replace(prompt, messages=shortened)
    # Estimates are too rough to fail a turn by, unless it is beyond doubt.
    if context_tokens is not None and room is not None and _bytes(shortened) > room:
        size = _preamble_bytes(prompt) + _bytes(shortened)
        if size <= context_tokens * _MOST_BYTES_PER_TOKEN:
            yield replace(prompt, messages=shortened)


def crowded_out(tokens: Tokens, limit: int | None) -> bool:
    """Whether an answer that was cut off had too little room because the prompt filled the window.

    Servers give one reason for that and for their own output limit. But windows come in
    multiples of 256 tokens, and a prompt and an answer seldom add up to one by chance.
    """
    filled = (tokens.input + tokens.output + 1) % 256 <= 2
    return filled and tokens.output < min(tokens.input // 3, limit or _OUTPUT_TOKENS)


def _open_turn(messages: Sequence[StoredMessage]) -> int:
    for index in range(len(messages) - 1, 0, -1):
        if isinstance(messages[index], UserMessage):
            return index
    return 0


def _latest_turns(messages: Sequence[StoredMessage], room: int) -> Sequence[StoredMessage]:
    """The open turn, and as many whole turns before it as there is room for."""
    start = _open_turn(messages)
    room -= _bytes(messages[start:])
    for index in range(start - 1, 0, -1):
        room -= _message_bytes(messages[index])
        if room < 0:
            break
        if isinstance(messages[index], UserMessage):
            start = index
    return messages[start:]


def _with_shorter_results(messages: Sequence[StoredMessage]) -> Iterator[Sequence[StoredMessage]]:
    """Yield the messages whole, then with results cut at ever smaller powers of two."""
    yield messages
    longest = max((len(m.content) for m in messages if isinstance(m, ToolMessage)), default=0)
    chars = 1 << max(longest - 2 * len(_NOTICE), 0).bit_length()
    while (chars := chars // 2) >= _SHORTEST_RESULT_CHARS:
        yield [_shorten(message, chars) for message in messages]


def _shorten(message: StoredMessage, chars: int) -> StoredMessage:
    if not isinstance(message, ToolMessage) or len(message.content) <= chars + 2 * len(_NOTICE):
        return message
    notice = _NOTICE.format(shown=chars, total=len(message.content))
    return replace(message, content=message.content[:chars] + notice)


def _preamble_bytes(prompt: Prompt) -> int:
    return _MESSAGE_BYTES + _text_bytes(prompt.instructions) + _tool_bytes(prompt.tools)


@lru_cache(maxsize=256)
def _tool_bytes(tools: tuple[ToolOffer, ...]) -> int:
    listed = sum(_MESSAGE_BYTES + len(msgspec.json.encode(tool)) for tool in tools)
    return _FORMAT_BYTES + listed if tools else 0


def _bytes(messages: Sequence[StoredMessage]) -> int:
    return sum(map(_message_bytes, messages))


def _message_bytes(message: StoredMessage) -> int:
    size = _MESSAGE_BYTES + _text_bytes(message.content)
    if isinstance(message, AssistantMessage) and message.calls:
        size += len(msgspec.json.encode(message.calls))
    return size


def _text_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
