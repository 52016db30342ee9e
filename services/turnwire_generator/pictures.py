"""Reads an image's size without decoding it, and takes images out of messages. No I/O.

Only the model's server ever decodes one, so a small file of very many pixels costs nothing here.
"""

import binascii
import io
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from turnwire_generator.prompt import MayHoldImages, Picture, StoredMessage
from turnwire_generator.values import replace
from turnwire_schemas.images import image_id, media_type_of, not_shown, placeholder
from turnwire_schemas.limits import MAX_IMAGE_PIXELS

Load = Callable[[str], str]
"""Gives the data URL of one of a conversation's images, by its id."""

_HEAD = re.compile(r"data:image/[\w.+-]{1,64};base64,")
_TOO_MANY_PIXELS = f"it has more than {MAX_IMAGE_PIXELS} pixels"


class UnusableImageError(ValueError):
    """Its text is a clause, such as "it is broken"."""

    is_too_large = False


class TooManyPixelsError(UnusableImageError):
    is_too_large = True


def measure(url: str) -> Picture:
    """Raises `UnusableImageError`."""
    if not (head := _HEAD.match(url)):
        raise UnusableImageError("its URL does not start with data:image/<type>;base64,")
    try:
        data = binascii.a2b_base64(url[head.end() :], strict_mode=True)
    except ValueError:
        hint = " on one line" if "\n" in url else ""
        raise UnusableImageError(f"its data is not base64{hint}") from None
    if not (media_type := media_type_of(data)):
        raise UnusableImageError("it is not a PNG, JPEG, GIF or WebP image")
    width, height = _size(data, media_type.removeprefix("image/").upper())
    if width * height > MAX_IMAGE_PIXELS:
        raise TooManyPixelsError(_TOO_MANY_PIXELS)
    return Picture(image_id(url), width, height, len(url), url)


def _size(data: bytes, kind: str) -> tuple[int, int]:
    from PIL import Image  # A generator that meets no image never loads it.

    file = io.BytesIO(data)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=[kind]) as image:
            # Pillow finds a PNG or a WebP cut short without decoding it, but not these two.
            if kind == "JPEG" and data.find(b"\xff\xd9", file.tell()) < 0:
                raise EOFError
            if kind == "GIF" and b"\0;" not in data[-1024:]:
                raise EOFError
            image.verify()
            return image.size
    except Image.DecompressionBombError:
        raise TooManyPixelsError(_TOO_MANY_PIXELS) from None
    except Exception:  # Each of its readers fails in its own way.
        raise UnusableImageError(f"it is a {kind} file that is broken or cut short") from None


def usable(text: str, urls: Iterable[str]) -> tuple[str, tuple[Picture, ...]]:
    """Measure a text's images. Each has a placeholder afterwards, or else a note of its flaw."""
    found: list[Picture] = []
    for url in dict.fromkeys(urls):
        try:
            found.append(measure(url))
        except UnusableImageError as flaw:
            text = not_shown(text, image_id(url), str(flaw))
    unplaced = [mark for each in found if (mark := placeholder(each.id)) not in text]
    return "\n".join(filter(None, [text, *unplaced])), tuple(found)


images_of: Callable[[StoredMessage], tuple[Picture, ...]] = attrgetter("images")


def changed(message: StoredMessage, change: Callable[[Picture], Picture]) -> StoredMessage:
    if not (isinstance(message, MayHoldImages) and message.images):
        return message
    return replace(message, images=tuple(map(change, message.images)))


def loaded(message: StoredMessage, load: Load) -> StoredMessage:
    return changed(message, lambda each: each if each.url else replace(each, url=load(each.id)))


def keeping_last(message: StoredMessage, count: int, cause: str) -> StoredMessage:
    """The message with a note in place of each of its other images."""
    if not isinstance(message, MayHoldImages) or (excess := len(message.images) - count) <= 0:
        return message
    text = message.content
    for each in message.images[:excess]:
        text = not_shown(text, each.id, cause)
    return replace(message, content=text, images=message.images[excess:])


def only_latest(messages: Sequence[StoredMessage], count: int, cause: str) -> list[StoredMessage]:
    """The messages with no more than `count` images among them."""
    kept: list[StoredMessage] = []
    for message in reversed(messages):
        kept.append(keeping_last(message, count, cause))
        count -= len(images_of(kept[-1]))
    return kept[::-1]
