"""How images travel: as data URLs beside a text, in which `[image <id>]` marks each one's place.

So whatever reads only the text, such as an event, a hook, a summary or a trace, has a placeholder.
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, StringConstraints

from turnwire_schemas.limits import MAX_IMAGES

ImageId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]
PLACEHOLDER = re.compile(r"\[image ([0-9a-f]{16})\]")
PART_TYPES = ("image_url", "input_image", "image")

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
MEDIA_TYPES = frozenset(_SIGNATURES)


class Image:
    """A picture for the model to see, in a message or in a tool's result.

    Args:
        source: The bytes of a PNG, JPEG, GIF or WebP file, or its `Path`.
    """

    def __init__(self, source: bytes | Path) -> None:
        if not isinstance(source, bytes | bytearray | memoryview | Path):
            raise TypeError(f"Image takes bytes or a Path, not a {type(source).__name__}.")
        data = source.read_bytes() if isinstance(source, Path) else bytes(source)
        # Other bytes are not refused here: a tool that has done its work must not raise.
        self.url = data_url(media_type_of(data) or "image/unknown", base64.b64encode(data).decode())

    def __repr__(self) -> str:
        return placeholder(image_id(self.url))


class Illustrated(str):
    """A text with the data URLs of its placeholders."""

    images: Sequence[str] = ()

    @classmethod
    def of(cls, text: str, images: Sequence[str]) -> Self | str:
        if not images:
            return text
        made = cls(text)
        made.images = [*dict.fromkeys(images)]
        return made


def images_in(text: str) -> list[str]:
    return [*text.images] if isinstance(text, Illustrated) else []


def media_type_of(data: bytes) -> str | None:
    """Only those that model servers and browsers all take."""
    return next((kind for kind, start in _SIGNATURES.items() if start.match(data)), None)


def data_url(media_type: str, encoded: str) -> str:
    return f"data:{media_type};base64,{encoded}"


def image_id(url: str) -> str:
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]


def placeholder(image: str) -> str:
    return f"[image {image}]"


def url_in(part: Any) -> str | None:
    """The URL of an image part, as OpenAI's two APIs, Anthropic's and AG-UI write one."""
    if type(part) is not dict:  # To look into a tool's own mapping would run its code.
        return part.url if isinstance(part, Image) else None
    match part:
        case {"type": "image_url" | "input_image", "image_url": str(url) | {"url": str(url)}}:
            return url
        case {"type": "image", "source": {"type": "url", "url": str(url)}}:
            return url
        case {"type": "image", "source": {"type": "url", "value": str(url)}}:
            return url
        case {"type": "image", "source": {"data": str(data), "media_type": str(kind)}}:
            return data_url(kind, data)
        case {"type": "image", "source": {"value": str(data), "mimeType": str(kind)}}:
            return data_url(kind, data)
    return None


def is_data_url(url: str | None) -> bool:
    return url is not None and url.startswith("data:")


def _only_data(url: str) -> str:
    if not is_data_url(url):
        raise ValueError("an image must be a data URL (data:image/png;base64,…): none is fetched")
    return url


DataUrl = Annotated[str, AfterValidator(_only_data)]


def not_shown(text: str, image: str, cause: str) -> str:
    """Put a note in the place of an image."""
    mark, note = placeholder(image), f"[An image is not shown: {cause}.]"
    return text.replace(mark, note) if mark in text else f"{text}\n{note}"


def withheld(text: str, images: Sequence[str], cause: str) -> str:
    """Put a note in the place of each of these data URLs."""
    for url in images[:MAX_IMAGES]:
        text = not_shown(text, image_id(url), cause)
    return text


def within(text: str, images: Sequence[str], max_bytes: int) -> tuple[str, list[str]]:
    """Keep the images that fit in `max_bytes` with the text, and say what became of the others."""
    kept: list[str] = []
    room = max(0, max_bytes - len(text.encode(errors="replace")))
    if len(images) > MAX_IMAGES:
        text += f"\n[Only the first {MAX_IMAGES} of {len(images)} images are shown.]"
    for url in images[:MAX_IMAGES]:
        if len(url) > room:
            cause = f"it is too large, with {len(url)} bytes as a data URL and room for {room}"
            text = not_shown(text, image_id(url), cause)
        else:
            kept.append(url)
            room -= len(url)
    return text, kept
