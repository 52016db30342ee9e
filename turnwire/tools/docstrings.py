"""Splits a docstring into a note for each argument and a description, which keeps all the rest.

Google's, NumPy's, Sphinx's, Epydoc's and Markdown's lists of arguments are read. Docstring parsers
want one style named, and drop the sections and lines that they do not know.
"""

import re
from collections.abc import Collection

_TITLE = r"(?:(?:keyword|other|optional|required) )?(?:arg|argument|param|parameter|input)s?"
_HEADING = re.compile(rf"[#*_\s]*{_TITLE}[*_]*(?::[*_]*(?P<rest>.*))?", re.IGNORECASE)
_UNDERLINE = re.compile(r"[-=]{3,}")
_BULLET = re.compile(r"[-*+•]\s+|\d+\.\s+")
_NAME = r"[\\`*]*\w+[`*]*"
_ENTRY = re.compile(
    rf"(?P<names>{_NAME}(?:, *{_NAME})*)\s*(?:\((?P<type>.*?)\)[`*]*)?"
    r"(?:\s*:\**|\s+(?:--?|–|—)(?=\s|$)|$)\s*(?P<text>.*)"
)
_FIELD = re.compile(
    r"[:@](?P<tag>param|parameter|arg|argument|key|keyword|kwarg|type)\s+"
    r"(?:[^:]*\s)?(?P<names>[\\*]*\w+)\s*:\s*(?P<text>.*)"
)
_BARE_TYPE = re.compile(r"(?:[\w.]+(?:\[.*\])?(?: ?\| ?| or | of )?)++(?:, optional)?")


def read_docstring(text: str, arguments: Collection[str]) -> tuple[str, dict[str, str]]:
    """The description, and the notes by name. Only the names in `arguments` get a note."""
    lines, notes = text.splitlines(), dict[str, str]()
    kept: list[str] = []
    while lines:
        line = lines.pop(0)
        if (found := _FIELD.fullmatch(line.strip())) and (names := _names(found, arguments)):
            more = _take_deeper(lines, _indent(line))
            if found["tag"] != "type":
                _note(notes, names, [found["text"], *more])
        elif heading := _HEADING.fullmatch(line.rstrip()):
            kept += _read_list(line, heading["rest"] or "", lines, arguments, notes)
        else:
            kept.append(line)
    return re.sub(r"\n\s*\n", "\n\n", "\n".join(kept)).strip(), notes


def _read_list(
    heading: str, rest: str, lines: list[str], arguments: Collection[str], notes: dict[str, str]
) -> list[str]:
    """Take a list of arguments off `lines`, and return what of it is no argument's note."""
    margin, left = _indent(heading), list[str]()
    is_numpy = bool(lines and _UNDERLINE.fullmatch(lines[0].strip()))
    title = [heading.removesuffix(rest), *([lines.pop(0)] if is_numpy else [])]
    if rest.strip():
        lines.insert(0, " " * (margin + 1) + rest.strip())
    while lines:
        line, found = lines[0], _entry(lines[0])
        names = _names(found, arguments) if found else []
        if line.strip() and not names and _indent(line) <= margin and not _is_entry(lines):
            break
        del lines[0]
        if not (found and names):
            left += [line, *(_take_deeper(lines, _indent(line)) if found else [])]
            continue
        more = _take_deeper(lines, _indent(line), arguments if rest.strip() else ())
        while lines and _indent(lines[0]) > margin and lines[0].strip() and not _entry(lines[0]):
            more.append(lines.pop(0))
        text, kind = found["text"], (found["type"] or "").replace("`", "")
        if is_numpy and more:
            text, kind = "", text
        # A type only repeats the signature, but "int, in cents" and "{'a', 'b'}" say more.
        aside = f"({kind})" if kind and not _BARE_TYPE.fullmatch(kind) else ""
        _note(notes, names, [text, *more, aside])
    return [*title, *left] if "".join(left).strip() or not notes else [""]


def _entry(line: str) -> re.Match[str] | None:
    text = line.strip()
    return _ENTRY.fullmatch(text[bullet.end() :] if (bullet := _BULLET.match(text)) else text)


def _is_entry(lines: list[str]) -> bool:
    """Whether a line that is level with its heading goes on with the list, unlike `Returns:`."""
    found = _entry(lines[0])
    return bool(found and found["text"] and not found["names"].lstrip("`*")[0].isupper())


def _names(found: re.Match[str], arguments: Collection[str]) -> list[str]:
    names = re.findall(r"\w+", found["names"])
    return names if all(name in arguments for name in names) else []


def _take_deeper(lines: list[str], margin: int, stop_at: Collection[str] = ()) -> list[str]:
    """Take the lines that are indented further, and the blank ones among them."""
    count = 0
    for number, line in enumerate(lines, 1):
        if line.strip():
            if _indent(line) <= margin or ((found := _entry(line)) and _names(found, stop_at)):
                break
            count = number
    return [lines.pop(0) for _ in range(count)]


def _note(notes: dict[str, str], names: list[str], parts: list[str]) -> None:
    for name in names:
        notes[name] = " ".join(" ".join([notes.get(name, ""), *parts]).split())


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
