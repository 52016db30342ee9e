"""Walks a value and a schema together, paying for every step.

A schema that a `$ref` leads to is checked once for each part of the value, however many ways lead
there. So neither a union of recursive kinds nor a chain of unions takes exponential time.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from turnwire_schemas.checking.budget import Budget, TooCostlyError

MAX_FAULTS = 5
MAX_NESTED_SCHEMAS = 260
"""Four for each level of the deepest value, and well within Python's stack."""

Key = str | int
FaultKind = Literal["type", "constant", "format", "other"]
Seen = set[Key] | None
"""The properties or items that were evaluated. None if no `unevaluated…` keyword will ask."""
Convert = Callable[["Node", Any], Any]
"""Converts a value towards a schema. It returns the same object if there is nothing to convert."""


class Fault(NamedTuple):
    describe: Callable[[], str]
    """Most faults only rule out an alternative, and are never put into words."""
    path: tuple[Key, ...] = ()
    kind: FaultKind = "other"


@dataclass(slots=True)
class Rule:
    """One keyword, or a few that belong together."""

    applies_to: type | tuple[type, ...]
    faults: Callable[["Check", Any, Seen], Iterable[Fault]]
    native_steps: float | None = 0.05
    """What it costs jsonschema_rs for one value. None if that has no known bound."""
    same: Sequence["Node"] = ()
    """The schemas that it applies to the value itself."""
    inner: Sequence["Node"] = ()
    """The schemas of which it applies one to each part of the value."""
    convert: Callable[["Check", Any, Convert], Any] | None = None
    """Converts the parts of a list or an object that it has schemas for, in a copy."""


@dataclass(eq=False, slots=True)
class Node:
    """One subschema."""

    rules: list[Rule] = field(default_factory=list)
    dynamic_anchors: dict[str, "Node"] = field(default_factory=dict)
    """Those of its resource."""
    is_referenced: bool = False
    needs_seen: bool = False


class Check:
    """One check of one value. Its methods raise `TooCostlyError` when the budget is spent."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.scope: dict[str, Node] = {}
        """The dynamic anchors in force. Of those that share a name, the outermost counts."""
        self._wanted = MAX_FAULTS
        self._depth = 0
        self._known: dict[tuple[Node, int, int, bool], tuple[list[Fault], Seen]] = {}

    def faults(self, node: Node, value: Any, seen: Seen = None) -> list[Fault]:
        """The first few faults. If there is none, add what was evaluated to `seen`."""
        self.budget.spend(1 + len(node.rules) / 2)
        outer_scope, outer_known = self.scope, self._known
        if node.dynamic_anchors:
            self._enter(node.dynamic_anchors)
        key = (node, id(value), self._wanted, seen is None) if node.is_referenced else None
        if key and key in self._known:
            faults, evaluated = self._known[key]
        else:
            self._depth += 1
            if self._depth > MAX_NESTED_SCHEMAS:
                raise TooCostlyError(f"it takes over {MAX_NESTED_SCHEMAS} nested subschemas")
            faults, evaluated = [], set() if node.needs_seen or seen is not None else None
            for rule in node.rules:
                if len(faults) < self._wanted and isinstance(value, rule.applies_to):
                    for fault in rule.faults(self, value, evaluated):
                        faults.append(fault)
                        if len(faults) == self._wanted:
                            break
            self._depth -= 1
            self.budget.spend(len(faults))
            if key:
                self.budget.spend(2)
                self._known[key] = faults, evaluated
        self.scope, self._known = outer_scope, outer_known
        if seen is not None and evaluated and not faults:
            self.budget.spend(len(evaluated) / 2)
            seen |= evaluated
        return faults

    def first_fault(self, node: Node, value: Any, seen: Seen = None) -> Fault | None:
        wanted, self._wanted = self._wanted, 1
        faults = self.faults(node, value, seen)
        self._wanted = wanted
        return faults[0] if faults else None

    def _enter(self, anchors: dict[str, Node]) -> None:
        self.budget.spend((len(anchors) + len(self.scope)) / 10)
        if not anchors.keys() <= self.scope.keys():
            # References now lead elsewhere, so what was found outside does not hold in here.
            self.scope, self._known = anchors | self.scope, {}


def describe_all(faults: Iterable[Fault], separator: str = "; ") -> str:
    return separator.join(dict.fromkeys(map(_describe, faults)))


def _describe(fault: Fault) -> str:
    path, message = ".".join(str(key)[:100] for key in fault.path), fault.describe()
    if len(message) > 1500:  # It starts with the value and ends with the rule.
        message = f"{message[:100]} … {message[-1400:]}"
    if len(path) > 400:
        path = f"{path[:100]} … {path[-300:]}"
    return f"{path}: {message}" if path else message
