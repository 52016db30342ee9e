"""The keywords that look at a value itself, with no subschema."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jsonschema_rs
from jsonschema_rs import Draft4, Draft6, Draft7

from turnwire_schemas.base import JsonObject
from turnwire_schemas.checking.budget import Budget
from turnwire_schemas.checking.check import Check, Fault, FaultKind, Rule, Seen
from turnwire_schemas.checking.document import DRAFTS
from turnwire_schemas.checking.formats import FORMATS, UNCHECKED
from turnwire_schemas.checking.patterns import Pattern
from turnwire_schemas.checking.values import (
    TYPE_NAMES,
    arithmetic_steps,
    identity,
    is_extreme,
    quote,
)
from turnwire_schemas.checking.wording import NoneOf

_LENGTHS = {
    "minLength": (str, "is shorter than {} characters"),
    "maxLength": (str, "is longer than {} characters"),
    "minItems": (list, "has less than {} items"),
    "maxItems": (list, "has more than {} items"),
    "minProperties": (dict, "has less than {} properties"),
    "maxProperties": (dict, "has more than {} properties"),
}
_ARITHMETIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_FORMATS = ("format", "contentEncoding", "contentMediaType")


def assertions(
    schema: JsonObject, draft: int, budget: Budget, pattern: Callable[[str], Pattern]
) -> Iterator[Rule]:
    if "type" in schema:
        yield _type(schema["type"], draft, options_of(schema, draft))
    if "const" in schema and draft >= Draft6:
        yield _one_of([schema["const"]], budget)
    if "enum" in schema:
        yield _one_of(schema["enum"], budget)
    for keyword, limit in schema.items():
        if keyword in _LENGTHS:
            yield _length(keyword, limit)
    if not schema.keys().isdisjoint(_ARITHMETIC):
        yield _arithmetic({k: schema[k] for k in _ARITHMETIC if k in schema}, draft)
    if draft <= Draft7 and not schema.keys().isdisjoint(_FORMATS):
        yield _strict_format({k: schema[k] for k in _FORMATS if k in schema}, draft)
    elif "format" in schema:
        yield _format(schema["format"])
    if "pattern" in schema:
        yield _pattern(pattern(schema["pattern"]))
    if schema.get("uniqueItems"):
        yield Rule(
            list, _asserting(_are_distinct, lambda: "has non-unique elements"), native_steps=None
        )


def nothing() -> Rule:
    """The schema `false`."""
    return Rule(object, _asserting(lambda *_: False, lambda: "is not allowed"))


def required(names: list[str], declared: Iterable[str] = (), *, beside: str | None = None) -> Rule:
    known = {*names, *declared}

    def faults(check: Check, value: JsonObject, _: Seen) -> Iterable[Fault]:
        if beside is not None and beside not in value:
            return ()
        check.budget.spend(len(known) / 10)
        # An object with none of the known properties is as good as of another type.
        kind: FaultKind = "type" if value.keys().isdisjoint(known) else "other"
        return (_missing(name, kind) for name in names if name not in value)

    return Rule(dict, faults, native_steps=(1 + len(names)) / 30)


def _missing(name: str, kind: FaultKind) -> Fault:
    return Fault(lambda: f"{quote(name)} is a required property", (), kind)


def _asserting(
    holds: Callable[[Any, Budget], bool], complaint: Callable[[], str], kind: FaultKind = "other"
) -> Callable[[Check, Any, Seen], Iterable[Fault]]:
    def faults(check: Check, value: Any, _: Seen) -> Iterable[Fault]:
        if holds(value, check.budget):
            return ()
        return [Fault(lambda: f"{quote(value)} {complaint()}", (), kind)]

    return faults


def options_of(schema: JsonObject, draft: int) -> list[Any]:
    return [schema["const"]] if "const" in schema and draft >= Draft6 else schema.get("enum", [])


def _type(named: str | list[str], draft: int, options: list[Any]) -> Rule:
    """Where there are options, it is no help to be told only their type."""
    names = [named] if isinstance(named, str) else named
    allowed = {*names, "integer"} if "number" in names else set(names)
    takes_whole_floats = "integer" in allowed and draft != Draft4
    options = [option for option in options if TYPE_NAMES[type(option)] in allowed]

    def faults(check: Check, value: Any, _: Seen) -> Iterable[Fault]:
        name = TYPE_NAMES[type(value)]
        if name in allowed or (takes_whole_floats and name == "number" and value.is_integer()):
            return ()
        return [Fault(NoneOf(value, check.budget, () if options else names, options), (), "type")]

    return Rule(object, faults)


def _one_of(options: list[Any], budget: Budget) -> Rule:
    allowed = {identity(option, budget) for option in options}
    types = set(map(type, options))

    def faults(check: Check, value: Any, _: Seen) -> Iterable[Fault]:
        may_fit = not isinstance(value, list | dict) or type(value) in types
        if may_fit and identity(value, check.budget) in allowed:
            return ()
        return [Fault(NoneOf(value, check.budget, options=options), (), "constant")]

    native_steps: float | None = 0.1 if types <= {str} else 2 * len(options)
    if types & {list, dict} or any(map(is_extreme, options)):
        native_steps = None
    return Rule(object, faults, native_steps)


def _length(keyword: str, limit: int) -> Rule:
    applies_to, complaint = _LENGTHS[keyword]
    is_least = keyword.startswith("min")

    def holds(value: Any, _: Budget) -> bool:
        return len(value) >= limit if is_least else len(value) <= limit

    return Rule(applies_to, _asserting(holds, lambda: complaint.format(limit)))


def _pattern(pattern: Pattern) -> Rule:
    faults = _asserting(pattern.is_in, lambda: f"does not match {quote(pattern.source)}")
    return Rule(str, faults, native_steps=None)


def _are_distinct(items: list[Any], budget: Budget) -> bool:
    return len({identity(item, budget) for item in items}) == len(items)


def _arithmetic(keywords: JsonObject, draft: int) -> Rule:
    own_steps = sum(map(arithmetic_steps, keywords.values()))
    faults = _natively(keywords, draft, lambda n: own_steps + len(keywords) * arithmetic_steps(n))
    is_slow = any(map(is_extreme, keywords.values()))
    return Rule((int, float), faults, native_steps=None if is_slow else own_steps)


def _format(name: str) -> Rule:
    fits, example, steps = FORMATS.get(name, UNCHECKED)

    def holds(text: str, budget: Budget) -> bool:
        budget.spend(steps + len(text) / 100)
        return fits(text)

    def complaint() -> str:
        return f"is not in the format {quote(name)}, as {quote(example)} is"

    return Rule(str, _asserting(holds, complaint, "format"), native_steps=steps)


def _strict_format(keywords: JsonObject, draft: int) -> Rule:
    is_regex = keywords.get("format") == "regex"

    def steps(text: str) -> float:
        return 2 + (len(text) + len(text) ** 2 / 20_000 if is_regex else len(text) / 20)

    faults = _natively(keywords, draft, steps, "format")
    return Rule(str, faults, native_steps=None if is_regex else 2)


def _natively(
    keywords: JsonObject, draft: int, steps: Callable[[Any], float], kind: FaultKind = "other"
) -> Callable[[Check, Any, Seen], Iterable[Fault]]:
    """Have jsonschema_rs check a number or a string."""
    schema = {"$schema": DRAFTS[draft], **keywords}
    compiled: jsonschema_rs.Validator | None = None

    def faults(check: Check, value: Any, _: Seen) -> Iterable[Fault]:
        nonlocal compiled
        check.budget.spend(steps(value))
        native = compiled = compiled or jsonschema_rs.validator_for(schema)
        if native.is_valid(value):
            return ()
        return [Fault(lambda: next(native.iter_errors(value)).message, (), kind)]

    return faults
