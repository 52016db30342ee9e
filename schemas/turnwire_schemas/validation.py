"""JSON Schema validation that never fetches anything."""

from itertools import islice
from typing import Annotated, Any, NoReturn

import jsonschema_rs
from pydantic import AfterValidator

from turnwire_schemas.base import JsonObject
from turnwire_schemas.limits import json_problem


class Validator:
    """A compiled JSON Schema.

    Raises:
        ValueError: The schema is invalid or has a remote `$ref`.
    """

    def __init__(self, schema: JsonObject) -> None:
        try:
            self._compiled = jsonschema_rs.validator_for(schema, retriever=_refuse)
        except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"not a valid JSON Schema: {error.message[:300]}") from None

    def problem(self, value: Any) -> str | None:
        """Say what is wrong with `value` in words that a model can act on, if anything is."""
        if self._compiled.is_valid(value):
            return None
        return "; ".join(map(_describe, islice(self._compiled.iter_errors(value), 5)))


def _compiles(schema: JsonObject) -> JsonObject:
    if problem := json_problem(schema):
        raise ValueError(problem)
    Validator(schema)
    return schema


JsonSchema = Annotated[JsonObject, AfterValidator(_compiles)]


def _describe(error: jsonschema_rs.ValidationError) -> str:
    path, message = ".".join(map(str, error.instance_path)), error.message
    if len(message) > 400:  # It starts with the value and ends with the rule.
        message = f"{message[:100]} … {message[-300:]}"
    return f"{path}: {message}" if path else message


def _refuse(uri: str) -> NoReturn:
    raise ValueError(f"remote $ref is not allowed: {uri}")
