"""The index's file, and the one thread that touches it."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from turnwire.errors import SetupError
from turnwire.runtime import sqlite
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.index import histogram

P = ParamSpec("P")
T = TypeVar("T")


class DiskError(RefusalError, SetupError):
    """A query that meets it is refused. When the index does, the gateway stops with its text."""

    def __init__(self, cause: SetupError) -> None:
        super().__init__("unavailable", "This gateway's disk is full or failing.", retryable=True)
        self.args = cause.args


class Database:
    """Without a folder, it is a nameless file that goes with the process."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file = folder and folder / "index.sqlite"
        self._thread = ThreadPoolExecutor(1, "index")
        self._connection = connect(self._file)

    async def run(
        self,
        job: Callable[Concatenate[sqlite3.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        work = partial(job, self._connection, *args, **kwargs)
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.OperationalError as error:
            try:
                sqlite.stop_if_unwritable(error, self._folder)
            except SetupError as cause:
                raise DiskError(cause) from None
            raise

    def clear(self) -> None:
        """Start from nothing. No job may be running."""
        self._connection.close()
        sqlite.delete_cache(self._file)
        self._connection = connect(self._file)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._connection.close()


def connect(file: Path | None) -> sqlite3.Connection:
    schema = (files(__package__) / "schema.sql").read_text()
    db = sqlite.open_cache(file, schema, memory_kb=16384)
    db.create_function("merge_histograms", 2, histogram.merge, deterministic=True)
    return db
