"""Messages as chat clients write them. Whichever form comes in, one form is stored."""

import operator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, Json, model_validator

from turnwire_schemas.base import Id, JsonObject, Record
from turnwire_schemas.images import (
    PART_TYPES,
    DataUrl,
    Illustrated,
    Image,
    image_id,
    images_in,
    is_data_url,
    placeholder,
    url_in,
)
from turnwire_schemas.limits import MAX_IMAGES, json_problem
from turnwire_schemas.strict_json import read_value

_TEXT_FIELDS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
"""For each type of part that holds text, the field that it is in."""
_REASONING = ("thinking", "redacted_thinking", "reasoning")
_OTHER_CONTENT = ("text", "parts", "message", "output", "function_call", "audio", "images")
"""Where other APIs put what a message says."""


class TextPart(Record):
    type: Literal["text", "input_text", "output_text"]
    text: str


class ImageUrl(Record):
    url: str
    """A data URL of a PNG, JPEG, GIF or WebP file."""


class ImagePart(Record):
    type: Literal["image_url"]
    image_url: ImageUrl


class WithImages(Record):
    """Takes the images out of a `content` that comes in parts."""

    images: list[DataUrl] = Field(default=[], max_length=MAX_IMAGES, exclude_if=operator.not_)
    """Data URLs. Those among the parts of `content` are moved here, and leave a placeholder."""

    @model_validator(mode="before")
    @classmethod
    def _with_its_images(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        content, given = fields.get("content"), fields.get("images") or []
        if (type(content) is str and "images" not in fields) or not isinstance(given, list):
            return fields
        found = images_in(content) if isinstance(content, str) else _data_urls(content)
        return fields | {"images": [*given, *dict.fromkeys(found)]}


def _as_parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _data_urls(content: Any) -> list[str]:
    return [url for url in map(url_in, _as_parts(content)) if url and is_data_url(url)]


def has_image_parts(content: Any) -> bool:
    """Whether a result is a message's parts, and not data for the model to read as JSON."""
    parts = _as_parts(content)
    return len(parts) <= 4 * MAX_IMAGES and all(map(_is_part, parts)) and any(_data_urls(parts))


def _is_part(part: Any) -> bool:
    if type(part) is dict and part.get("type") in ("text", "input_text", "output_text"):
        return isinstance(part.get("text"), str)
    return isinstance(part, str) or is_data_url(url_in(part))


def joined(content: Any) -> str:
    """One text for all the parts, which knows its images."""
    parts = _as_parts(content)
    text = "\n".join([_text_of(part, position) for position, part in enumerate(parts)])
    return Illustrated.of(text, _data_urls(parts))


def _joined(content: Any) -> Any:
    return joined(content) if isinstance(content, list | Image) else content


def _text_of(part: Any, position: int) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, TextPart):
        return part.text
    if url := url_in(part):
        if not is_data_url(url):
            raise ValueError(f"part {position} is not a data URL, and no image is fetched")
        return placeholder(image_id(url))
    if not isinstance(part, dict):
        raise ValueError(f"part {position} is neither a string nor an object")
    if (kind := str(part.get("type") or "text")) in PART_TYPES:
        raise ValueError(f"part {position} needs a data URL as its `image_url.url`")
    if kind not in _TEXT_FIELDS:
        raise ValueError(f"part {position} is of type {kind[:50]!r}, and only text and images work")
    if not isinstance(text := part.get(_TEXT_FIELDS[kind]), str):
        raise ValueError(f"part {position} needs a string as its `{_TEXT_FIELDS[kind]}`")
    return text


def _from_parts(text: Any) -> BeforeValidator:
    return BeforeValidator(_joined, json_schema_input_type=text | list[TextPart | ImagePart | str])


_Filled = Annotated[str, Field(min_length=1)]
Text = Annotated[str, _from_parts(str)]
"""A string. It may come as a list of parts, which are joined by line breaks."""
FilledText = Annotated[_Filled, _from_parts(_Filled)]


def _read_arguments(arguments: Any) -> Any:
    """Models write no arguments in several ways, and some servers encode them twice."""
    for _ in range(2):
        if isinstance(arguments, str):
            arguments = read_value(arguments, last_key_wins=True) if arguments.strip() else None
    if problem := json_problem(arguments):
        raise ValueError(problem)
    return {} if arguments in (None, []) else arguments


class PastFunction(Record):
    name: str
    arguments: Annotated[
        JsonObject,
        BeforeValidator(
            _read_arguments, json_schema_input_type=JsonObject | Json[JsonObject] | None
        ),
    ] = Field(default_factory=dict)
    """An object, or its JSON text."""

    @model_validator(mode="before")
    @classmethod
    def _loses_no_arguments(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "arguments" not in fields:
            for other in filter(fields.get, ("args", "parameters", "input")):
                raise ValueError(f"it has no `arguments`, and `{other}` is not read")
        return fields


class PastCall(Record):
    id: Id
    function: PastFunction


_Role = Literal["system", "user", "assistant", "tool"]
_DeveloperAsSystem = BeforeValidator(
    lambda role: "system" if role == "developer" else role,
    json_schema_input_type=Literal[_Role, "developer"],
)


class PastMessage(WithImages):
    """An earlier message, in the shape of OpenAI's chat API."""

    role: Annotated[_Role, _DeveloperAsSystem]
    """`developer` is stored as `system`."""
    content: Text | None = None
    """Null is stored as an empty text, or as the message's `refusal`. Reasoning is not stored."""
    tool_calls: list[PastCall] | None = None
    """An assistant's calls. A `tool` message for each must follow, in any order."""
    tool_call_id: Id | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_its_content(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        role, content = fields.get("role"), fields.get("content")
        if role == "assistant" and isinstance(content, list):  # No history keeps reasoning.
            content = [p for p in content if not (type(p) is dict and p.get("type") in _REASONING)]
        if content is None and not fields.get("tool_calls"):
            if other := next(filter(fields.get, _OTHER_CONTENT), None):
                raise ValueError(f"it has no `content` or `tool_calls`, and `{other}` is not read")
            content = fields.get("refusal") or ""
        return fields | {"content": content}

    @model_validator(mode="after")
    def _may_hold_images(self) -> Self:
        if self.images and self.role not in ("user", "tool"):
            raise ValueError("only `user` and `tool` messages may hold images")
        return self


def _with_results_in_order(messages: list[PastMessage]) -> list[PastMessage]:
    """Each call has one result. Chat templates pair them by position, so they are put in order."""
    ordered: list[PastMessage] = []
    waiting: dict[str | None, list[int]] = {}  # The places kept for each id, which may repeat.
    for position, message in enumerate(messages):
        if message.role != "tool":
            if waiting:
                break
            ordered.append(message)
            calls = message.tool_calls or [] if message.role == "assistant" else []
            for place, call in reversed([*enumerate(calls, start=len(ordered))]):
                waiting.setdefault(call.id, []).append(place)
            ordered += [message] * len(calls)
            continue
        if message.tool_call_id is None and len(waiting) > 1:
            raise ValueError(f"message {position} needs a `tool_call_id`")
        if (call_id := message.tool_call_id or next(iter(waiting), None)) not in waiting:
            raise ValueError(f"message {position} is a result that no call asked for")
        ordered[waiting[call_id].pop()] = message.model_copy(update={"tool_call_id": call_id})
        if not waiting[call_id]:
            del waiting[call_id]
    if waiting:
        raise ValueError(f"call {[*waiting][-1]!r} has no result in the messages right after it")
    return ordered


PastMessages = Annotated[list[PastMessage], AfterValidator(_with_results_in_order)]
