"""Turns a schema into a graph of rules, with one node for each subschema that can be reached."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from jsonschema_rs import Draft6, Draft7, Draft201909, Draft202012

from turnwire_schemas.base import JsonObject
from turnwire_schemas.checking import applicators, unions
from turnwire_schemas.checking.assertions import assertions, nothing, required
from turnwire_schemas.checking.budget import Budget, TooCostlyError
from turnwire_schemas.checking.check import MAX_NESTED_SCHEMAS, Node, Rule
from turnwire_schemas.checking.document import RECURSIVE_ANCHOR, Document, Resource
from turnwire_schemas.checking.formats import FORMATS, UNCHECKED
from turnwire_schemas.checking.patterns import Pattern
from turnwire_schemas.checking.tags import find_tags

_MAX_NATIVE_DEPTH = 40
_DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")
_UNEVALUATED = (("unevaluatedProperties", dict, "property"), ("unevaluatedItems", list, "item"))


class Graph:
    """Raises `ValueError` if the schema is invalid, or `budget` runs out."""

    def __init__(self, schema: JsonObject, budget: Budget) -> None:
        self._nodes: dict[int, Node] = {}
        self._document, self._budget = Document(schema, budget), budget
        self._anchors: dict[Resource, dict[str, Node]] = {}
        self._pattern = cache(partial(Pattern, budget=budget))
        self.formats: dict[str, Callable[[str], bool]] = {}
        """What jsonschema_rs must use in place of its own checks, to reach the same verdicts."""
        self._pending: list[JsonObject] = []
        self.root = self._node(schema)
        while self._pending:
            self._fill(self._pending.pop())
        if any(node.is_referenced for node in self._nodes.values()):
            self._check_chains()

    def __del__(self) -> None:
        """Nodes form cycles, and hold native memory, which never prompts the collector."""
        for node in self._nodes.values():
            node.rules.clear()

    def native_steps(self) -> float:
        """The most that jsonschema_rs could spend on each part of a value. It may be infinite."""
        if self._document.names_its_parts:  # It might take a name to mean another part.
            return math.inf
        known: dict[Node, float] = {}

        def steps(node: Node, depth: int) -> float:
            if node not in known:
                known[node] = math.inf  # If it is met again on the way, the schema is recursive.
                if depth < _MAX_NATIVE_DEPTH:
                    known[node] = sum(rule_steps(rule, depth + 1) for rule in node.rules)
            return known[node]

        def rule_steps(rule: Rule, depth: int) -> float:
            if rule.native_steps is None:
                return math.inf
            inner = max([steps(node, depth) for node in rule.inner], default=0)
            return rule.native_steps + inner + sum(steps(node, depth) + 0.02 for node in rule.same)

        return steps(self.root, 0)

    def _check_chains(self) -> None:
        """Refuse references that go round, or on and on, without going into the value."""
        edges = {n: [m for rule in n.rules for m in rule.same] for n in self._nodes.values()}
        lengths: dict[Node, int] = {}
        try:
            for node in TopologicalSorter({n: e for n, e in edges.items() if e}).static_order():
                lengths[node] = 1 + max([lengths[each] for each in edges[node]], default=0)
        except CycleError:
            raise ValueError("its $refs go round in a circle") from None
        if max(lengths.values(), default=0) > MAX_NESTED_SCHEMAS:
            raise TooCostlyError(f"its $refs chain over {MAX_NESTED_SCHEMAS} subschemas")

    def _node(self, schema: JsonObject | bool) -> Node:
        if id(schema) not in self._nodes:
            self._nodes[id(schema)] = Node([nothing()] if schema is False else [])
            if isinstance(schema, dict):
                self._pending.append(schema)
        return self._nodes[id(schema)]

    def _referenced(self, schema: JsonObject | bool) -> Node:
        node = self._node(schema)
        node.is_referenced = True
        return node

    def _rest(self, schema: JsonObject | bool | None, what: str) -> Node | None:
        if schema is None:
            return None
        return applicators.unexpected(what) if schema is False else self._node(schema)

    def _fill(self, schema: JsonObject) -> None:
        node, home = self._node(schema), self._document.home(schema)
        if home not in self._anchors:
            self._budget.spend(len(home.dynamic_anchors))
            self._anchors[home] = {n: self._referenced(s) for n, s in home.dynamic_anchors.items()}
        node.dynamic_anchors = self._anchors[home]
        if home.draft <= Draft7 and "$ref" in schema:
            node.rules += self._references(schema, home)
            return
        node.rules += assertions(schema, home.draft, self._budget, self._pattern)
        if home.draft > Draft7 and isinstance(name := schema.get("format"), str):
            self.formats[name] = FORMATS.get(name, UNCHECKED).fits
        node.rules += self._for_objects(schema, home.draft)
        node.rules += self._for_arrays(schema, home.draft)
        node.rules += self._references(schema, home)
        node.rules += self._combinations(schema, home.draft)
        for keyword, applies_to, what in _UNEVALUATED if home.draft >= Draft201909 else ():
            if rest := self._rest(schema.get(keyword), what):
                node.rules.append(applicators.unevaluated(applies_to, rest))
                node.needs_seen = True
        self._budget.spend(5 + 5 * len(node.rules))

    def _references(self, schema: JsonObject, home: Resource) -> Iterator[Rule]:
        if "$ref" in schema:
            yield applicators.also(self._referenced(self._document.resolve(schema["$ref"], home)))
        keyword = {Draft201909: "$recursiveRef", Draft202012: "$dynamicRef"}.get(home.draft)
        if keyword in schema:
            target = self._document.resolve(reference := schema[keyword], home)
            anchor = reference.partition("#")[2] if keyword == "$dynamicRef" else RECURSIVE_ANCHOR
            anchors = self._document.home(target).dynamic_anchors if type(target) is dict else {}
            if anchors.get(anchor) is target:
                yield applicators.dynamic_reference(anchor, self._referenced(target))
            else:
                yield applicators.also(self._referenced(target))

    def _combinations(self, schema: JsonObject, draft: int) -> Iterator[Rule]:
        for part in schema.get("allOf", ()):
            yield applicators.also(self._node(part))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                yield self._union(schema[keyword], only_one=keyword == "oneOf")
        if "not" in schema:
            yield applicators.negation(self._node(schema["not"]), schema["not"])
        if "if" in schema and draft >= Draft7:
            parts = (schema.get(keyword, True) for keyword in ("if", "then", "else"))
            yield applicators.condition(*map(self._node, parts))

    def _union(self, parts: list[JsonObject | bool], *, only_one: bool) -> Rule:
        nodes = list(map(self._node, parts))
        if tags := find_tags(parts, self._document, self._budget):
            return unions.tagged(nodes, tags, only_one=only_one)
        return unions.alternatives(nodes, only_one=only_one)

    def _for_objects(self, schema: JsonObject, draft: int) -> Iterator[Rule]:
        named = schema.get("properties", {})
        needed = set(schema.get("required", ()))
        defaults = {name: _default(part) for name, part in named.items() if name not in needed}
        # A tag comes first: it rules out the other kinds of a union at once, and for that reason.
        tags = {name: self._node(part) for name, part in named.items() if _is_tag(part)}
        if tags:
            yield applicators.properties(tags, defaults)
        if "required" in schema:
            yield required(schema["required"], named)
        if len(named) > len(tags):
            others = {name: self._node(part) for name, part in named.items() if name not in tags}
            yield applicators.properties(others, defaults)
        rest = self._rest(schema.get("additionalProperties"), "property")
        if rest or "patternProperties" in schema:
            parts = schema.get("patternProperties", {}).items()
            patterns = {self._pattern(source): self._node(part) for source, part in parts}
            yield applicators.other_properties(set(named), patterns, rest)
        if "propertyNames" in schema and draft >= Draft6:
            yield applicators.property_names(self._node(schema["propertyNames"]))
        for keyword in _DEPENDENCIES if draft >= Draft201909 else _DEPENDENCIES[:1]:
            for name, part in schema[keyword].items() if keyword in schema else ():
                if isinstance(part, list):
                    yield required(part, beside=name)
                else:
                    yield applicators.also(self._node(part), beside=name)

    def _for_arrays(self, schema: JsonObject, draft: int) -> Iterator[Rule]:
        first, rest = schema.get("prefixItems") if draft >= Draft202012 else [], schema.get("items")
        if isinstance(rest, list):
            first, rest = rest, schema.get("additionalItems")
        if first or rest is not None:
            yield applicators.items(list(map(self._node, first or ())), self._rest(rest, "item"))
        if "contains" in schema and draft >= Draft6:
            counts = schema if draft >= Draft201909 else {}
            yield applicators.contains(
                self._node(schema["contains"]),
                counts.get("minContains", 1),
                counts.get("maxContains"),
                evaluates=draft >= Draft202012,
            )


def _default(schema: JsonObject | bool) -> Any:
    return schema.get("default") if isinstance(schema, dict) else None


def _is_tag(schema: JsonObject | bool) -> bool:
    return isinstance(schema, dict) and ("const" in schema or "enum" in schema)
