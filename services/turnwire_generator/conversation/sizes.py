"""How many bytes of a prompt a message takes, and how it is cut down to fewer."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from turnwire_generator.pictures import images_of, keeping_last
from turnwire_generator.prompt import (
    AssistantMessage,
    MayHoldImages,
    Picture,
    StoredMessage,
    ToolCall,
    ToolOffer,
)
from turnwire_generator.values import replace
from turnwire_schemas.limits import first_bytes

BYTES_PER_TOKEN = 3
"""English prose has about four, and JSON about three."""
_BESIDE_IMAGES = 256
_MESSAGE_BYTES = 48
"""For a message's role and the markers around it."""
_FORMAT_BYTES = 512
"""For a dialect's words on how to call tools."""
_NOTICE = "\n[Shortened to fit the context window: {shown} of {total} characters are shown.]"


def size_of(messages: Iterable[StoredMessage]) -> int:
    return sum(map(message_size, messages))


def message_size(message: StoredMessage) -> int:
    size = text_size(message.content)
    if isinstance(message, AssistantMessage) and message.calls:
        size += len(msgspec.json.encode(message.calls))
    elif isinstance(message, MayHoldImages) and message.images:
        size += _images_size(message.images)
    return size


def _images_size(images: Iterable[Picture]) -> int:
    return BYTES_PER_TOKEN * sum(image.tokens for image in images)


def text_size(text: str) -> int:
    """The size of a message that holds only this text."""
    return _MESSAGE_BYTES + (len(text) if text.isascii() else len(text.encode()))


@lru_cache(maxsize=256)
def tools_size(tools: tuple[ToolOffer, ...]) -> int:
    listed = sum(_MESSAGE_BYTES + len(msgspec.json.encode(tool)) for tool in tools)
    return _FORMAT_BYTES + listed if tools else 0


def shortened(message: StoredMessage, size: int) -> StoredMessage:
    """Cut a message's text to `size`, and likewise each argument of its calls.

    Its images count too. They stay for as long as a little of the text can.
    """
    if images := images_of(message):
        room = size - min(text_size(message.content), _BESIDE_IMAGES)
        count = sum(_images_size(images[at:]) <= room for at in range(len(images)))
        message = keeping_last(message, count, "it does not fit the context window")
        size -= _images_size(images_of(message))
    message = replace(message, content=_cut(message.content, size))
    if isinstance(message, AssistantMessage):
        return replace(message, calls=tuple(_cut_arguments(call, size) for call in message.calls))
    return message


def _cut_arguments(call: ToolCall, size: int) -> ToolCall:
    arguments = dict(call.arguments)
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        if text_size(text) > size:
            arguments[name] = _cut(text, size)
    return replace(call, arguments=arguments)


def _cut(text: str, size: int) -> str:
    if text_size(text) <= size:
        return text
    kept = size - text_size(_NOTICE.format(shown=len(text), total=len(text)))
    start = first_bytes(text, kept)
    return start + _NOTICE.format(shown=len(start), total=len(text))
