"""The keywords that apply subschemas: to the value itself, to its properties or to its items."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import Any

from turnwire_schemas.base import JsonObject
from turnwire_schemas.checking.check import Check, Convert, Fault, Key, Node, Rule, Seen
from turnwire_schemas.checking.patterns import Pattern
from turnwire_schemas.checking.values import quote

Parts = Iterable[tuple[Key, Node]]


def also(node: Node, *, beside: str | None = None) -> Rule:
    """`$ref`, a member of `allOf`, or a schema that holds only beside a property."""

    def faults(check: Check, value: Any, seen: Seen) -> Iterable[Fault]:
        return check.faults(node, value, seen) if beside is None or beside in value else ()

    def converted(_: Check, value: Any, convert: Convert) -> Any:
        return convert(node, value) if beside is None or beside in value else value

    return Rule(object if beside is None else dict, faults, same=[node], convert=converted)


def dynamic_reference(anchor: str, default: Node) -> Rule:
    def faults(check: Check, value: Any, seen: Seen) -> Iterable[Fault]:
        return check.faults(check.scope.get(anchor, default), value, seen)

    def converted(check: Check, value: Any, convert: Convert) -> Any:
        return convert(check.scope.get(anchor, default), value)

    return Rule(object, faults, native_steps=None, convert=converted)


def negation(node: Node, schema: Any) -> Rule:
    def faults(check: Check, value: Any, _: Seen) -> Iterable[Fault]:
        if check.first_fault(node, value):
            return ()
        return [Fault(lambda: f"{quote(value)} must not fit {quote(schema)}")]

    return Rule(object, faults, same=[node])


def condition(test: Node, then: Node, otherwise: Node) -> Rule:
    def faults(check: Check, value: Any, seen: Seen) -> Iterable[Fault]:
        chosen = otherwise if check.first_fault(test, value, seen) else then
        return check.faults(chosen, value, seen)

    def converted(check: Check, value: Any, convert: Convert) -> Any:
        return convert(otherwise if check.first_fault(test, value) else then, value)

    return Rule(object, faults, same=[test, then, otherwise], convert=converted)


def properties(nodes: dict[str, Node], defaults: JsonObject) -> Rule:
    """`defaults` has the properties that may be left out, with null for an unknown default."""

    def faults(check: Check, value: JsonObject, seen: Seen) -> Iterator[Fault]:
        names = min(nodes, value, key=len)
        check.budget.spend(len(names) / 10)
        parts = ((name, nodes[name]) for name in names if name in nodes and name in value)
        return _faults_below(check, value, parts, seen)

    def is_left_out(check: Check, name: str, item: Any) -> bool:
        is_blank = name in defaults and (item is None or item == defaults[name] == "")
        return is_blank and name in nodes and check.first_fault(nodes[name], item) is not None

    def converted(check: Check, value: JsonObject, convert: Convert) -> Any:
        check.budget.spend(len(value) / 4)
        kept = {name: item for name, item in value.items() if not is_left_out(check, name, item)}
        parts = [(name, nodes[name]) for name in kept if name in nodes]
        return _with_converted(value if len(kept) == len(value) else kept, parts, convert)

    return Rule(dict, faults, 0.1, inner=list(nodes.values()), convert=converted)


def other_properties(named: set[str], patterns: dict[Pattern, Node], rest: Node | None) -> Rule:
    """`patternProperties` and `additionalProperties`."""

    def parts(check: Check, value: JsonObject) -> Iterator[tuple[str, Node]]:
        check.budget.spend(len(value) / 4)
        for name in value:
            if patterns or name not in named:
                nodes = [node for each, node in patterns.items() if each.is_in(name, check.budget)]
                for node in nodes or ([rest] if rest and name not in named else []):
                    yield name, node

    return _on_parts(dict, parts, None if patterns else 0.1, [rest] if rest else [])


def unexpected(what: str) -> Node:
    """What `false` means for additional or unevaluated properties and items."""
    faults = [Fault(lambda: f"this {what} is not allowed")]
    return Node([Rule(object, lambda *_: faults)])


def property_names(node: Node) -> Rule:
    def faults(check: Check, value: JsonObject, _: Seen) -> Iterator[Fault]:
        for name in value:
            yield from check.faults(node, name)

    return Rule(dict, faults, inner=[node])


def items(first: list[Node], rest: Node | None) -> Rule:
    def parts(_: Check, value: list[Any]) -> Iterator[tuple[int, Node]]:
        return zip(range(len(value)), chain(first, repeat(rest) if rest else ()), strict=False)

    return _on_parts(list, parts, 0.05, [*first, rest] if rest else first)


def _on_parts(
    applies_to: type,
    parts: Callable[[Check, Any], Parts],
    native_steps: float | None,
    inner: list[Node],
) -> Rule:
    def faults(check: Check, value: Any, seen: Seen) -> Iterator[Fault]:
        return _faults_below(check, value, parts(check, value), seen)

    def converted(check: Check, value: Any, convert: Convert) -> Any:
        check.budget.spend(len(value) / 10)
        return _with_converted(value, parts(check, value), convert)

    return Rule(applies_to, faults, native_steps, inner=inner, convert=converted)


def _faults_below(check: Check, value: Any, parts: Parts, seen: Seen) -> Iterator[Fault]:
    """The faults of some properties or items, as faults of the value that holds them."""
    for key, node in parts:
        if seen is not None:
            seen.add(key)
        for describe, path, kind in check.faults(node, value[key]):
            yield Fault(describe, (key, *path), kind)


def _with_converted(value: Any, parts: Parts, convert: Convert) -> Any:
    result = value
    for key, node in parts:
        if (part := convert(node, result[key])) is not result[key]:
            result = value.copy() if result is value else result
            result[key] = part
    return result


def contains(node: Node, least: int, most: int | None, *, evaluates: bool) -> Rule:
    def faults(check: Check, value: list[Any], seen: Seen) -> Iterator[Fault]:
        fitting = [index for index, item in enumerate(value) if not check.first_fault(node, item)]
        if seen is not None and evaluates:
            seen.update(fitting)
        count = len(fitting)
        if count < least or (most is not None and count > most):
            wanted = f"at least {least}" if count < least else f"at most {most}"
            yield Fault(lambda: f"{count} items fit the schema of `contains`, and {wanted} must")

    return Rule(list, faults, inner=[node])


def unevaluated(applies_to: type, node: Node) -> Rule:
    def faults(check: Check, value: Any, seen: Seen) -> Iterator[Fault]:
        assert seen is not None
        check.budget.spend(len(value) / 10)
        keys = value if isinstance(value, dict) else range(len(value))
        return _faults_below(check, value, ((key, node) for key in keys if key not in seen), seen)

    return Rule(applies_to, faults, native_steps=None)
