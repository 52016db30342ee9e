"""Reads a tool's arguments from its signature and docstring."""

import ast
import inspect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, get_args, get_type_hints

import griffe
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from turnwire_schemas.base import JsonObject, explain

_CHOICES = re.compile(r"\s*\(choices:\s*(\[.*\])\s*\)", re.IGNORECASE | re.DOTALL)
_SECTION = re.compile(r"^((?:Args|Arguments|Returns|Raises):)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Given to any argument of this type. The model never sees it."""

    call_id: str
    """Unique to the call, and the same for each retry: use it as an idempotency key."""
    conversation_id: str = ""
    client: str = ""
    context: JsonObject = field(default_factory=dict)
    """The fields of the request's `context` that the operator grants this executor."""
    resources: Any = None
    """What the module's `lifespan` yielded."""


@dataclass(frozen=True, slots=True)
class FromContext:
    """In `Annotated`, hides an argument from the model and fills it from the request's context."""

    field: str | None = None
    """The context's field. By default, the argument's name."""


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        _refuse_uncallable(function)
        self.description, self._notes = _read_docstring(function)
        self.required_context: list[str] = []
        self._context_arguments: list[str] = []
        self._from_context: dict[str, str] = {}
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        takes_any = False
        for name, parameter in inspect.signature(function).parameters.items():
            hint = hints.get(name, Any)
            default = ... if parameter.default is parameter.empty else parameter.default
            if parameter.kind is parameter.VAR_KEYWORD:
                takes_any = True
            elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                raise TypeError(f"{name!r} cannot be passed by keyword")
            elif hint is ToolContext or ToolContext in get_args(hint):
                self._context_arguments.append(name)
            else:
                fields[name] = (hint, default)
                if source := _context_field(name, hint):
                    self._from_context[name] = source
                    self.required_context += [source] if default is ... else []
        self._visible = _model({n: f for n, f in fields.items() if n not in self._from_context})
        self._whole = _model(fields, takes_any=takes_any)
        self._names = list(fields)
        self._takes_any = takes_any

    def schema(self) -> JsonObject:
        generated = self._visible.model_json_schema(schema_generator=_WithoutTitles)
        schema = {"type": "object", "properties": {}, **generated}
        schema["additionalProperties"] = self._takes_any
        for name, argument in schema["properties"].items():
            note = self._notes.get(name, "")
            if choices := _CHOICES.search(note):
                _limit(argument, _read_choices(choices[1]))
            if description := _CHOICES.sub("", note).strip():
                argument.setdefault("description", description)
        return schema

    def bind(self, arguments: JsonObject, ctx: ToolContext) -> dict[str, Any]:
        # Whatever the schema lets through, the model never sets an argument that is hidden from it.
        values = {name: v for name, v in arguments.items() if name not in self._from_context}
        values |= {n: ctx.context[f] for n, f in self._from_context.items() if f in ctx.context}
        try:
            bound = self._whole.model_validate(values)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        named = dict(zip(self._names, vars(bound).values(), strict=True))
        return (bound.model_extra or {}) | named | dict.fromkeys(self._context_arguments, ctx)


def _refuse_uncallable(function: Callable[..., Any]) -> None:
    if inspect.isasyncgenfunction(function):
        raise TypeError("it must return its result: one that would `yield` it never runs")
    scope = getattr(function, "__qualname__", "").rpartition(".")[0]
    first = next(iter(inspect.signature(function).parameters), None)
    if first in ("self", "cls") and scope and not scope.endswith("<locals>"):
        raise TypeError(
            f"it is a method, and an executor has no {first!r} to give it. "
            "Declare a bound one at the top of the module: `name = tool(instance.name)`"
        )


def _model(fields: dict[str, Any], *, takes_any: bool = False) -> type[BaseModel]:
    """Arguments go by alias, so that they may have names that pydantic keeps for itself."""
    definitions: dict[str, Any] = {
        f"argument_{number}": (Annotated[hint, Field(alias=name)], default)
        for number, (name, (hint, default)) in enumerate(fields.items())
    }
    config = ConfigDict(extra="allow" if takes_any else "forbid")
    return create_model("Arguments", __config__=config, **definitions)


def _context_field(name: str, hint: Any) -> str | None:
    """The marker may sit anywhere, as in `Annotated[str, FromContext()] | None`."""
    if hint is FromContext or isinstance(hint, FromContext):
        return (isinstance(hint, FromContext) and hint.field) or name
    return next(filter(None, (_context_field(name, part) for part in get_args(hint))), None)


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    text, notes = [], dict[str, str]()
    # griffe sees a section only after a blank line, which many docstrings leave out.
    docstring = _SECTION.sub(r"\n\1", inspect.getdoc(function) or "")
    for section in griffe.Docstring(f"\n{docstring}").parse("google", warnings=False):
        if isinstance(section, griffe.DocstringSectionText):
            text.append(section.value)
        elif isinstance(section, griffe.DocstringSectionParameters):
            notes |= {item.name: " ".join(item.description.split()) for item in section.value}
    return "\n\n".join(text).strip(), notes


def _limit(schema: JsonObject, choices: list[Any]) -> None:
    """Choices apply to the items of a list, and leave an optional argument optional."""
    if schema.get("type") == "array":
        _limit(schema["items"], choices)
    elif "anyOf" in schema:
        for alternative in schema["anyOf"]:
            _limit(alternative, choices)
    elif schema.get("type") != "null":
        schema["enum"] = choices


def _read_choices(text: str) -> list[Any]:
    try:
        return list(json.loads(text) if "'" not in text else ast.literal_eval(text))
    except (ValueError, SyntaxError):
        raise ValueError(f'write choices as a list of literals, like ["a", "b"]: {text}') from None


class _WithoutTitles(GenerateJsonSchema):
    """Titles only repeat names, and every token of a prompt costs."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def generate(self, *args: Any, **kwargs: Any) -> JsonSchemaValue:
        schema = super().generate(*args, **kwargs)
        for part in (schema, *schema.get("$defs", {}).values()):
            part.pop("title", None)
        return schema

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value
