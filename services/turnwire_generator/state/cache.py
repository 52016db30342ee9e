"""A SQLite copy of one partition of the state topic.

It is saved only when all that it holds is committed, and closing it drops the rest. It can be
deleted at any time: the topic rebuilds it.

SQLite zeroes a deleted row, but not the copies that it left behind when it moved the row between
pages. So each conversation's values are encrypted, and an erasure overwrites their secret, which
stands in a row that never moves: it is never deleted, only left for another conversation.
The secrets are in the file: this hides nothing else.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from turnwire.runtime import sqlite
from turnwire_generator.state import listing

ERASURE = "erasure"
"""The slot whose deletion says that its conversation was erased."""

_SECRET_BYTES = 16
_NONCE_BYTES = 12
# Rows go by a number rather than by the conversation's id, which is often random. Those of new
# conversations then share pages at the table's end, and a save writes far fewer.
_SCHEMA = """
CREATE TABLE secrets (number INTEGER PRIMARY KEY, secret BLOB);
CREATE TABLE unused (number INTEGER PRIMARY KEY);
CREATE TABLE conversations (number INTEGER PRIMARY KEY, conversation BLOB UNIQUE);
CREATE TABLE state (
    number INTEGER, slot TEXT, value BLOB, kind INTEGER, written_at REAL, expires_at REAL,
    PRIMARY KEY (number, slot)
) WITHOUT ROWID;
CREATE INDEX by_age ON state (kind, written_at) WHERE kind IS NOT NULL;
CREATE INDEX by_expiry ON state (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX by_call ON state (slot) WHERE kind = 5;
CREATE TABLE position (lineage TEXT, offset INTEGER, saved_at REAL);
"""
_KEYS = "SELECT conversation, slot FROM state JOIN conversations USING (number)"


class Kind(IntEnum):
    """The rows that have to be found by something else than their conversation."""

    OPEN_HEAD = 1
    IDLE_HEAD = 2
    SEEN = 3
    EMPTY_HEAD = 4
    UNKNOWN_OUTCOME = 5


_HOLDS: dict[Kind | None, listing.Holds] = {
    Kind.OPEN_HEAD: "open",
    Kind.IDLE_HEAD: "history",
    Kind.EMPTY_HEAD: "nothing",
}

Row = tuple[bytes, str, bytes | None, Kind | None, float, float | None]
"""Conversation, slot, value (none to delete it), kind, time of writing, and its own expiry."""


class Position(NamedTuple):
    lineage: str
    offset: int
    """Of the last checkpoint that the cache includes."""
    saved_at: float


def cache_file(folder: Path | None, topic: str, partition: int) -> Path | None:
    return folder and folder / f"{topic}-{partition}.v1.sqlite"


class Cache:
    def __init__(self, file: Path | None) -> None:
        self._db = sqlite.open_cache(file, _SCHEMA + listing.SCHEMA, memory_kb=4000)
        self.listing = listing.Listing(self._db)

    def close(self) -> None:
        self._db.close()

    def position(self) -> Position | None:
        row = self._db.execute("SELECT * FROM position").fetchone()
        return Position(*row) if row else None

    def save(self, lineage: str, offset: int, *, scrub: bool = False) -> None:
        """Make what was written last through a restart. `scrub` is for after an erasure."""
        self._db.execute("DELETE FROM position")
        self._db.execute("INSERT INTO position VALUES (?, ?, ?)", (lineage, offset, time.time()))
        self._db.commit()
        if scrub:
            sqlite.scrub(self._db)

    def clear(self) -> None:
        for table in ("secrets", "unused", "conversations", "state", "position", *listing.TABLES):
            self._db.execute(f"DELETE FROM {table}")

    def write(self, rows: Iterable[Row]) -> None:
        """Each key may come only once."""
        known: dict[bytes, tuple[int, AESGCM]] = {}
        kept, deleted, erased = [], [], []
        for conversation, slot, value, kind, written_at, expires_at in rows:
            if conversation not in known:
                known[conversation] = self._find(conversation) or self._add(conversation)
            number, cipher = known[conversation]
            if slot == "head":
                self.listing.note_head(number, conversation, value, _HOLDS.get(kind), written_at)
            if slot == "head" or slot.startswith("call."):
                self.listing.note_calls(number, conversation, slot, value)
            if value is not None:
                kept.append((number, slot, _seal(cipher, value), kind, written_at, expires_at))
            else:
                deleted.append((number, slot))
                erased += [(number, cipher)] if slot == ERASURE else []
        self._db.executemany("REPLACE INTO state VALUES (?, ?, ?, ?, ?, ?)", kept)
        self._db.executemany("DELETE FROM state WHERE number = ? AND slot = ?", deleted)
        for number, cipher in erased:
            self._replace_secret(number, cipher)
        for number in {row[0] for row in deleted} - {row[0] for row in kept} if deleted else ():
            self._remove_if_empty(number)

    def read(self, conversation: bytes, start: str, end: str) -> dict[str, bytes]:
        """The slots from `start` up to `end`, in order."""
        found = self._find(conversation)
        return self._slots(*found, start, end) if found else {}

    def scan(
        self, conversation: bytes, start: str, end: str, *, backwards: bool
    ) -> Iterator[tuple[str, bytes]]:
        """Like `read`, but each is read only as it is taken."""
        if found := self._find(conversation):
            yield from self._scan(*found, start, end, "DESC" if backwards else "")

    def oldest(self, kind: Kind, before: float, limit: int) -> list[tuple[bytes, str]]:
        query = f"{_KEYS} WHERE kind = ? AND written_at < ? ORDER BY written_at LIMIT ?"
        return self._db.execute(query, (kind, before, limit)).fetchall()

    def expired(self, before: float, limit: int) -> list[tuple[bytes, str]]:
        query = f"{_KEYS} WHERE expires_at < ? ORDER BY expires_at LIMIT ?"
        return self._db.execute(query, (before, limit)).fetchall()

    def with_unknown_outcome(self, slot: str) -> bytes | None:
        row = self._db.execute(f"{_KEYS} WHERE kind = 5 AND slot = ?", (slot,)).fetchone()
        return row[0] if row else None

    def _find(self, conversation: bytes) -> tuple[int, AESGCM] | None:
        query = "SELECT number, secret FROM conversations JOIN secrets USING (number)"
        row = self._db.execute(f"{query} WHERE conversation = ?", (conversation,)).fetchone()
        return (row[0], AESGCM(row[1])) if row else None

    def _add(self, conversation: bytes) -> tuple[int, AESGCM]:
        secret = os.urandom(_SECRET_BYTES)
        (number,) = self._db.execute("SELECT min(number) FROM unused").fetchone()
        if number:
            self._db.execute("DELETE FROM unused WHERE number = ?", (number,))
            self._set_secret(number, secret)
        else:
            number = self._db.execute("INSERT INTO secrets VALUES (NULL, ?)", (secret,)).lastrowid
        self._db.execute("INSERT INTO conversations VALUES (?, ?)", (number, conversation))
        return number, AESGCM(secret)

    def _remove_if_empty(self, number: int) -> None:
        if not self._db.execute("SELECT 1 FROM state WHERE number = ?", (number,)).fetchone():
            self._db.execute("DELETE FROM conversations WHERE number = ?", (number,))
            self._db.execute("INSERT INTO unused VALUES (?)", (number,))
            self._set_secret(number, bytes(_SECRET_BYTES))

    def _set_secret(self, number: int, secret: bytes) -> None:
        self._db.execute("UPDATE secrets SET secret = ? WHERE number = ?", (secret, number))

    def _slots(self, number: int, cipher: AESGCM, start: str, end: str) -> dict[str, bytes]:
        return dict(self._scan(number, cipher, start, end))

    def _scan(
        self, number: int, cipher: AESGCM, start: str, end: str, order: str = ""
    ) -> Iterator[tuple[str, bytes]]:
        query = "SELECT slot, value FROM state WHERE number = ? AND slot >= ? AND slot < ?"
        rows = self._db.execute(f"{query} ORDER BY slot {order}", (number, start, end))
        try:
            for slot, sealed in rows:
                yield slot, cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except InvalidTag:
            raise sqlite3.DatabaseError("a value is damaged") from None

    def _replace_secret(self, number: int, old: AESGCM) -> None:
        secret = os.urandom(_SECRET_BYTES)
        new, left = AESGCM(secret), self._slots(number, old, "", "~")
        self._set_secret(number, secret)
        self._db.executemany(
            "UPDATE state SET value = ? WHERE number = ? AND slot = ?",
            [(_seal(new, value), number, slot) for slot, value in left.items()],
        )


def _seal(cipher: AESGCM, value: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + cipher.encrypt(nonce, value, None)
