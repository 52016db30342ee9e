"""Asks a model with as many of a prompt's images as its server takes.

The images of a message that has had no answer yet are needed: without them it fails. All others
make way, the oldest first, so no image can fail a later step or turn.
"""

import re
from collections.abc import Awaitable, Callable

from turnwire_generator.models.errors import ModelError
from turnwire_generator.pictures import images_of, only_latest
from turnwire_generator.prompt import Answer, AssistantMessage, Prompt, UserMessage
from turnwire_generator.values import replace
from turnwire_schemas.events import ErrorCode

_ABOUT_IMAGES = re.compile(r"image|vision|multi.?modal|mmproj", re.IGNORECASE)
_BLIND = re.compile(
    r"not a multi.?modal model|missing data required for image|only supported by certain models"
    r"|(image|vision|multi.?modal)[\w ]{0,20} not supported|not support (image|vision|multi)",
    re.IGNORECASE,
)
_LIMIT = re.compile(r"[Aa]t most (\d{1,6}) image")
_TOO_LARGE = "The model server answered 413"


async def ask_with_images(
    ask: Callable[[Prompt], Awaitable[Answer]],
    prompt: Prompt,
    blindness: str | None,
    *,
    may_repeat: Callable[[], bool],
) -> Answer:
    count = total = sum(len(images_of(each)) for each in prompt.messages)
    needed = _needed(prompt)
    if blindness:
        if needed:
            cause = f"This message has an image, and the model cannot see: {blindness}."
            raise ModelError(ErrorCode.INVALID_REQUEST, cause)
        count = 0
    while True:
        try:
            answer = await ask(with_latest_images(prompt, count))
        except ModelError as error:
            if not (count and may_repeat() and _may_blame_images(error)):
                raise
            if count <= needed:
                cause = f"The model did not take this message with its images. {error}"
                raise ModelError(ErrorCode.MODEL_ERROR, cause) from None
            count = max(_fewer(count, str(error)), needed)
        else:
            adapted = {**(answer.adapted or {}), "images": count}
            return answer if count == total else replace(answer, adapted=adapted)


def with_latest_images(prompt: Prompt, count: int) -> Prompt:
    return replace(prompt, messages=only_latest(prompt.messages, count, "the model cannot take it"))


def _needed(prompt: Prompt) -> int:
    count = 0
    for message in reversed(prompt.messages):
        count += len(images_of(message))
        if type(message) is UserMessage:
            return count if message.images else 0
        if type(message) is AssistantMessage:
            break
    return 0


def _may_blame_images(error: ModelError) -> bool:
    """Ollama and llama.cpp refuse an image with a 500, which would be tried again for ever."""
    if error.is_overflow:
        return str(error).startswith(_TOO_LARGE)
    if error.retryable:
        return bool(_ABOUT_IMAGES.search(error.said))
    return bool(error.said or _ABOUT_IMAGES.search(str(error)))


def _fewer(count: int, refusal: str) -> int:
    if stated := _LIMIT.search(refusal):
        return min(int(stated[1]), count - 1)
    return 0 if _BLIND.search(refusal) else count // 2
