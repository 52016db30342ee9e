"""What an import finds out before it stores anything: that the file is whole, and its ids free."""

import hashlib
import sqlite3
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from pydantic import ValidationError

from turnwire_ops.transfer.progress import Counter, conversations
from turnwire_ops.transfer.stored import Stored
from turnwire_schemas.base import Record
from turnwire_schemas.export_queries import Snapshot
from turnwire_schemas.exports import ConversationLine, ExportError, read_export
from turnwire_schemas.history import Setup
from turnwire_schemas.limits import Limits

_ROWS_AT_ONCE = 1000
_LONGER_NAMES = 256
"""By how many bytes an entry can be larger than the message that is stored for it."""
_SCHEMA = """
CREATE TABLE places (
    id TEXT UNIQUE, line INTEGER PRIMARY KEY, offset INTEGER, size INTEGER, digest TEXT,
    is_stored INTEGER DEFAULT 0
)
"""


class Place(NamedTuple):
    """Where a conversation stands in the file."""

    id: str
    line: int
    offset: int
    size: int
    digest: str


class CheckedFile:
    """An export that has been read to its end. Its ids are in a temporary file, not in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._db = sqlite3.connect("")
        self._db.execute(_SCHEMA)
        self._last_line = 0, 0
        self.setups: dict[str, Setup] = {}

    def close(self) -> None:
        self._db.close()

    def read(self, limits: Limits, counter: Counter) -> None:
        """Raises `ExportError`."""
        for number, conversation, setups in read_export(self._lines()):
            offset, size = self._last_line
            new = [setup for id, setup in setups.items() if id not in self.setups]
            if new or size > limits.request:
                _check_sizes(number, conversation, new, limits)
            self.setups |= setups
            self._add(
                Place(conversation.conversation_id, number, offset, size, _digest(conversation))
            )
            counter.add()

    async def compare(self, stored: Stored, counter: Counter) -> int:
        """Return how many are stored already.

        Raises:
            ExportError: An id holds something else.
        """
        same, taken, first = 0, 0, None
        for places in self.unstored():
            by_id = {place.id: place for place in places}
            async for id, snapshot in stored.snapshots([*by_id]):
                counter.add()
                place = by_id[id]
                if not snapshot or (snapshot.is_arriving and snapshot.digest == place.digest):
                    continue
                if snapshot.digest == place.digest or _holds(snapshot, self.at(place)):
                    self._db.execute("UPDATE places SET is_stored = 1 WHERE id = ?", (id,))
                    same += 1
                else:
                    taken, first = taken + 1, first or place
        if first:
            others = f" So do the ids of {conversations(taken - 1)} after it." if taken > 1 else ""
            problem = f"The id {first.id!r} holds something else already.{others}"
            raise ExportError(first.line, f"{problem} Erase it first, or leave it out.")
        return same

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM places").fetchone()[0])

    def unstored(self) -> Iterator[list[Place]]:
        query = """SELECT id, line, offset, size, digest FROM places
            WHERE line > ? AND NOT is_stored ORDER BY line LIMIT ?"""
        after = 0
        while places := [Place(*row) for row in self._db.execute(query, (after, _ROWS_AT_ONCE))]:
            yield places
            after = places[-1].line

    def at(self, place: Place) -> ConversationLine:
        self._file.seek(place.offset)
        text = self._file.read(place.size)
        with suppress(ValidationError):
            conversation = ConversationLine.model_validate_json(text.removeprefix(BOM_UTF8))
            if _digest(conversation) == place.digest:
                return conversation
        raise ExportError(place.line, "The file has changed since it was checked.")

    def _lines(self) -> Iterator[bytes]:
        offset = self._file.tell()
        for line in self._file:
            self._last_line = offset, len(line)
            yield line
            offset += len(line)

    def _add(self, place: Place) -> None:
        insert = "INSERT OR IGNORE INTO places VALUES (?, ?, ?, ?, ?, 0)"
        if not self._db.execute(insert, place).rowcount:
            query = "SELECT line, digest FROM places WHERE id = ?"
            line, digest = self._db.execute(query, (place.id,)).fetchone()
            if digest != place.digest:
                problem = f"Line {line} has the id {place.id!r} too, with other contents."
                raise ExportError(place.line, f"{problem} Leave one of them out.")


def _digest(conversation: ConversationLine) -> str:
    return hashlib.sha256(conversation.fields()).hexdigest()[:32]


def _holds(snapshot: Snapshot, wanted: ConversationLine) -> bool:
    """Whether it is the same conversation, which may have gone on since its export."""
    if snapshot.head and wanted.head.user not in (None, snapshot.head.user) and wanted.entries:
        return False
    return {each.encode() for each in snapshot.entries} >= {e.encode() for e in wanted.entries}


def _check_sizes(
    line: int, conversation: ConversationLine, setups: list[Setup], limits: Limits
) -> None:
    records: list[Record] = [*conversation.entries]
    for setup in setups:
        records += [setup.model_copy(update={"tools": []}), *setup.tools]
    sizes = [len(each.model_dump_json(exclude_defaults=True).encode()) for each in records]
    if (size := max(sizes, default=0)) > limits.value + _LONGER_NAMES:
        problem = f"Conversation {conversation.conversation_id!r} needs a record of {size} bytes"
        raise ExportError(line, f"{problem}, over kafka.max_record_bytes ({limits.record}) here.")
