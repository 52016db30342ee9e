"""The index's file, and the one thread that touches it."""

import asyncio
import sqlite3
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import structlog

from turnwire.caches import PRAGMAS
from turnwire.errors import SetupError

log = structlog.get_logger()

P = ParamSpec("P")
T = TypeVar("T")

_PRAGMAS = f"""{PRAGMAS}
PRAGMA cache_size = -16384;
PRAGMA wal_autocheckpoint = 4096;
"""


class Database:
    """Without a folder, it is a nameless file that goes with the process."""

    def __init__(self, folder: Path | None) -> None:
        self._file = folder and folder / "index.sqlite"
        self._thread = ThreadPoolExecutor(1, "index")
        try:
            self._connection = self._open()
        except OSError as error:
            raise SetupError(f"TURNWIRE_CACHE_DIR: {folder}: {error.strerror}") from None

    async def run(
        self,
        job: Callable[Concatenate[sqlite3.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        work = partial(job, self._connection, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def clear(self) -> None:
        """Start from nothing. No job may be running."""
        self._connection.close()
        self._delete()
        self._connection = connect(self._file)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._connection.close()

    def _open(self) -> sqlite3.Connection:
        try:
            return connect(self._file)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise SetupError(f"TURNWIRE_CACHE_DIR: another gateway uses {self._file}") from None
            log.warning("Rebuilding the index", cause=str(error))
            self._delete()
            return connect(self._file)

    def _delete(self) -> None:
        for file in self._file.parent.glob(f"{self._file.name}*") if self._file else ():
            file.unlink()


def connect(file: Path | None) -> sqlite3.Connection:
    """Open or create an index.

    Raises:
        sqlite3.DatabaseError: The file is damaged, in use, or from another release.
    """
    schema = (files(__package__) / "schema.sql").read_text()
    version = zlib.crc32(schema.encode()) >> 1
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)
    db = sqlite3.connect(file or "", timeout=1, check_same_thread=False)
    try:
        db.executescript(_PRAGMAS)
        [found] = db.execute("PRAGMA user_version").fetchone()
        if not found:
            db.executescript(f"BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;")
        elif found != version:
            raise sqlite3.DatabaseError("it was written by another release")
    except sqlite3.DatabaseError:
        db.close()
        raise
    return db
