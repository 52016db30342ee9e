"""Finds the constants that tell the alternatives of a union apart."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from jsonschema_rs import Draft7

from turnwire_schemas.base import JsonObject
from turnwire_schemas.checking.assertions import options_of
from turnwire_schemas.checking.budget import Budget
from turnwire_schemas.checking.document import Document
from turnwire_schemas.checking.values import identity

_LEAST_ALTERNATIVES = 4
"""Fewer are as soon tried one by one."""


class Tags(NamedTuple):
    name: str | None
    """The property that holds the tag. None if the value itself is the tag."""
    options: list[Any]
    owners: dict[Hashable, int]
    """For the identity of each option, the only alternative that allows it."""


def find_tags(parts: list[JsonObject | bool], document: Document, budget: Budget) -> Tags | None:
    if len(parts) < _LEAST_ALTERNATIVES:
        return None
    constants = [_constants(part, document, budget) for part in parts]
    for name in constants[0]:
        if not all(name in each for each in constants):
            continue
        options = [(option, n) for n, each in enumerate(constants) for option in each[name]]
        owners = {identity(option, budget): n for option, n in options}
        if len(owners) == len(options):
            return Tags(name, [option for option, _ in options], owners)
    return None


def _constants(
    part: JsonObject | bool, document: Document, budget: Budget
) -> dict[str | None, list[Any]]:
    """The only scalars that an alternative allows, for each property and for the value itself."""
    if isinstance(part, dict) and isinstance(part.get("$ref"), str):
        part = document.resolve(part["$ref"], document.home(part))
    if not isinstance(part, dict) or _is_only_a_reference(part, document):
        return {}
    places = {None: part, **part.get("properties", {})}
    budget.spend(len(places))
    found = {name: _scalars(schema, document, budget) for name, schema in places.items()}
    return {name: options for name, options in found.items() if options}


def _scalars(schema: JsonObject | bool, document: Document, budget: Budget) -> list[Any]:
    if not isinstance(schema, dict) or _is_only_a_reference(schema, document):
        return []
    options = options_of(schema, document.home(schema).draft)
    budget.spend(len(options) / 5)
    return [] if any(isinstance(option, list | dict) for option in options) else options


def _is_only_a_reference(schema: JsonObject, document: Document) -> bool:
    """Up to draft 7, whatever stands beside a `$ref` is ignored."""
    return "$ref" in schema and document.home(schema).draft <= Draft7
