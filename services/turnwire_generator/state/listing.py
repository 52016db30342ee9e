"""The cache's indexes of conversations and of waiting approvals. Times are in milliseconds.

An index leaves copies of its entries behind as it grows, which an erasure does not reach. So it
holds no `user`, only a hash that is too short to tell whose it was. A match must be checked.
"""

import hashlib
import sqlite3
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from turnwire_schemas.queries import Position

SCHEMA = """
CREATE TABLE heads (
    number INTEGER PRIMARY KEY, client TEXT, user INTEGER, active_at INTEGER, holds TEXT
);
CREATE INDEX by_activity ON heads (client, active_at);
CREATE INDEX open_by_activity ON heads (client, active_at) WHERE holds = 'open';
CREATE INDEX by_user ON heads (user, active_at) WHERE user IS NOT NULL;
CREATE TABLE approvals (
    number INTEGER, slot TEXT, call_id TEXT, client TEXT, since INTEGER,
    PRIMARY KEY (number, slot, call_id)
) WITHOUT ROWID;
CREATE INDEX by_wait ON approvals (client, since, call_id);
CREATE INDEX by_call_id ON approvals (call_id);
"""
TABLES = "heads", "approvals"
_TAG_BYTES = 3
_FEW = 2000

Holds = Literal["open", "history", "nothing"]
_AT_LEAST = {"open": ["holds = 'open'"], "history": ["holds != 'nothing'"], "nothing": []}


class Listed(NamedTuple):
    active_at: int
    conversation_id: str


class ListedApproval(NamedTuple):
    since: int
    call_id: str
    conversation_id: str


class _Wait(msgspec.Struct):
    type: str = ""
    since: float = 0


class _Call(msgspec.Struct):
    """In format version 1, it has the fields of its wait itself."""

    id: str
    wait: _Wait | None = None
    awaits_approval: bool = False
    since: float = 0


class _Turn(msgspec.Struct):
    calls: tuple[_Call, ...] = ()


class _Thread(msgspec.Struct):
    user: str | None = None
    turn: _Turn | None = None


_decode_thread = msgspec.json.Decoder(_Thread).decode


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


class Listing:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def note_head(
        self, number: int, key: bytes, head: bytes | None, holds: Holds | None, written_at: float
    ) -> None:
        if head is None or holds is None:
            self._db.execute("DELETE FROM heads WHERE number = ?", (number,))
            return
        client, user = _client(key), _decode_thread(head).user
        row = number, client, user and _tag(client, user), milliseconds(written_at), holds
        self._db.execute("REPLACE INTO heads VALUES (?, ?, ?, ?, ?)", row)

    def note_calls(self, number: int, key: bytes, slot: str, thread: bytes | None) -> None:
        self._db.execute("DELETE FROM approvals WHERE number = ? AND slot = ?", (number, slot))
        turn = _decode_thread(thread).turn if thread and b"approval" in thread else None
        for call in turn.calls if turn else ():
            wait = call.wait or _Wait("approval" * call.awaits_approval, call.since)
            if wait.type == "approval":
                row = number, slot, call.id, _client(key), milliseconds(wait.since)
                self._db.execute("INSERT INTO approvals VALUES (?, ?, ?, ?, ?)", row)

    def conversations(
        self,
        client: str,
        *,
        user: str | None = None,
        prefix: str = "",
        holds: Holds = "history",
        by_id: bool = False,
        after: Position | None = None,
    ) -> Iterator[Listed]:
        """Those that hold at least that much, the latest first or `by_id`, read as taken."""
        start = f"{client}/{prefix}".encode()
        end, (time, name) = start + b"\xff", after or (2**62, "")
        conditions = ["conversation >= :start AND conversation < :end"]
        conditions += _AT_LEAST[holds]
        # CROSS JOIN fixes the order of the tables, as SQLite has no statistics to choose by.
        tables = "heads CROSS JOIN conversations"
        if user is not None:
            conditions.append("user = :user")
        elif by_id or (prefix and self._are_few(start, end)):
            tables = "conversations CROSS JOIN heads"
        else:
            conditions.append("client = :client")
        if by_id:
            order, start = "conversation", max(start, f"{client}/{name}\0".encode())
        else:
            order = "active_at DESC, conversation DESC"
            conditions.append("active_at <= :time AND (active_at < :time OR conversation < :key)")
        values = {"client": client, "user": user and _tag(client, user), "time": time}
        rows = self._db.execute(
            f"SELECT active_at, conversation FROM {tables} USING (number)"
            f" WHERE {' AND '.join(conditions)} ORDER BY {order}",
            values | {"start": start, "end": end, "key": f"{client}/{name}".encode()},
        )
        return (Listed(active_at, _name(key)) for active_at, key in rows)

    def _are_few(self, start: bytes, end: bytes) -> bool:
        """Few are quicker to sort, and many are quicker to come across in order."""
        query = "SELECT 1 FROM conversations WHERE conversation >= ? AND conversation < ?"
        return not self._db.execute(f"{query} LIMIT 1 OFFSET ?", (start, end, _FEW)).fetchone()

    def active_at(self, key: bytes) -> int | None:
        query = "SELECT active_at FROM conversations JOIN heads USING (number)"
        row = self._db.execute(f"{query} WHERE conversation = ?", (key,)).fetchone()
        return row[0] if row else None

    def approvals(
        self, client: str, *, conversation_id: str | None, call_id: str | None, after: Position
    ) -> tuple[int, Iterator[ListedApproval]]:
        """How many there are in all, and those from `after` on, the oldest first."""
        only = "client = :client"
        if conversation_id is not None:
            only = "number = (SELECT number FROM conversations WHERE conversation = :key)"
        if call_id is not None:
            only = f"+{only} AND call_id = :only"  # The plus keeps SQLite off the wider index.
        values = {"client": client, "key": f"{client}/{conversation_id}".encode(), "only": call_id}
        (total,) = self._db.execute(
            f"SELECT count(*) FROM approvals WHERE {only}", values
        ).fetchone()
        rows = self._db.execute(
            "SELECT since, call_id,"
            " (SELECT conversation FROM conversations WHERE number = approvals.number)"
            f" FROM approvals WHERE {only} AND (since, call_id) > (:since, :call_id)"
            " ORDER BY since, call_id",
            values | {"since": after[0], "call_id": after[1]},
        )
        return total, (ListedApproval(since, call, _name(key)) for since, call, key in rows)


def _client(key: bytes) -> str:
    return key.partition(b"/")[0].decode()


def _name(key: bytes) -> str:
    return key.partition(b"/")[2].decode()


def _tag(client: str, user: str) -> int:
    digest = hashlib.blake2b(f"{client}/{user}".encode(), digest_size=_TAG_BYTES).digest()
    return int.from_bytes(digest)
