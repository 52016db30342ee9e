"""A library's opening hours and loans."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from os import environ

from turnwire import ToolContext, ToolError, tool

_HOURS = {"central": "09:00–17:00", "west": "10:00–16:00"}
_LOANS = """
CREATE TABLE IF NOT EXISTS loans (id TEXT PRIMARY KEY, title TEXT, due TEXT);
INSERT OR IGNORE INTO loans VALUES ('L-1001', 'Moby-Dick', date('now', '+3 days'));
"""


@asynccontextmanager
async def lifespan() -> AsyncIterator[sqlite3.Connection]:
    """Open the loans: the SQLite file that `LIBRARY_DB` names, or else a sample in memory."""
    with closing(sqlite3.connect(environ.get("LIBRARY_DB", ":memory:"))) as database:
        database.executescript(_LOANS)
        yield database


@tool(read_only=True)
async def lookup_hours(branch: str) -> str:
    """Look up the opening hours of a library branch.

    Args:
        branch: The branch's name. (choices: ["central", "west"])
    """
    return _HOURS[branch]


@tool
async def renew_loan(loan_id: str, ctx: ToolContext) -> dict[str, str]:
    """Renew a library loan for three more weeks.

    Args:
        loan_id: The loan's id.
    """
    renewal = "UPDATE loans SET due = date(due, '+21 days') WHERE id = ? RETURNING title, due"
    with ctx.resources as database:
        loans = database.execute(renewal, (loan_id,)).fetchall()
    if not loans:
        raise ToolError(f"There is no loan {loan_id}.")
    title, due = loans[0]
    return {"renewed": title, "now_due": due}
