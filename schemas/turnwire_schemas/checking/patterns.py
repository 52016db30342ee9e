"""Regular expressions, with a price for compiling each and for each search.

Most run on an engine that never backtracks. Its worst case is the text's length times the number
of places in the pattern at which a match can be at once. Lookarounds and backreferences need the
backtracking engine, which is paid for its worst case too, and so only gets short texts.
"""

import jsonschema_rs

from turnwire_schemas.checking.budget import Budget, TooCostlyError
from turnwire_schemas.checking.pattern_syntax import (
    UnreadableError,
    measure,
    reading_steps,
    shorten,
    split,
)
from turnwire_schemas.checking.values import quote

_BACKTRACK_LIMITS = (40, 400, 10_000)
_PLACES_PER_STEP = 32
_CACHE_BYTES = 2**17


class Pattern:
    """Raises `ValueError` if `source` is invalid, or if `budget` cannot pay to compile it."""

    def __init__(self, source: str, budget: Budget) -> None:
        self.source = source
        budget.spend(reading_steps(source))
        try:
            self._parts = [(_Regex(part, budget), wanted) for part, wanted in split(source)]
        except (jsonschema_rs.ValidationError, UnreadableError):
            problem = f"{quote(source)} is not a regular expression in JavaScript's syntax"
            raise ValueError(problem) from None

    def is_in(self, text: str, budget: Budget) -> bool:
        return all(regex.is_in(text, budget) == wanted for regex, wanted in self._parts)


class _Regex:
    def __init__(self, source: str, budget: Budget) -> None:
        self._source, self._lengths = shorten(source)
        self._size = measure(self._source)
        steps = 50 + self._size.compile_steps
        budget.spend(steps)
        size_limit = 2**16 + 400 * steps
        self._linear = None
        self._backtracking: dict[int, jsonschema_rs.Validator] = {}
        try:
            self._linear = self._compile(jsonschema_rs.RegexOptions(size_limit, _CACHE_BYTES))
        except jsonschema_rs.ValidationError:
            budget.spend(steps * len(_BACKTRACK_LIMITS))
            for limit in _BACKTRACK_LIMITS:
                options = jsonschema_rs.FancyRegexOptions(limit, size_limit, _CACHE_BYTES)
                self._backtracking[limit] = self._compile(options)

    def _compile(self, options: "jsonschema_rs.PatternOptionsType") -> jsonschema_rs.Validator:
        return jsonschema_rs.validator_for({"pattern": self._source}, pattern_options=options)

    def is_in(self, text: str, budget: Budget) -> bool:
        if self._lengths is not None and len(text) not in self._lengths:
            budget.spend(1)
            return False
        length = 1 + len(text.encode())
        scan_steps = length * self._size.places(length) / _PLACES_PER_STEP
        if self._linear:
            budget.spend(1 + scan_steps)
            return self._linear.is_valid(text)
        for limit, compiled in self._backtracking.items():
            # Each backtrack can scan the text again, and so can a lookaround at each character.
            budget.spend(10 + (limit + length) * scan_steps / 4)
            error = next(compiled.iter_errors(text), None)
            if error is None or isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Pattern):
                return error is None
        raise TooCostlyError(f"the pattern {quote(self._source)} backtracks too much")
