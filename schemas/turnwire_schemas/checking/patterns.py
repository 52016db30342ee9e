"""Regular expressions, with a price for compiling each and for each search.

Most run on an engine that never backtracks. Its worst case is the text's length times the number
of places in the pattern at which a match can be at once. Lookarounds and backreferences need the
backtracking engine, which is paid for its worst case too, and so only gets short texts.
"""

import re
from dataclasses import dataclass

import jsonschema_rs

from turnwire_schemas.checking.budget import Budget, TooCostlyError
from turnwire_schemas.checking.values import quote

_CLASS = r"\[(?:\\.|[^\]\\])*+\]"
_TOKEN = re.compile(
    rf"""
      (?P<open> \( (?: \?(?: <?[=!] | > | P?<\w+> | [imsU-]*+: ) | (?![?*]) ) )
    | (?P<close> \) )
    | (?P<flags> \(\?[imsU-]++\) )
    | (?P<unknown> \( | \\g )
    | (?P<repeat> (?: [*+?] | \{{ (?P<counts> [\d\s,]++ ) \}} ) [?+]? )
    | (?P<mark> [$^|] )
    | (?P<atom> {_CLASS} | \\[pPux]\{{[^}}]*+\}} | \\. | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_ONE_RUN = re.compile(rf"\^({_CLASS}|\\[pP]\{{\w+\}}|\\[dDsSwW]|\.)\{{(\d{{1,9}}),(\d{{1,9}})\}}\$")
_BACKREFERENCE = re.compile(r"\\[1-9k]")
_IGNORES_CASE = re.compile(r"\(\?[msU-]*+i")
_PROPERTY = re.compile(r"\\[pP]")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]|\\[pPu]|\\x\{")
_WIDE = re.compile(r"^\.|^\[\^|\\[sSWD]")

_MAX_COUNT = 10**6
_BACKTRACK_LIMITS = (40, 400, 10_000)
_PLACES_PER_STEP = 32
_CACHE_BYTES = 2**17


class Pattern:
    """Raises `ValueError` if `source` is invalid, or if `budget` cannot pay to compile it."""

    def __init__(self, source: str, budget: Budget) -> None:
        self.source = source
        budget.spend(2 * len(source))
        try:
            self._parts = [(_Regex(part, budget), wanted) for part, wanted in _split(source)]
        except (jsonschema_rs.ValidationError, _UnreadableError):
            problem = f"{quote(source)} is not a regular expression in JavaScript's syntax"
            raise ValueError(problem) from None

    def is_in(self, text: str, budget: Budget) -> bool:
        return all(regex.is_in(text, budget) == wanted for regex, wanted in self._parts)


class _UnreadableError(Exception):
    pass


class _Regex:
    def __init__(self, source: str, budget: Budget) -> None:
        self._lengths = None
        if (run := _ONE_RUN.fullmatch(source)) and int(run[2]) <= int(run[3]):
            # An engine would compile a copy of the class for each character that is allowed.
            source, self._lengths = f"^{run[1]}*$", range(int(run[2]), int(run[3]) + 1)
        self._source, self._size = source, _measure(source)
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


@dataclass(slots=True)
class _Size:
    """Of a part of a pattern, with its repetitions written out."""

    compile_steps: int = 0
    atoms: int = 0
    copies: int = 0
    """Of atoms with a count of their own, such as `a{50}`. A short text cannot reach them all."""

    def places(self, length: int) -> int:
        return 1 + self.atoms + min(self.copies, self.atoms * length)

    def add(self, other: "_Size", times: int = 1) -> None:
        self.compile_steps += other.compile_steps * times
        self.atoms += other.atoms * times
        self.copies += other.copies * times


def _measure(source: str) -> _Size:
    ignores_case = bool(_IGNORES_CASE.search(source))
    groups, last, follows_atom = [_Size()], _Size(), False
    for token in _TOKEN.finditer(source):
        kind = token.lastgroup
        if kind == "unknown" or (kind == "close" and len(groups) == 1):
            raise _UnreadableError
        if kind == "open":
            groups.append(_Size(compile_steps=5))
        elif kind == "repeat":
            counts = re.findall(r"\d+", token["counts"] or "")
            more = min(max([1, *map(int, counts)]), _MAX_COUNT) - 1
            added = _Size(last.compile_steps, copies=1) if follows_atom else last
            groups[-1].add(added, more)
            last.add(_Size(added.compile_steps, added.atoms, added.copies), more)
        else:
            if kind == "close":
                last = groups.pop()
                last.atoms = last.atoms or 1
            elif kind == "atom":
                last = _Size(_atom_steps(token[0], ignores_case=ignores_case), atoms=1)
            else:
                last = _Size(compile_steps=1, atoms=token[0] == "|")
            groups[-1].add(last)
        follows_atom = kind == "atom"
        groups[-1].compile_steps = min(groups[-1].compile_steps, _MAX_COUNT)
    if len(groups) > 1:
        raise _UnreadableError
    return groups[0]


def _atom_steps(atom: str, *, ignores_case: bool) -> int:
    """What it takes to compile one character, escape or class."""
    properties = len(_PROPERTY.findall(atom))
    if ignores_case and len(atom) > 1 and _BEYOND_ASCII.search(atom):
        return 8000 * max(1, properties)
    if properties:
        return 300 + 100 * properties + len(atom)
    ranges = 1 + len(atom) // 8 + len(_BEYOND_ASCII.findall(atom)) * (len(atom) > 1)
    return ranges + 10 * bool(_WIDE.search(atom))


def _split(source: str) -> list[tuple[str, bool]]:
    """Turn `^(?=a)(?!b)c`, as most lookaheads are used, into searches that need no backtracking.

    Returns:
        Each pattern, and whether it must be found or must not.
    """
    if not source.startswith(("^(?=", "^(?!")) or _BACKREFERENCE.search(source):
        return [(source, True)]
    parts, depth, rest = [], 0, 1
    for token in _TOKEN.finditer(source):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        is_repeated = token.lastgroup == "repeat" and token.start() == rest
        if is_repeated or token.lastgroup == "flags" or (token[0] == "|" and not depth):
            return [(source, True)]
        if token.lastgroup == "close" and not depth and source.startswith(("(?=", "(?!"), rest):
            parts.append((f"^(?:{source[rest + 3 : token.start()]})", source[rest + 2] == "="))
            rest = token.end()
    return [*parts, (f"^{source[rest:]}", True)]
