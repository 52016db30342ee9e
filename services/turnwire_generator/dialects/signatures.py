"""What the offered tools' schemas say about a call: its names, their order and their types."""

from collections.abc import Collection, Sequence
from typing import Any

from turnwire_generator.prompt import ToolOffer
from turnwire_schemas.base import JsonObject
from turnwire_schemas.checking.values import TYPE_NAMES

_MAX_NESTING = 32


def find_tool(name: str, tools: Sequence[ToolOffer]) -> ToolOffer | None:
    """Find the tool that a model means by `name`."""
    for tool in tools:
        if tool.name == name:
            return tool
    by_name = {tool.name: tool for tool in tools}
    return by_name.get(declared_name(name, by_name))


def declared_name(written: str, declared: Collection[str]) -> str:
    """Undo a model's habit of writing hyphens as underscores, where only one name fits."""
    if written in declared or "_" not in written:
        return written
    fitting = [name for name in declared if name.replace("-", "_") == written]
    return fitting[0] if len(fitting) == 1 else written


def parameters_of(tool: ToolOffer | None) -> JsonObject:
    """Each parameter's schema, in the order declared."""
    properties = tool.parameters.get("properties") if tool else None
    return properties if isinstance(properties, dict) else {}


def json_type(value: Any) -> str:
    return TYPE_NAMES[type(value)]


class AllowedTypes:
    """The JSON types that parts of one schema name, through unions, enums and local references.

    Each part is read once, however many parameters share it.
    """

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._known: dict[int, set[str]] = {}

    def of(self, part: Any, depth: int = 0) -> set[str]:
        if not isinstance(part, dict) or depth == _MAX_NESTING:
            return set()
        if id(part) in self._known:
            return self._known[id(part)]
        types = self._known[id(part)] = set()
        named = part.get("type")
        types.update([named] if isinstance(named, str) else map(str, _listed(named)))
        types.update(map(json_type, _listed(part.get("enum"))))
        if "const" in part:
            types.add(json_type(part["const"]))
        if types and part.get("default", "") is None:
            types.add("null")  # Schemas written by hand often mark an optional value only so.
        if "number" in types:
            types.add("integer")
        for keyword in ("anyOf", "oneOf", "allOf"):
            for member in _listed(part.get(keyword)):
                types |= self.of(member, depth + 1)
        if isinstance(reference := part.get("$ref"), str):
            types |= self.of(_resolve(reference, self._root), depth + 1)
        return types


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _resolve(reference: str, root: Any) -> Any:
    for key in reference.split("/")[1:]:
        root = root.get(key) if isinstance(root, dict) else None
    return root
