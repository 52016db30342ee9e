"""The keywords that apply subschemas: to the value itself, to its properties or to its items."""

from collections.abc import Iterable, Iterator
from typing import Any

from turnwire_schemas.base import JsonObject
from turnwire_schemas.checking.check import Check, Fault, Node, Rule, Seen, below
from turnwire_schemas.checking.patterns import Pattern
from turnwire_schemas.checking.values import quote


def also(node: Node, *, beside: str | None = None) -> Rule:
    """`$ref`, a member of `allOf`, or a schema that holds only beside a property."""

    def faults(check: Check, value: Any, seen: Seen) -> Iterable[Fault]:
        return check.faults(node, value, seen) if beside is None or beside in value else ()

    return Rule(object if beside is None else dict, faults, same=[node])


def dynamic_reference(anchor: str, default: Node) -> Rule:
    def faults(check: Check, value: Any, seen: Seen) -> Iterable[Fault]:
        return check.faults(check.scope.get(anchor, default), value, seen)

    return Rule(object, faults, native_steps=None)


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

    return Rule(object, faults, same=[test, then, otherwise])


def properties(nodes: dict[str, Node]) -> Rule:
    def faults(check: Check, value: JsonObject, seen: Seen) -> Iterator[Fault]:
        names = min(nodes, value, key=len)
        check.budget.spend(len(names) / 10)
        for name in names:
            if name in nodes and name in value:
                if seen is not None:
                    seen.add(name)
                if found := check.faults(nodes[name], value[name]):
                    yield from below(name, found)

    return Rule(dict, faults, native_steps=0.1, inner=list(nodes.values()))


def other_properties(named: set[str], patterns: dict[Pattern, Node], rest: Node | None) -> Rule:
    """`patternProperties` and `additionalProperties`."""

    def faults(check: Check, value: JsonObject, seen: Seen) -> Iterator[Fault]:
        check.budget.spend(len(value) / 4)
        for name, item in value.items():
            if not patterns and name in named:
                continue
            nodes = [node for each, node in patterns.items() if each.is_in(name, check.budget)]
            for node in nodes or ([rest] if rest and name not in named else []):
                if seen is not None:
                    seen.add(name)
                if found := check.faults(node, item):
                    yield from below(name, found)

    return Rule(dict, faults, None if patterns else 0.1, inner=[rest] if rest else [])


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
    def faults(check: Check, value: list[Any], seen: Seen) -> Iterator[Fault]:
        for index, item in enumerate(value):
            if not (node := first[index] if index < len(first) else rest):
                break
            if seen is not None:
                seen.add(index)
            if found := check.faults(node, item):
                yield from below(index, found)

    return Rule(list, faults, inner=[*first, rest] if rest else first)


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
        for key in value if isinstance(value, dict) else range(len(value)):
            if key not in seen:
                seen.add(key)
                if found := check.faults(node, value[key]):
                    yield from below(key, found)

    return Rule(applies_to, faults, native_steps=None)
