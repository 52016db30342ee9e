"""A SQLite copy of one partition of the state topic.

It is saved only when all that it holds is committed, and closing it drops the rest. It can be
deleted at any time: the topic rebuilds it.
"""

import sqlite3
import time
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from turnwire.caches import PRAGMAS

_SCHEMA = f"""{PRAGMAS}
PRAGMA cache_size = -4000;
PRAGMA wal_autocheckpoint = 8000;
CREATE TABLE IF NOT EXISTS state (
    conversation BLOB, slot TEXT, value BLOB, kind INTEGER, written_at REAL,
    PRIMARY KEY (conversation, slot)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_age ON state (kind, written_at) WHERE kind IS NOT NULL;
CREATE TABLE IF NOT EXISTS position (lineage TEXT, offset INTEGER, saved_at REAL);
"""


class Kind(IntEnum):
    """The rows that have to be found by their age rather than their key."""

    OPEN_HEAD = 1
    IDLE_HEAD = 2
    SEEN = 3


Row = tuple[bytes, str, bytes | None, Kind | None, float]
"""Conversation, slot, value (none to delete it), kind and time of writing."""


class Position(NamedTuple):
    lineage: str
    offset: int
    """Of the last checkpoint that the cache includes."""
    saved_at: float


def cache_files(folder: Path, topic: str, partition: int) -> list[Path]:
    """The database, then its log."""
    return [folder / f"{topic}-{partition}.v1.sqlite{suffix}" for suffix in ("", "-wal")]


class Cache:
    def __init__(self, path: Path | None) -> None:
        # With an empty name SQLite uses a file that has no name, and that no crash leaves behind.
        self._db = sqlite3.connect(path or "", timeout=0)
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def position(self) -> Position | None:
        row = self._db.execute("SELECT * FROM position").fetchone()
        return Position(*row) if row else None

    def save(self, lineage: str, offset: int, *, scrub: bool = False) -> None:
        """Make what was written last through a restart. `scrub` drops old pages from the log."""
        self._db.execute("DELETE FROM position")
        self._db.execute("INSERT INTO position VALUES (?, ?, ?)", (lineage, offset, time.time()))
        self._db.commit()
        if scrub:
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def clear(self) -> None:
        self._db.execute("DELETE FROM state")
        self._db.execute("DELETE FROM position")

    def write(self, rows: Iterable[Row]) -> None:
        """Each key may come only once."""
        kept, deleted = [], []
        for row in rows:
            if row[2] is None:
                deleted.append(row[:2])
            else:
                kept.append(row)
        self._db.executemany("REPLACE INTO state VALUES (?, ?, ?, ?, ?)", kept)
        if deleted:
            self._db.executemany("DELETE FROM state WHERE conversation = ? AND slot = ?", deleted)

    def read(self, conversation: bytes, start: str, end: str) -> list[tuple[str, bytes]]:
        query = "SELECT slot, value FROM state WHERE conversation = ? AND slot >= ? AND slot < ?"
        return self._db.execute(f"{query} ORDER BY slot", (conversation, start, end)).fetchall()

    def oldest(self, kind: Kind, before: float, limit: int) -> list[tuple[bytes, str]]:
        query = "SELECT conversation, slot FROM state WHERE kind = ? AND written_at < ?"
        values = (kind, before, limit)
        return self._db.execute(f"{query} ORDER BY written_at LIMIT ?", values).fetchall()
