"""`anyOf` and `oneOf`: which alternatives to try, and what to say if none fits."""

from collections.abc import Iterable
from typing import Any

from turnwire_schemas.checking.assertions import none_of
from turnwire_schemas.checking.check import MAX_FAULTS, Check, Fault, Node, Rule, Seen, describe_all
from turnwire_schemas.checking.tags import Tags
from turnwire_schemas.checking.values import identity, quote


def alternatives(nodes: list[Node], *, only_one: bool) -> Rule:
    def faults(check: Check, value: Any, seen: Seen) -> Iterable[Fault]:
        misses, fits = [], 0
        for node in nodes:
            before = check.budget.left
            if fault := check.first_fault(node, value, seen):
                check.budget.spend(2)
                misses.append((before - check.budget.left, fault))
            elif only_one and fits:
                return [Fault(lambda: f"{quote(value)} fits more than one schema of `oneOf`")]
            elif only_one or seen is not None:
                fits += 1
            else:
                return ()
        return () if fits else [_nearest(misses)]

    return Rule(object, faults, same=nodes)


def tagged(nodes: list[Node], tags: Tags, *, only_one: bool) -> Rule:
    """Try only the alternative that the value's tag names, however many there are."""
    untagged = alternatives(nodes, only_one=only_one)
    path = () if tags.name is None else (tags.name,)

    def faults(check: Check, value: Any, seen: Seen) -> Iterable[Fault]:
        if path and not (isinstance(value, dict) and tags.name in value):
            return untagged.faults(check, value, seen)
        tag = value[tags.name] if path else value
        is_scalar = not isinstance(tag, list | dict)
        index = tags.owners.get(identity(tag, check.budget)) if is_scalar else None
        if index is None:
            return [Fault(lambda: f"{quote(tag)} {none_of(tags.options)}", path, "constant")]
        return check.faults(nodes[index], value, seen)

    return Rule(object, faults, same=nodes)


def _nearest(misses: list[tuple[float, Fault]]) -> Fault:
    """The fault of the alternative that was probably meant, given the steps that each took."""
    _, best = max(misses, key=lambda miss: (_reach(miss[1]), miss[0]))
    rivals = [fault for _, fault in misses if fault[1:] == best[1:]][:MAX_FAULTS]
    # What is merged is not merged again, or the words would double at each union.
    single = [Fault(fault.describe) for fault in rivals if not isinstance(fault.describe, _Merged)]
    return best._replace(describe=_Merged(single)) if len(single) > 1 else best


def _reach(fault: Fault) -> float:
    """How far an alternative fitted. A wrong type or tag mostly means that another was meant."""
    depth = len(fault.path)
    if fault.kind == "constant":
        return max(depth, 1) - 1.25
    return depth - 0.5 if fault.kind == "type" else depth


class _Merged(list[Fault]):
    def __call__(self) -> str:
        return describe_all(self, ", or ")
