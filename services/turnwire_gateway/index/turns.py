"""Finds where a turn begins. Each search starts at the newest event, where most soon end."""

import json
import sqlite3

_EVENTS = """
FROM events JOIN bodies ON event = id
WHERE conversation = (SELECT id FROM conversations WHERE name = :name AND client = :client)
"""
_TYPE, _REQUEST = (
    f"json_extract(CAST(json AS TEXT), '$.{field}')" for field in ("type", "request_id")
)
_START = f"SELECT seq {_EVENTS} AND {_TYPE} = 'turn.started' AND {{}} ORDER BY seq DESC LIMIT 1"

RETRY_MARK = "#retry-"
"""Joins the `request_id` of a turn that failed to what makes that of a new try distinct."""


def named(db: sqlite3.Connection, client: str, name: str, *request_ids: str) -> int | None:
    """The `seq` at which the latest try of any of these requests started."""
    first_try = f"substr({_REQUEST}, 1, instr({_REQUEST} || :mark, :mark) - 1)"
    query = _START.format(f"{first_try} IN (SELECT value FROM json_each(:ids))")
    return _first(db, query, client=client, name=name, ids=json.dumps(request_ids), mark=RETRY_MARK)


def holding(db: sqlite3.Connection, client: str, name: str, seq: int) -> int | None:
    """The `seq` at which the turn of this event started."""
    its_own = f"seq <= :seq AND {_REQUEST} = (SELECT {_REQUEST} {_EVENTS} AND seq = :seq)"
    return _first(db, _START.format(its_own), client=client, name=name, seq=seq)


def _first(db: sqlite3.Connection, query: str, **values: object) -> int | None:
    row = db.execute(query, values).fetchone()
    return row[0] if row else None


def story(db: sqlite3.Connection, client: str, name: str, request_id: str) -> set[str]:
    """The types of a request's events. A refusal as `busy` is left out: it went on elsewhere."""
    code = "json_extract(CAST(json AS TEXT), '$.error.code')"
    query = f"SELECT {_TYPE} {_EVENTS} AND {_REQUEST} = :id AND {code} IS NOT 'busy'"
    rows = db.execute(query, {"client": client, "name": name, "id": request_id})
    return {kind for (kind,) in rows} - {"request.repeated"}


def request_ids(db: sqlite3.Connection, client: str, name: str) -> set[str]:
    rows = db.execute(f"SELECT DISTINCT {_REQUEST} {_EVENTS}", {"client": client, "name": name})
    return {request_id for (request_id,) in rows}


def begun_with(db: sqlite3.Connection, client: str, prefix: str, since: float) -> list[str]:
    """The names of recently active conversations that have this prefix, the newest first."""
    query = """
    SELECT name FROM conversations
    WHERE name > :prefix AND name < :prefix || '~' AND client = :client AND +updated >= :since
    ORDER BY id DESC LIMIT 10
    """
    rows = db.execute(query, {"client": client, "prefix": prefix, "since": since})
    return [name for (name,) in rows]
