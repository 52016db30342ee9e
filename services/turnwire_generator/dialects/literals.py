"""Reads the literals that models write: JSON, Python, and mixtures of the two.

Nothing is evaluated, time is linear in the text, and a value is read exactly or refused.
"""

import re
from collections.abc import Iterator
from typing import Any, NoReturn

from turnwire_schemas.base import JsonObject
from turnwire_schemas.limits import MAX_DEPTH

_CONSTANTS = {
    "true": True,
    "True": True,
    "false": False,
    "False": False,
    "null": None,
    "None": None,
}
_MAX_NUMBER_CHARS = 1000
_SPACE = re.compile(r"\s*")
_WORD = re.compile(r"[\w.+-]+")
_INTEGER = re.compile(r"[+-]?\d+(?:_\d+)*", re.ASCII)
_DECIMAL = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_HEXADECIMAL = re.compile(r"[+-]?0[xX][0-9a-fA-F]+")

# Models leave quotes unescaped. One stays inside its string only where it cannot be the end of a
# value, so `'a' + 'b'`, `'a'.title()` and a missing comma are still refused.
_INNER_QUOTE = r"""
      (?<=\w) Q (?=\w)                           # the skipper's log
    | (?<=\w) Q (?=[ ]\w++(?!\s*+[=(]))          # a 9" tile
    | (?<![\wQ]) Q \w [^Q=\\\n]{0,200}+ Q        # he said "stop", twice
"""
_STRICT = {q: re.compile(rf"{q}((?:[^{q}\\]++|\\.)*+){q}", re.DOTALL) for q in "'\""}
_LENIENT = {
    q: re.compile(rf"Q((?:[^Q\\]++|\\.|{_INNER_QUOTE})*+)Q".replace("Q", q), re.DOTALL | re.VERBOSE)
    for q in "'\""
}
_TRIPLE = {
    q: re.compile(rf"{q * 3}((?:[^{q}\\]++|\\.|{q}(?!{q * 2}))*+){q * 3}", re.DOTALL) for q in "'\""
}

_UNICODE = r"u[dD][89abAB]\h{2}\\u[dD][c-fC-F]\h{2}|u\h{4}"
_JSON_ESCAPE = re.compile(rf"""\\({_UNICODE}|[\\'"/bfnrt])""".replace(r"\h", "[0-9a-fA-F]"))
_PYTHON_ESCAPE = re.compile(
    rf"""\\({_UNICODE}|x\h{{2}}|U00(?:0\h|10)\h{{4}}|[0-7]{{1,3}}|[\\'"abfnrtv\n])""".replace(
        r"\h", "[0-9a-fA-F]"
    )
)
_ESCAPED = dict(zip("\\'\"/abfnrtv", "\\'\"/\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}


class ParseError(Exception):
    """The reply cannot be used. The text is for the model, which may try again."""


class CutOffError(ParseError):
    """The reply ended inside a call."""

    def __init__(self) -> None:
        super().__init__("The reply ended before its tool call was complete.")


class Cursor:
    """A position in a text, which moves on as it reads."""

    __slots__ = ("at", "pythonic", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.pythonic = False
        """Whether strings follow Python's rules rather than JSON's."""

    def peek(self) -> str:
        """Skip white space and return the next character, which is empty at the end."""
        character = self.text[self.at : self.at + 1]
        if character.isspace():
            self.match(_SPACE)
            return self.text[self.at : self.at + 1]
        return character

    def take(self, expected: str) -> bool:
        """Move past `expected`, if it comes next after any white space."""
        self.peek()
        if self.text.startswith(expected, self.at):
            self.at += len(expected)
            return True
        return False

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past `pattern`, if it matches here."""
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def fail(self, expected: str) -> NoReturn:
        if not self.peek():
            raise CutOffError
        found = self.text[self.at : self.at + 24]
        raise ParseError(f"The tool call is malformed: expected {expected}, but found {found!r}.")

    def items(self, closer: str) -> Iterator[None]:
        """Stop before each item of a comma-separated sequence, and move past its `closer`."""
        while self.peek() != closer:
            yield
            following = self.peek()
            if following == ",":
                self.at += 1
            elif following != closer:
                self.fail(f"',' or '{closer}'")
        self.at += 1

    def value(self, depth: int) -> Any:
        """Read one literal, which has `depth` lists and objects around it."""
        first = self.peek()
        if first in _STRICT:
            return self.string()
        if first not in ("[", "{", "("):
            return self._word()
        if depth >= MAX_DEPTH:
            raise ParseError(f"The arguments are nested more than {MAX_DEPTH} levels deep.")
        self.at += 1
        if first == "{":
            return self._object(depth + 1)
        if first == "(":
            return self._tuple(depth + 1)
        return [self.value(depth + 1) for _ in self.items("]")]

    def string(self, *, raw: bool = False) -> str:
        quote = self.text[self.at]
        if not self.pythonic:
            patterns = _STRICT
        else:
            patterns = _TRIPLE if self.text.startswith(quote * 3, self.at) else _LENIENT
        if not (found := self.match(patterns[quote])):
            raise CutOffError
        if raw or "\\" not in found[1]:
            return found[1]
        return (_PYTHON_ESCAPE if self.pythonic else _JSON_ESCAPE).sub(_unescape, found[1])

    def _object(self, depth: int) -> JsonObject:
        members: JsonObject = {}
        for _ in self.items("}"):
            key = self.string() if self.peek() in _STRICT else self.fail("a key in quotes")
            if not self.take(":"):
                self.fail("':'")
            put_once(members, key, self.value(depth))
        return members

    def _tuple(self, depth: int) -> Any:
        values = []
        for _ in self.items(")"):
            values.append(self.value(depth))
            if len(values) == 1 and self.take(")"):
                return values[0]  # With no comma, parentheses only group.
        return values

    def _word(self) -> Any:
        start = self.at
        word = found[0] if (found := self.match(_WORD)) else ""
        if word in _CONSTANTS:
            return _CONSTANTS[word]
        if len(word) <= _MAX_NUMBER_CHARS:
            if _INTEGER.fullmatch(word):
                return int(word)
            if _DECIMAL.fullmatch(word):
                return float(word)
            if _HEXADECIMAL.fullmatch(word):
                return int(word, 16)
        if self.pythonic and word == "r" and self.text[self.at : self.at + 1] in _STRICT:
            return self.string(raw=True)
        if self.peek():
            self.at = start
        return self.fail("a literal value, such as a number or a string in quotes")


def put_once(members: JsonObject, key: str, value: Any) -> None:
    """Add a member. Which of two values for one key the model meant cannot be known."""
    if key in members:
        raise ParseError(f"The tool call gives {key[:100]!r} twice.")
    members[key] = value


def _unescape(found: re.Match[str]) -> str:
    escape = found[1]
    if escape in _ESCAPED:
        return _ESCAPED[escape]
    if escape.isdigit():
        return chr(int(escape, 8))
    if "\\" in escape:
        return bytes.fromhex(escape[1:5] + escape[7:]).decode("utf-16-be")
    return chr(int(escape[1:], 16))
