"""A schema as a document: whether it is well formed, its parts, and what its references name."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn
from urllib.parse import unquote, urldefrag, urljoin

import jsonschema_rs
from jsonschema_rs import Draft4, Draft6, Draft7, Draft201909, Draft202012
from pydantic_core import to_json

from turnwire_schemas.base import JsonObject
from turnwire_schemas.checking.budget import Budget, TooCostlyError
from turnwire_schemas.checking.values import count_values, quote
from turnwire_schemas.limits import MAX_SUBSCHEMAS

DRAFTS = {
    Draft4: "http://json-schema.org/draft-04/schema#",
    Draft6: "http://json-schema.org/draft-06/schema#",
    Draft7: "http://json-schema.org/draft-07/schema#",
    Draft201909: "https://json-schema.org/draft/2019-09/schema",
    Draft202012: "https://json-schema.org/draft/2020-12/schema",
}
RECURSIVE_ANCHOR = "#"
"""`$recursiveAnchor` is kept as a dynamic anchor, under a name that no other can have."""

_DRAFT_AT = {uri.partition(":")[2].rstrip("#"): draft for draft, uri in DRAFTS.items()}
_LATEST_AT = ("//json-schema.org/schema", "//spec.openapis.org/oas/3.1/dialect/")
_BY_NAME = {
    *("properties", "patternProperties", "dependentSchemas", "dependencies"),
    *("$defs", "definitions"),
}
_NESTING = _BY_NAME | {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}


@dataclass(eq=False, slots=True)
class Resource:
    """The whole schema, or a part with an `$id` of its own."""

    uri: str
    draft: int
    root: JsonObject
    anchors: dict[str, JsonObject] = field(default_factory=dict)
    dynamic_anchors: dict[str, JsonObject] = field(default_factory=dict)


class Document:
    """Raises `ValueError` if the schema is malformed, has too many parts or spends `budget`."""

    def __init__(self, schema: JsonObject, budget: Budget) -> None:
        self._budget = budget
        self._resources: dict[str, Resource] = {}
        self._admitted: set[int] = set()
        self._homes: dict[int, Resource] = {}
        self._parts = 0
        self._has_draft_4 = False
        self._comparing_steps = 0.0
        self._add_root("https://schema.invalid/", schema)

    @property
    def names_its_parts(self) -> bool:
        """Whether a reference could mean anything but a path from the root."""
        homes = set(self._homes.values())
        return len(homes) > 1 or any(home.anchors for home in homes)

    def home(self, schema: JsonObject) -> Resource:
        return self._homes[id(schema)]

    def resolve(self, reference: Any, home: Resource) -> JsonObject | bool:
        if not isinstance(reference, str):  # Draft 4's own schema lets that through.
            raise ValueError("a $ref is not a string")
        self._budget.spend(5)
        address, _, fragment = reference.partition("#")
        resource = self._resource(self._join(home.uri, address)) if address else home
        fragment = unquote(fragment)
        if fragment and not fragment.startswith("/"):
            target: Any = resource.anchors.get(fragment)
        else:
            target = resource.root
            for key in fragment.split("/")[1:]:
                target = _child(target, key.replace("~1", "/").replace("~0", "~"))
                resource = self._homes.get(id(target), resource)
        if isinstance(target, dict):
            self._admit(target, resource)
            return target
        if isinstance(target, bool):
            return target
        raise ValueError(f"the $ref {quote(reference)} leads to no schema")

    def _join(self, base: str, address: str) -> str:
        self._budget.spend(20 + (len(base) + len(address)) / 5)
        return urldefrag(urljoin(base, address)).url

    def _resource(self, uri: str) -> Resource:
        if uri not in self._resources:
            try:  # The drafts' own schemas come with jsonschema_rs.
                registry = jsonschema_rs.Registry([("urn:x", {"$ref": uri})], retriever=_refuse)
                contents = registry.resolver("urn:x").lookup(uri).contents
            except (ValueError, jsonschema_rs.ReferencingError):
                _refuse(uri)
            self._add_root(uri, contents if isinstance(contents, dict) else _refuse(uri))
        return self._resources[uri]

    def _add_root(self, uri: str, schema: JsonObject) -> None:
        resource = self._resources[uri] = Resource(uri, _draft(schema, Draft202012), schema)
        self._admit(schema, resource)

    def _admit(self, schema: JsonObject, home: Resource) -> None:
        """A draft's own schema does not look everywhere, so each way in is checked by itself."""
        if id(schema) not in self._homes:
            self._index(schema, home)
        if id(schema) not in self._admitted:
            self._admitted.add(id(schema))
            self._check_form(schema)

    def _check_form(self, schema: JsonObject) -> None:
        self._budget.spend(5 + count_values(to_json(schema)) / 15 + self._comparing_steps)
        meta_schema = _meta_schema(self.home(schema).draft)
        if meta_schema.is_valid(schema):
            return
        # An error holds a copy of its part for each level above it, so ask about the innermost.
        for part in _parts(schema):
            if isinstance(part, dict):
                self._check_form(part)
        try:
            meta_schema.validate(schema)
        except jsonschema_rs.ValidationError as error:
            path = ".".join(map(str, error.instance_path))
            raise ValueError(f"{path[:100]}: {error.message[:300]}") from None

    def _index(self, schema: JsonObject, outer: Resource) -> None:
        home = self._homes[id(schema)] = self._name(schema, outer)
        self._has_draft_4 |= home.draft == Draft4
        for items in _sets(schema, with_enum=self._has_draft_4):
            self._comparing_steps += _comparing_steps(items)
        for part in _parts(schema):
            self._parts += 1
            if self._parts > MAX_SUBSCHEMAS:
                raise TooCostlyError(f"it has more than {MAX_SUBSCHEMAS} subschemas")
            if isinstance(part, dict):
                self._index(part, home)
                if self.home(part).draft != home.draft:
                    self._admit(part, home)

    def _name(self, schema: JsonObject, home: Resource) -> Resource:
        """Note the names that `schema` gives itself, and return the resource that it is in."""
        draft = _draft(schema, home.draft)
        name = schema.get("id" if draft == Draft4 else "$id")
        if not isinstance(name, str) or (draft <= Draft7 and "$ref" in schema):
            name = ""
        address, _, anchor = name.partition("#")
        if address:
            home = Resource(self._join(home.uri, address), draft, schema)
            self._resources[home.uri] = home
        elif draft != home.draft:
            home = Resource(home.uri, draft, home.root, home.anchors, home.dynamic_anchors)
        if anchor:
            home.anchors[anchor] = schema
        if draft >= Draft201909 and isinstance(anchor := schema.get("$anchor", 0), str):
            home.anchors[anchor] = schema
        if draft == Draft202012 and isinstance(anchor := schema.get("$dynamicAnchor", 0), str):
            home.anchors[anchor] = home.dynamic_anchors[anchor] = schema
        if draft == Draft201909 and schema is home.root and schema.get("$recursiveAnchor"):
            home.dynamic_anchors[RECURSIVE_ANCHOR] = schema
        return home


def _draft(schema: JsonObject, default: int) -> int:
    if not isinstance(uri := schema.get("$schema"), str):
        return default
    if (address := uri.partition(":")[2].rstrip("#")).startswith(_LATEST_AT):
        return Draft202012
    if address not in _DRAFT_AT:
        raise ValueError(f"its $schema {quote(uri)} is no draft from 4 to 2020-12")
    return _DRAFT_AT[address]


def _parts(schema: JsonObject) -> Iterator[Any]:
    for keyword, value in schema.items():
        if keyword in _NESTING:
            if keyword in _BY_NAME and isinstance(value, dict):
                yield from value.values()
            else:
                yield from value if isinstance(value, list) else [value]


def _sets(schema: JsonObject, *, with_enum: bool) -> list[list[Any]]:
    """The lists in which a draft's own schema looks for repeated items."""
    found = [schema.get("required"), schema.get("type"), with_enum and schema.get("enum")]
    for keyword in ("dependencies", "dependentRequired"):
        if isinstance(by_name := schema.get(keyword), dict):
            found += by_name.values()
    return [items for items in found if isinstance(items, list)]


def _comparing_steps(items: list[Any]) -> float:
    """jsonschema_rs compares each pair of items that share a hash, as these can be made to."""
    alike = [
        item
        for item in items
        if isinstance(item, list | dict) or (isinstance(item, int) and abs(item) >= 2**53)
    ]
    return len(alike) * len(to_json(alike)) / 20 if alike else 0


@cache
def _meta_schema(draft: int) -> jsonschema_rs.Validator:
    """`jsonschema_rs.meta` works out every error, even when asked only whether there is one."""
    return jsonschema_rs.validator_for({"$ref": DRAFTS[draft]}, validate_formats=False)


def _child(parent: Any, key: str) -> Any:
    if isinstance(parent, list) and key.isdecimal() and len(key) < 9 and int(key) < len(parent):
        return parent[int(key)]
    return parent.get(key) if isinstance(parent, dict) else None


def _refuse(uri: str) -> NoReturn:
    raise ValueError(f"remote $ref is not allowed: {uri[:200]}")
