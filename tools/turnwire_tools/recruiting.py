"""Job candidates, from a SQLite file that is opened read-only."""

import sqlite3
from contextlib import closing
from os import environ
from pathlib import Path

from turnwire import ToolError, tool

_DATABASE = Path(environ.get("RECRUITING_DB") or Path(__file__).with_name("candidates.sqlite"))


@tool(read_only=True)
def get_candidate_status(candidate_id: str | int) -> dict[str, str]:
    """Get the current status of a candidate in the recruitment process.

    Args:
        candidate_id: The candidate's id.
    """
    with closing(sqlite3.connect(f"{_DATABASE.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        query = "SELECT * FROM candidates WHERE candidate_id = ?"
        candidate = database.execute(query, (str(candidate_id),)).fetchone()
    if candidate is None:
        raise ToolError(f"There is no candidate {candidate_id}.")
    return dict(candidate)
