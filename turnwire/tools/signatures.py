"""Decides who gives each of a tool's arguments: the model, the request's context, or nobody."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from inspect import Parameter
from types import GenericAlias, UnionType
from typing import (
    Annotated,
    Any,
    NotRequired,
    Required,
    Union,
    Unpack,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import PydanticUserError, WithJsonSchema
from pydantic.fields import FieldInfo

from turnwire.tools.annotations import Annotations
from turnwire.tools.binding import ABSENT, Binder, NotJsonError
from turnwire.tools.callables import POSITIONAL, Target
from turnwire.tools.context import ToolContext, context_field, is_tool_context
from turnwire.tools.docstrings import read_docstring
from turnwire.tools.limits import describe
from turnwire_schemas.base import JsonObject

_CHOICES = re.compile(r"\s*\(choices:\s*(\[.*\])\s*\)", re.IGNORECASE | re.DOTALL)
_NUMBER = Annotated[int | float, WithJsonSchema({"type": "number"})]
_HINT_BY_DEFAULT: dict[type, Any] = {bool: bool, int: _NUMBER, float: _NUMBER}
"""For an argument with no annotation. A default of 2 does not rule out 2.5."""


class Signature:
    """`by_hand` is a schema to offer in place of the one that the annotations give."""

    def __init__(self, target: Target, by_hand: JsonObject | None) -> None:
        self._by_hand = by_hand
        self._extra: Any = ABSENT
        self._context_arguments: list[str] = []
        self._from_context: dict[str, str] = {}
        self._left_at_default: dict[str, Any] = {}
        self.required_context: list[str] = []
        self.positional = _positional(target.parameters)
        offered, filled = [], []
        for parameter in self._resolve(target):
            if is_tool_context(parameter.annotation):
                self._context_arguments.append(parameter.name)
            elif field := context_field(parameter.name, parameter.annotation):
                self._from_context[parameter.name] = field
                self.required_context += [] if _has_default(parameter) else [field]
                filled.append(parameter)
            else:
                offered.append(parameter)
        self._filled = Binder(filled) if filled else None
        try:
            self._offered, self.schema = self._offer(offered)
        except (*NotJsonError, PydanticUserError, TypeError, NameError):
            offered = [each for each in offered if self._can_offer(each)]
            self._offered, self.schema = self._offer(offered)
        self._hidden = target.bound.union(
            self._from_context, self._context_arguments, self._left_at_default
        )
        self.description = self._describe(target.doc, offered)

    def bind(self, arguments: JsonObject, ctx: ToolContext) -> dict[str, Any]:
        # Whatever the schema lets through, the model never sets an argument that is hidden from it.
        bound = self._offered.bind({n: v for n, v in arguments.items() if n not in self._hidden})
        if self._filled:
            fields = self._from_context.items()
            bound |= self._filled.bind({n: ctx.context[f] for n, f in fields if f in ctx.context})
        return bound | self._left_at_default | dict.fromkeys(self._context_arguments, ctx)

    def _resolve(self, target: Target) -> Iterator[Parameter]:
        """Each named argument with its type. `*numbers` is a list, and `Unpack` gives its keys."""
        annotations = Annotations(target.function)
        kinds = [each.kind for each in target.parameters]
        if kinds == [Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD] and self._by_hand is None:
            raise TypeError(
                "its signature names no argument. Give its decorators `functools.wraps`, "
                "or pass `parameters`"
            )
        for parameter in target.parameters:
            hint = self._hint(parameter, annotations)
            if parameter.kind is Parameter.VAR_POSITIONAL:
                if self.positional[-1:] == (f"*{parameter.name}",):
                    hint = GenericAlias(tuple, (hint, ...))
                    yield parameter.replace(
                        kind=Parameter.KEYWORD_ONLY, default=(), annotation=hint
                    )
            elif parameter.kind is not Parameter.VAR_KEYWORD:
                yield parameter.replace(annotation=hint)
            elif get_origin(hint) is Unpack:
                yield from (
                    each for each in _keys(*get_args(hint)) if each.name not in target.bound
                )
            else:
                self._extra = hint if self._by_hand is None else Any

    def _hint(self, parameter: Parameter, annotations: Annotations) -> Any:
        if type(parameter.default).__name__ == "Depends":
            raise TypeError(f"nothing would fill {parameter.name!r}. Bind it with `partial`")
        if parameter.annotation is Parameter.empty and self._by_hand is None:
            return _HINT_BY_DEFAULT.get(type(parameter.default), Any)
        try:
            return annotations.resolve(parameter.annotation)
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            # Of any other argument, the annotation may say that the model must not write it.
            listed = (self._by_hand or {}).get("properties", {})
            if parameter.name in listed or parameter.kind is Parameter.VAR_KEYWORD:
                return Any
            raise TypeError(f"the type of {parameter.name!r} cannot be found: {error}") from None

    def _offer(self, parameters: list[Parameter]) -> tuple[Binder, JsonObject]:
        binder = Binder(parameters, extra=self._extra, is_checked=self._by_hand is None)
        return binder, binder.schema() if self._by_hand is None else self._by_hand

    def _can_offer(self, parameter: Parameter) -> bool:
        """One that no JSON can stand for, such as a connection, keeps its default."""
        try:
            Binder([parameter], is_checked=True).schema()
        except NotJsonError:
            if not _has_default(parameter) or isinstance(parameter.default, FieldInfo):
                raise TypeError(
                    f"a model cannot write {parameter.name!r}, as JSON cannot hold its type, "
                    f"{parameter.annotation}. Give it a default, or bind it with `partial`"
                ) from None
            if parameter.default is not ABSENT:
                self._left_at_default[parameter.name] = parameter.default
            return False
        except (PydanticUserError, TypeError, NameError) as error:
            cause = getattr(error, "message", error)
            raise TypeError(f"{parameter.name!r} cannot be used: {cause}") from None
        return True

    def _describe(self, doc: str, offered: list[Parameter]) -> str:
        """Move each argument's note into the schema, and return the rest of the docstring."""
        if self._by_hand is not None:  # It is offered as it is, so its arguments keep their notes.
            return read_docstring(doc, self._hidden)[0]
        properties = self.schema["properties"]
        names = {each.name: key for each, key in zip(offered, properties, strict=False)}
        description, notes = read_docstring(doc, {*names, *self._hidden})
        for parameter in offered:
            argument = properties.get(names.get(parameter.name), {})
            for note in (*_texts(parameter.annotation), notes.get(parameter.name, "")):
                if choices := _CHOICES.search(note):
                    _limit(argument, _read_choices(choices[1]))
                describe(argument, _CHOICES.sub("", note).strip())
        return description


def _positional(parameters: list[Parameter]) -> tuple[str, ...]:
    """The arguments to pass by position. A bare `*args` says nothing of what it takes."""
    for each in parameters:
        is_bare = each.annotation in (Parameter.empty, Any, "Any") and each.name in ("args", "_")
        if each.kind is Parameter.VAR_POSITIONAL and not is_bare:
            return (*[p.name for p in parameters if p.kind in POSITIONAL], f"*{each.name}")
    return tuple(each.name for each in parameters if each.kind is Parameter.POSITIONAL_ONLY)


def _has_default(parameter: Parameter) -> bool:
    if isinstance(parameter.default, FieldInfo):
        return not parameter.default.is_required()
    return parameter.default is not Parameter.empty and parameter.default is not ...


def _keys(typed_dict: Any) -> Iterator[Parameter]:
    for name, hint in get_type_hints(typed_dict, include_extras=True).items():
        # With postponed annotations, `__required_keys__` overlooks these two.
        is_required = name in typed_dict.__required_keys__
        if (marker := get_origin(hint)) in (Required, NotRequired):
            is_required, hint = marker is Required, get_args(hint)[0]
        default = Parameter.empty if is_required else ABSENT
        yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def _texts(hint: Any) -> Iterator[str]:
    """The text of `Annotated[str, "text"]` and of `Doc("text")`, also if they are optional."""
    if get_origin(hint) is Annotated:
        texts = (getattr(each, "documentation", each) for each in hint.__metadata__)
        yield from (inspect.cleandoc(text) for text in texts if isinstance(text, str))
    if get_origin(hint) in (Annotated, Union, UnionType):
        for part in get_args(hint):
            yield from _texts(part)


def _limit(schema: JsonObject, choices: list[Any]) -> None:
    """Choices apply to the items of a list, and leave an optional argument optional."""
    if schema.get("type") == "array":
        _limit(schema.setdefault("items", {}), choices)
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
