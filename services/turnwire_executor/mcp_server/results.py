"""Words an MCP tool's result for the model. It reads the raw JSON, so no odd part can fail it."""

import base64
import json
from contextlib import suppress
from typing import Any

from turnwire_schemas.base import JsonObject
from turnwire_schemas.images import (
    MEDIA_TYPES,
    Illustrated,
    data_url,
    image_id,
    images_in,
    placeholder,
)


def as_text(result: JsonObject) -> str:
    """The text knows its images."""
    content = result.get("content") or []
    texts = [_block(each) for each in (content if isinstance(content, list) else [content])]
    structured = result.get("structuredContent")
    if structured is not None and not _is_among(structured, texts):
        texts.append(_json(structured))
    images = [url for text in texts for url in images_in(text)]
    return Illustrated.of("\n".join(filter(None, texts)), images)


def _block(block: Any) -> str:
    match block:
        case str(text) | {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "text"} if block.get("text") is None:
            return ""
        case {"type": "image", "data": str(data), "mimeType": str(kind)}:
            return _image(kind, data)
        case {"resource": {"blob": str(blob), **resource}}:
            return _blob(blob, resource)
        case {"type": "image" | "audio" as kind}:
            return _placeholder(kind, block.get("mimeType"))
        case {"type": "resource_link", "uri": str(uri)}:
            about = (block.get(key) for key in ("title", "name", "description"))
            return " ".join([f"[{uri}]", *(str(each) for each in about if each)])
        case _:
            return _json(block)


def _blob(blob: str, resource: dict[Any, Any]) -> str:
    kind = str(resource.get("mimeType") or "")
    if kind in MEDIA_TYPES:
        return _image(kind, blob)
    if kind.startswith("text/") or kind.endswith(("json", "xml")):
        with suppress(ValueError):
            return base64.b64decode(blob, validate=True).decode()
    return _placeholder(resource.get("uri", "file"), kind)


def _image(media_type: str, data: str) -> str:
    url = data_url(media_type, "".join(data.split()))  # Some encoders break their lines.
    return Illustrated.of(placeholder(image_id(url)), [url])


def _placeholder(what: object, media_type: object) -> str:
    return f"[{what} ({media_type}), not shown]" if media_type else f"[{what}, not shown]"


def _is_among(structured: Any, texts: list[str]) -> bool:
    """Servers should repeat it as text. Some wrap a value in `result`, with a block per item."""
    if any(_spells(text, structured) for text in texts):
        return True
    if not isinstance(structured, dict) or structured.keys() != {"result"}:
        return False
    value = structured["result"]
    if isinstance(value, list) and value and len(value) == len(texts):
        return all(map(_spells, texts, value)) or _spells(texts[0], value)
    return any(_spells(text, value) for text in texts)


def _spells(text: str, value: Any) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(text == value or json.loads(text) == value)
    return False


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def progress_note(progress: float, total: float | None, message: str | None) -> str:
    """Word a progress notification, as in `Copying (3 of 10)`."""
    if not total:
        return message or f"{progress:.12g}"
    count = f"{progress:.12g} of {total:.12g}"
    return f"{message} ({count})" if message else count
