"""Pairs a step's calls with those on the record.

Calls are the same if each has a twin, and none overtakes one that the record made in an earlier
step. So calls that were made at once may come in any order, or one after another.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher

from turnwire_generator.conversation.equality import by_value, same
from turnwire_generator.conversation.toolset import Toolset
from turnwire_generator.prompt import ToolCall
from turnwire_ops.replay.recorded import RecordedCall
from turnwire_schemas.base import JsonObject

_COMPARED_CHARS = 2000


class CallsDifferError(Exception):
    """One of the two is None where the other side made no call."""

    def __init__(self, recorded: RecordedCall | None, made: ToolCall | None) -> None:
        self.recorded = recorded
        self.made = made


def take_twins(
    left: list[RecordedCall], made: Sequence[ToolCall], tools: Toolset
) -> list[RecordedCall]:
    """Take each call's twin out of `left`.

    Raises:
        CallsDifferError: Names the first call that has none, or that came too early.
    """
    twins: dict[int, RecordedCall] = {}
    for find in (_equal, _same_delegate):
        for at, call in enumerate(made):
            if at not in twins and (twin := find(call, left, tools)):
                twins[at] = twin
                left.remove(twin)
    for at, call in enumerate(made):
        if at not in twins:
            due = [each for each in left if each.step == left[0].step]
            alike = [each for each in due if each.made.name == call.name]
            raise CallsDifferError(next(iter(alike or due), None), call)
        if left and left[0].step < twins[at].step:
            raise CallsDifferError(left[0], call)
    return [twins[at] for at in range(len(made))]


def _equal(call: ToolCall, left: list[RecordedCall], tools: Toolset) -> RecordedCall | None:
    wanted = _as_read(call.name, call.arguments, tools)
    for each in left:
        name, arguments = each.made.name, each.made.arguments
        if name == call.name and _alike(wanted, _as_read(name, arguments, tools)):
            return each
    return None


def _same_delegate(call: ToolCall, left: list[RecordedCall], tools: Toolset) -> RecordedCall | None:
    """A task is prose, as a reply is. What counts is the calls that the sub-agent then makes."""
    if not (call.name in tools.tools and tools.tools[call.name].kind == "delegate"):
        return None

    def likeness(other: RecordedCall) -> tuple[int, float]:
        one, two = (str(each.arguments)[:_COMPARED_CHARS] for each in (call, other.made))
        return -other.step, SequenceMatcher(None, one, two, autojunk=False).ratio()

    return max([each for each in left if each.made.name == call.name], key=likeness, default=None)


def _as_read(name: str, written: JsonObject, tools: Toolset) -> JsonObject:
    """As the tool would get them: converted, and with their defaults."""
    if name not in tools.tools:
        return written
    declared = tools.tools[name].spec.parameters.get("properties", {})
    defaults = {
        argument: schema["default"]
        for argument, schema in declared.items()
        if isinstance(schema, dict) and "default" in schema
    }
    return defaults | tools.read(name, written, None)[0]


def _alike(one: object, two: object) -> bool:
    """`5.5` is `"5.50"`. But two texts must be equal: `"007"` and `"7"` may be two accounts."""
    if isinstance(one, dict) and isinstance(two, dict):
        return one.keys() == two.keys() and all(_alike(one[key], two[key]) for key in one)
    if isinstance(one, list) and isinstance(two, list):
        return len(one) == len(two) and all(map(_alike, one, two))
    if isinstance(one, str) != isinstance(two, str):
        return same(by_value(one), by_value(two))
    return same(one, two)
