"""What the offered tools' schemas say about a call: its names, their order and their types."""

from collections.abc import Collection, Sequence
from typing import Any

from turnwire_generator.prompt import ToolOffer
from turnwire_schemas.base import JsonObject

_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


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
    return _JSON_TYPES[type(value)]


def allowed_types(schema: Any, root: JsonObject) -> set[str]:
    """The JSON types that `schema` names, through unions, enums and local references."""
    types: set[str] = set()
    pending, followed = [schema], set()
    while pending:
        if not isinstance(part := pending.pop(), dict):
            continue
        named = part.get("type")
        types.update([named] if isinstance(named, str) else map(str, _listed(named)))
        types.update(map(json_type, _listed(part.get("enum"))))
        if "const" in part:
            types.add(json_type(part["const"]))
        if types and part.get("default", "") is None:
            types.add("null")  # Schemas written by hand often mark an optional value only so.
        for keyword in ("anyOf", "oneOf", "allOf"):
            pending += _listed(part.get(keyword))
        if isinstance(reference := part.get("$ref"), str) and reference not in followed:
            followed.add(reference)
            pending.append(_resolve(reference, root))
    return types | {"integer"} if "number" in types else types


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _resolve(reference: str, root: Any) -> Any:
    for key in reference.split("/")[1:]:
        root = root.get(key) if isinstance(root, dict) else None
    return root
