"""Reads a regular expression: how large it is, and what simpler ones find the same texts.

Each function takes time in proportion to the pattern's length. So whatever looks for a closing
bracket and finds none ends the reading.
"""

import math
import re
from dataclasses import dataclass

_CLASS = r"\[(?:\\.|[^\]\\])*+\]"
_TOKEN = re.compile(
    rf"""
      (?P<open> \( (?: \?(?: <?[=!] | > | P?<\w+> | [imsU-]*+: ) | (?![?*]) ) )
    | (?P<close> \) )
    | (?P<flags> \(\?[imsU-]++\) )
    | (?P<repeat> (?: [*+?] | \{{ (?P<counts> [\d\s,]++ ) \}} ) [?+]? )
    | (?P<mark> [$^|] )
    | (?P<atom> {_CLASS} | \\[pPux]\{{[^}}]*+\}} | \\(?!g|[pPux]\{{). | [^(\[\\] )
    | (?P<unknown> . )
    """,
    re.VERBOSE | re.DOTALL,
)
_CHARACTER = re.compile(rf"{_CLASS}|\\[pP]\{{\w++\}}|\\[dDsSwWnrt]|\\[^\w<>]|[^\\\[(){{}}|*+?^$]")
_RANGE = re.compile(r"\{(?P<least>[0-9]{1,9}),(?P<most>[0-9]{1,9})\}")
_ONE_RUN = re.compile(
    rf"\^(?P<group>\((?:\?:)?)?(?P<before>(?:{_CHARACTER.pattern})++){_RANGE.pattern}"
    rf"(?P<after>(?:{_CHARACTER.pattern})*+)(?(group)\))\$"
)
_POSIX_CLASS = "[:"
"""The engine may read `[[:alpha:]]` as one class, where `_CLASS` ends at the first `]`."""
_LOOKAHEADS = ("(?=", "(?!")
_BACKREFERENCE = re.compile(r"\\[1-9k]")
_IGNORES_CASE = re.compile(r"\(\?[msU-]*+i")
_MULTILINE = re.compile(r"\(\?[isU-]*+m")
_PROPERTY = re.compile(r"\\[pP]")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]|\\[pPu]|\\x\{")
_WIDE = re.compile(r"^\.|^\[\^|\\[sSWD]")

_MAX_COUNT = 10**6


class UnreadableError(Exception):
    pass


@dataclass(slots=True)
class Size:
    """Of a part of a pattern, with its repetitions written out."""

    compile_steps: int = 0
    atoms: int = 0
    copies: int = 0
    """Of atoms with a count of their own, such as `a{50}`. A short text cannot reach them all."""
    idle: int = 0
    """Copies that no match is at. In `^a?b{50}`, the run starts at one of two places."""

    def places(self, length: int) -> int:
        """At how many places in the pattern a search can be at once."""
        return 1 + self.atoms + min(self.copies - self.idle, self.atoms * length)

    def add(self, other: "Size", times: int = 1) -> None:
        self.compile_steps = min(self.compile_steps + other.compile_steps * times, _MAX_COUNT)
        self.atoms = min(self.atoms + other.atoms * times, _MAX_COUNT)
        self.copies = min(self.copies + other.copies * times, _MAX_COUNT)


def reading_steps(source: str) -> float:
    """jsonschema_rs rewrites escapes, and reads the whole pattern again for each such as `\\cA`."""
    return len(source) * (4 + source.count(r"\c") / 50) + 25 * source.count("\\")


def measure(source: str) -> Size:
    ignores_case = bool(_IGNORES_CASE.search(source))
    groups, last, follows_atom = [Size()], Size(), False
    # The most characters that a match can have taken so far, and each group's idle copies.
    reach, idle = 0.0, [0]
    is_anchored = _starts_anchored(source)
    for token in _tokens(source):
        kind = token.lastgroup
        if kind == "close" and len(groups) == 1:
            raise UnreadableError
        if kind == "open":
            groups.append(Size(compile_steps=5))
            idle.append(0)
        elif kind == "repeat":
            more, is_endless = _further_copies(token)
            added = Size(last.compile_steps, copies=1) if follows_atom else last
            if more or is_endless:  # What is repeated can start at many places.
                idle[-1] -= last.idle
                last.idle = int(max(more - reach, 0)) if follows_atom else 0
                idle[-1] += last.idle
            reach += math.inf if is_endless else (added.atoms + added.copies) * more
            groups[-1].add(added, more)
            last.add(added, more)
        else:
            if kind == "close":
                last = groups.pop()
                last.atoms, last.idle = last.atoms or 1, idle.pop()
            elif kind == "atom":
                last = Size(_atom_steps(token[0], ignores_case=ignores_case), atoms=1)
                reach += 1
            else:
                last = Size(compile_steps=1, atoms=token[0] == "|")
                is_anchored &= token[0] != "|" or len(groups) > 1
            groups[-1].add(last)
            idle[-1] += last.idle
        follows_atom = kind == "atom"
    if len(groups) > 1:
        raise UnreadableError
    groups[0].idle = idle[0] if is_anchored else 0
    return groups[0]


def shorten(source: str) -> tuple[str, range | None]:
    """Do without a count if possible, since an engine compiles a copy for each repetition.

    Returns:
        A pattern, and the lengths that a text must have too, if any.
    """
    if _POSIX_CLASS in source:
        return source, None
    if (run := _ONE_RUN.fullmatch(source)) and (counts := _counts(run)):
        others = len(_CHARACTER.findall(run["before"] + run["after"])) - 1
        lengths = range(counts.start + others, counts.stop + others)
        return f"^{run['before']}*{run['after']}$", lengths
    match _tokens(source):
        # Nothing has to follow the last run, so its least is enough.
        case [*_, part, end] if part.lastgroup in ("atom", "close"):
            if (run := _RANGE.fullmatch(end[0])) and (counts := _counts(run)):
                return f"{source[: end.start()]}{{{counts.start}}}", None
    return source, None


def split(source: str) -> list[tuple[str, bool]]:
    """Turn `^(?=a)(?!b)c`, as most lookaheads are used, into searches that need no backtracking.

    Returns:
        Each pattern, and whether it must be found or must not.
    """
    whole = [(source, True)]
    start = rest = int(source.startswith("^"))
    if not source.startswith(_LOOKAHEADS, start) or _BACKREFERENCE.search(source):
        return whole
    parts, depth = [], 0
    for token in _tokens(source):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        is_repeated = token.lastgroup == "repeat" and token.start() == rest
        if is_repeated or token.lastgroup == "flags" or (token[0] == "|" and not depth):
            return whole
        if token.lastgroup == "close" and not depth and source.startswith(_LOOKAHEADS, rest):
            parts.append((f"^(?:{source[rest + 3 : token.start()]})", source[rest + 2] == "="))
            rest = token.end()
    remainder = "^" * start + source[rest:]
    return [*parts, (remainder, True)] if start or _starts_anchored(remainder) else whole


def _tokens(source: str) -> list[re.Match[str]]:
    tokens = []
    for token in _TOKEN.finditer(source):
        if token.lastgroup == "unknown":
            raise UnreadableError
        tokens.append(token)
    return tokens


def _starts_anchored(source: str) -> bool:
    is_doubtful = _MULTILINE.search(source) or _BACKREFERENCE.search(source)
    return bool(re.match(r"\^(?![*+?{])", source)) and not (is_doubtful or _POSIX_CLASS in source)


def _counts(run: re.Match[str]) -> range:
    return range(int(run["least"]), int(run["most"]) + 1)


def _further_copies(repeat: re.Match[str]) -> tuple[int, bool]:
    """How many a repetition adds to the first, and whether the last one loops."""
    if not (counts := repeat["counts"]):
        return 0, repeat[0][0] != "?"
    most = max([1, *map(float, re.findall(r"\d+", counts))])
    return int(min(most, _MAX_COUNT)) - 1, counts.rstrip().endswith(",")


def _atom_steps(atom: str, *, ignores_case: bool) -> int:
    """What it takes to compile one character, escape or class."""
    properties = len(_PROPERTY.findall(atom))
    if ignores_case and len(atom) > 1 and _BEYOND_ASCII.search(atom):
        return 8000 * max(1, properties)
    if properties:
        return 300 + 100 * properties + len(atom)
    ranges = 1 + len(atom) // 8 + len(_BEYOND_ASCII.findall(atom)) * (len(atom) > 1)
    is_folded = ignores_case and atom.startswith("[")
    return ranges + (80 if is_folded else 10) * bool(_WIDE.search(atom))
