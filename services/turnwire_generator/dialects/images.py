"""Puts a message's images where their placeholders are, as the parts of OpenAI's chat API."""

from collections.abc import Sequence

from turnwire_generator.prompt import Picture
from turnwire_schemas.base import JsonObject
from turnwire_schemas.images import PLACEHOLDER

Content = str | list[JsonObject]


def with_images(text: str, images: Sequence[Picture], *, keeps_marks: bool = False) -> Content:
    """One that has lost its placeholder, to a hook or a cut, comes last.

    With `keeps_marks`, a placeholder stays as its image's label.
    """
    if not images:
        return text
    unplaced = {each.id: each for each in images}
    parts: list[JsonObject] = []
    start = 0
    for mark in PLACEHOLDER.finditer(text):
        if image := unplaced.pop(mark[1], None):
            parts += *_text(text[start : mark.end() if keeps_marks else mark.start()]), _part(image)
            start = mark.end()
    return [*parts, *_text(text[start:]), *map(_part, unplaced.values())]


def _text(text: str) -> list[JsonObject]:
    """Without the line breaks that joined the parts."""
    text = text.removeprefix("\n").removesuffix("\n")
    return [{"type": "text", "text": text}] if text.strip() else []


def _part(image: Picture) -> JsonObject:
    return {"type": "image_url", "image_url": {"url": image.url}}
