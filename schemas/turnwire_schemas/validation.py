"""JSON Schema validation that fetches nothing, and is bounded in time and memory."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Annotated, Any

import jsonschema_rs
from pydantic import AfterValidator, ValidationInfo, WrapValidator
from pydantic_core import to_json

from turnwire_schemas.base import JsonObject
from turnwire_schemas.checking.budget import Budget, TooCostlyError
from turnwire_schemas.checking.check import Check, Fault, describe_all
from turnwire_schemas.checking.conversion import Conversion
from turnwire_schemas.checking.graph import Graph
from turnwire_schemas.checking.pool import Pool
from turnwire_schemas.checking.values import count_values
from turnwire_schemas.limits import MAX_SCHEMA_BYTES, MAX_SCHEMA_VALUES, json_problem

STORED = {"is_stored": True}
"""The pydantic context for reading a catalog: a refused schema then fails only its own tool."""

CHECKS = Pool(300_000)
"""For the calls of one step. Once it is empty, each has only what an ordinary call needs."""
_COMPILES = Pool(300_000)

_COMPILE_STEPS = 100_000
_ORDINARY_CHECK_STEPS = 2000
_NATIVE_SPEEDUP = 20
_LEAST_CHECK_STEPS, _CHECK_STEPS_PER_BYTE, _MOST_CHECK_STEPS = 100_000, 4, 300_000
_MAX_CACHED_BYTES = 4096
_MAX_LONG_DIGITS = 4000
_LONG_INTEGER = re.compile(rb"[:,\[]-?(\d{21,}+)")
_EXTREME_NUMBER = re.compile(rb"[:,\[]-?(?:\d{21}|[\d.]++e)")


class Validator:
    """A compiled JSON Schema.

    Args:
        schema: In any draft from 4 to 2020-12, which is the default.
        is_stored: The schema was accepted earlier. If it is refused now, no value fits it.

    Raises:
        ValueError: The schema is invalid, has a remote `$ref` or is too costly to compile.
    """

    def __init__(self, schema: JsonObject, *, is_stored: bool = False) -> None:
        self._compiled: _Compiled | None = None
        self.refusal: str | None = None
        """Why a stored schema cannot be used."""
        try:
            encoded = _encode(schema)
            is_light = len(encoded) <= _MAX_CACHED_BYTES and b'"pattern' not in encoded
            if _COMPILES.is_empty:
                raise TooCostlyError("it and the schemas before it take too long to compile")
            self._compiled = _cached(encoded) if is_light else _Compiled(encoded)
            _COMPILES.spend(self._compiled.steps)
        except ValueError as error:
            _COMPILES.spend(_COMPILE_STEPS)
            what = "too costly a" if isinstance(error, TooCostlyError) else "not a valid"
            self.refusal = f"{what} JSON Schema: {error}"
            if not is_stored:
                raise ValueError(self.refusal) from None

    def problem(self, value: Any) -> str | None:
        """Say what is wrong with `value` in words that a model can act on, if anything is.

        A value that is too costly to check has a problem too, so it is never taken for valid.
        """
        return self.read(value, may_convert=False)[1]

    def read(self, value: Any, *, may_convert: bool = True) -> tuple[Any, str | None]:
        """Check what a model wrote, converting any part that has just one reading which fits.

        Returns:
            The value to use and no problem, or else `value` itself and its problem.
        """
        if self._compiled is None:
            return value, f"nothing can be checked against this schema, as it is {self.refusal}"
        return self._compiled.read(value, may_convert=may_convert)


class _Compiled:
    def __init__(self, encoded: bytes) -> None:
        self._schema = _decode(encoded)
        budget = Budget(_COMPILE_STEPS, "its keywords, $refs and patterns take too long to compile")
        self._graph = Graph(self._schema, budget)
        self.steps = _COMPILE_STEPS - budget.left

    @cached_property
    def _native_steps(self) -> float:
        return self._graph.native_steps()

    @cached_property
    def _native(self) -> jsonschema_rs.Validator | None:
        # It may object to a part that is never used, such as a remote `$ref` among the `$defs`.
        with suppress(ValueError, jsonschema_rs.ReferencingError):
            formats = self._graph.formats
            return jsonschema_rs.validator_for(
                self._schema, formats=formats, validate_formats=bool(formats) or None, offline=True
            )
        return None

    def read(self, value: Any, *, may_convert: bool) -> tuple[Any, str | None]:
        try:
            encoded = to_json([value])
        except ValueError:
            return value, json_problem(value) or "it is not JSON"
        steps = min(_LEAST_CHECK_STEPS + _CHECK_STEPS_PER_BYTE * len(encoded), _MOST_CHECK_STEPS)
        refusal = "that takes too many steps"
        if CHECKS.is_empty:
            steps, refusal = _ORDINARY_CHECK_STEPS, "it and the calls before it take too many steps"
        native_steps = self._native_steps * (count_values(encoded) + len(encoded) / 100)
        is_cheap = native_steps <= steps and not _EXTREME_NUMBER.search(encoded)
        if native := self._native if is_cheap else None:
            CHECKS.spend(native_steps / _NATIVE_SPEEDUP)
            if native.is_valid(value):
                return value, None
        check = Check(Budget(steps, refusal))
        try:
            faults = check.faults(self._graph.root, value)
            if faults and may_convert and (converted := self._convert(check, value)):
                made, faults = converted
                value = value if faults else made
            return value, describe_all(faults) or None
        except (TooCostlyError, RecursionError) as error:
            if native:
                return value, "something in it is wrong, and it is too large to say what"
            cause = error if isinstance(error, TooCostlyError) else "it is nested too deeply"
            return value, f"it cannot be checked, because {cause}. Make it shorter or simpler"
        finally:
            CHECKS.spend(steps - check.budget.left)

    def _convert(self, check: Check, value: Any) -> tuple[Any, list[Fault]] | None:
        """The converted value with its faults, if what is left of the budget pays for both."""
        with suppress(TooCostlyError, RecursionError):
            made = Conversion(check).convert(self._graph.root, value)
            if made is not value and not json_problem(made):
                return made, Check(check.budget).faults(self._graph.root, made)
        return None


_cached = lru_cache(maxsize=16)(_Compiled)
"""Most clients send the same small schema again and again."""


def _encode(schema: JsonObject) -> bytes:
    try:
        return to_json(schema)
    except ValueError as error:
        raise ValueError(json_problem(schema) or str(error)) from None


def _decode(encoded: bytes) -> JsonObject:
    """A private copy of a schema, in which no two parts are the same object."""
    if len(encoded) > MAX_SCHEMA_BYTES:
        raise TooCostlyError(f"it has {len(encoded)} bytes, and the limit is {MAX_SCHEMA_BYTES}")
    if count_values(encoded) > MAX_SCHEMA_VALUES:
        raise TooCostlyError(f"it has more than {MAX_SCHEMA_VALUES} commas and brackets")
    if sum(map(len, _LONG_INTEGER.findall(encoded))) > _MAX_LONG_DIGITS:
        raise TooCostlyError(f"its very long integers have over {_MAX_LONG_DIGITS} digits in all")
    schema: JsonObject = json.loads(encoded)
    if problem := json_problem(schema):
        raise ValueError(problem)
    return schema


def _usable(schema: JsonObject, info: ValidationInfo) -> JsonObject:
    if info.context is not STORED:
        Validator(schema)
    elif problem := json_problem(schema):
        raise ValueError(problem)
    return schema


def _together(value: Any, validate: Callable[[Any], Any]) -> Any:
    with _COMPILES.shared():
        return validate(value)


JsonSchema = Annotated[JsonObject, AfterValidator(_usable)]
CompiledTogether = WrapValidator(_together)
"""For a list whose schemas share one limit."""
