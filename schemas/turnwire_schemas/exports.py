"""The file that `turnwire export` writes: JSON lines, between a first and a last of its own.

Each line ends in a checksum. A line without one counts as edited, and its structure is checked.
"""

import codecs
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

from pydantic import ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError
from pydantic_core import from_json

from turnwire_schemas.base import Id, Record, explain
from turnwire_schemas.history import Entry, Head, Setup
from turnwire_schemas.history_checks import history_problem

VERSION = 1
"""Any change to a line or to the records in it makes a new one."""

_CHECKSUM = b',"checksum":"'
_ON_PURPOSE = "After an edit on purpose, remove `checksum`: jq -c 'del(.checksum)'."
_OTHER_FILES = {
    codecs.BOM_UTF16_LE: "The file is UTF-16. Save it as UTF-8.",
    codecs.BOM_UTF16_BE: "The file is UTF-16. Save it as UTF-8.",
    b"\x1f\x8b": "The file is compressed. Pass it through gunzip.",
}


class _Line(Record):
    model_config = ConfigDict(extra="forbid")

    checksum: str | None = Field(default=None, exclude=True)
    """The first 16 hex digits of the SHA-256 of the line's bytes before `,"checksum"`."""

    def fields(self) -> bytes:
        """The line up to its checksum. A field that has its default is left out."""
        return self.__pydantic_serializer__.to_json(self, exclude_defaults=True)[:-1]

    def line(self) -> bytes:
        fields = self.fields()
        return b'%b%b%b"}\n' % (fields, _CHECKSUM, checksum_of(fields).encode())


class StartLine(_Line):
    """Opens an export."""

    type: Literal["export"]
    version: Literal[1]


class SetupLine(_Line):
    """Comes once, before the first conversation that has a step with it."""

    type: Literal["setup"]
    setup: Setup


class ConversationLine(_Line):
    """A whole conversation, as it was at one moment."""

    type: Literal["conversation"]
    conversation_id: Id
    head: Head
    entries: list[Entry]
    """Its own history first. Each thread's entries are in order."""

    @property
    def setup_ids(self) -> list[str]:
        return [*dict.fromkeys([entry.step.setup for entry in self.entries if entry.step])]


class EndLine(_Line):
    """Closes an export. One that lacks it was cut off."""

    type: Literal["end"]
    conversations: NonNegativeInt
    setups: NonNegativeInt


Line = Annotated[StartLine | SetupLine | ConversationLine | EndLine, Field(discriminator="type")]


class ExportError(ValueError):
    """A file cannot be used, because of this line."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


class Exported(NamedTuple):
    line: int
    conversation: ConversationLine
    setups: dict[str, Setup]
    """Those that its steps name, by id."""


def checksum_of(value: bytes) -> str:
    return hashlib.sha256(value).hexdigest()[:16]


def read_export(lines: Iterable[bytes]) -> Iterator[Exported]:
    """Yield each conversation of one export, or of several in a row, holding one at a time.

    A cut shows only at the end, so read to there before acting on any.

    Raises:
        ExportError: The file is cut off, damaged, or from a later version.
    """
    adapter: TypeAdapter[Line] = TypeAdapter(Line)
    setups: dict[str, Setup] = {}
    began_at = last = conversations = setup_lines = 0
    for number, raw in enumerate(lines, 1):
        if not (text := raw.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        line, last = _parse(adapter, number, text), number
        if isinstance(line, StartLine):
            if began_at:
                raise ExportError(number, f"The export from line {began_at} is cut off here.")
            began_at, conversations, setup_lines = number, 0, 0
        elif not began_at:
            raise ExportError(number, 'No line of type "export" opens this. The start is missing.')
        elif isinstance(line, SetupLine):
            if not line.checksum and line.setup.id != line.setup.true_id:
                raise ExportError(number, "A setup cannot be changed: other steps go by its id.")
            setups[line.setup.id] = line.setup
            setup_lines += 1
        elif isinstance(line, ConversationLine):
            if not line.checksum and (flaw := history_problem(line.head, line.entries, setups)):
                raise ExportError(number, f"Conversation {line.conversation_id!r}: {flaw}.")
            conversations += 1
            yield Exported(number, line, {id: setups[id] for id in line.setup_ids if id in setups})
        else:
            _check_counts(number, line, conversations, setup_lines)
            began_at = 0
    if not last:
        raise ExportError(1, "The file is empty.")
    if began_at:
        raise ExportError(
            last, 'The export is cut off after this line: none of type "end" follows.'
        )


def _parse(adapter: TypeAdapter[Line], number: int, text: bytes) -> Line:
    try:
        line = adapter.validate_json(text, extra="forbid")
    except ValidationError as error:
        raise ExportError(number, _unreadable(text, error)) from None
    # A program such as jq may have written the same values in other bytes.
    if line.checksum not in (None, checksum_of(text.rpartition(_CHECKSUM)[0])) and (
        line.checksum != checksum_of(line.fields())
    ):
        raise ExportError(number, f"It is damaged: it does not fit its checksum. {_ON_PURPOSE}")
    return line


def _unreadable(text: bytes, error: ValidationError) -> str:
    if other := _OTHER_FILES.get(text[:2]):
        return other
    if text in (b"{", b"[") or text.startswith(b"[{"):
        return "An export has one whole JSON object on each line, as `jq -c` writes them."
    with suppress(ValueError, TypeError, KeyError):
        fields = from_json(text)
        if fields["version"] > VERSION:
            return (
                f"The export is in version {fields['version']}, and this release reads up to "
                f"{VERSION}. Upgrade Turnwire."
            )
    problem = explain(error).replace(" at line 1 column ", " at byte ")
    return f"It is cut off, damaged, or not from `turnwire export`. {problem}."


def _check_counts(number: int, end: EndLine, conversations: int, setups: int) -> None:
    if end.checksum and (end.conversations, end.setups) != (conversations, setups):
        raise ExportError(
            number,
            f"Lines are missing or repeated: {end.conversations} conversations and {end.setups} "
            f"setups were exported, and the file has {conversations} and {setups}. {_ON_PURPOSE}",
        )
