"""`turnwire export`, `turnwire import` and `turnwire erase`"""

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO, NoReturn

from cyclopts import Parameter

from turnwire.client.connection import Connection
from turnwire.client.feed import Feed
from turnwire.errors import TurnError
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.access import DEFAULT_ACCESS, AccessOptions
from turnwire_ops.files import rereadable
from turnwire_ops.terminal import err, line
from turnwire_ops.transfer.checking import CheckedFile
from turnwire_ops.transfer.erasing import start_erasing
from turnwire_ops.transfer.exporting import write_export
from turnwire_ops.transfer.importing import Importer
from turnwire_ops.transfer.progress import Counter, conversations
from turnwire_ops.transfer.sending import Requests
from turnwire_ops.transfer.stored import Stored
from turnwire_schemas.exports import ExportError
from turnwire_schemas.limits import MAX_ID_CHARS

_STDIN = Path("-")


def export(
    *ids: str,
    user: str | None = None,
    client: str | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """Print conversations as JSON lines: by default, all of the client's.

    The exit code is 1 if an id holds nothing.

    Args:
        ids: Only these.
        user: Only this end user's.
        client: The client that they belong to.
    """
    _run(_export(access.client(client), _checked(ids, user), user))


def import_(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    client: str | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """Store the conversations of an export, and run nothing. It is safe to repeat.

    Nothing is stored unless the whole file is sound, and no id in it holds something else.

    Args:
        file: What `turnwire export` wrote, or - for standard input.
        client: The client to store them under.
    """
    _run(_import(access.client(client), file))


def erase(
    *ids: str,
    user: str | None = None,
    all: bool = False,
    client: str | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """Cancel conversations' turns and delete their history, for good.

    Args:
        ids: These conversations. Their forks stay.
        user: All of this end user's, forks included.
        all: All of the client's.
        client: The client that they belong to.
    """
    if bool(ids) + (user is not None) + all != 1:
        _fail("Say what to erase, in one way: ids, --user or --all.")
    _run(_erase(access.client(client), _checked(ids, user), user))


async def _export(settings: KafkaSettings, ids: Sequence[str], user: str | None) -> bool:
    async with Connection(settings, Feed()) as connection:
        stored = await Stored.through(connection)
        with Counter("Exported") as counter:
            written = await write_export(stored, sys.stdout.buffer, ids, user, counter)
    _report_missing(written.missing, user)
    busy = f" {written.unfinished:,} had work open or waiting, which no import resumes."
    err.print(f"Exported {conversations(counter.count)}.{busy if written.unfinished else ''}")
    return not written.missing


async def _import(settings: KafkaSettings, path: Path) -> bool:
    with _opened(path) as given, rereadable(given) as source, closing(CheckedFile(source)) as file:
        with _refusing(path, "Nothing was stored."), Counter("Read") as counter:
            file.read(settings.limits, counter)
        async with Connection(settings, Feed()) as connection:
            stored = await Stored.through(connection)
            with _refusing(path, "Nothing was stored."), Counter("Looked up", len(file)) as counter:
                same = await file.compare(stored, counter)
            importer = Importer(file, settings.limits, stored.partitions)
            with _refusing(path, "Run it again."), Counter("Imported", len(file) - same) as counter:
                async with Requests.open(connection) as requests:
                    await importer.start_all(requests, counter)
    there = f" {same:,} were there already." if same else ""
    refused = f" {importer.refused:,} were refused." if importer.refused else ""
    err.print(f"Imported {conversations(importer.stored)}.{there}{refused}")
    return not importer.refused


async def _erase(settings: KafkaSettings, ids: Sequence[str], user: str | None) -> bool:
    async with Connection(settings, Feed()) as connection:
        stored = await Stored.through(connection)
        missing = await stored.missing(ids)
        with Counter("Erased") as counter:
            async with Requests.open(connection) as requests:
                async for some in stored.select(ids, user):
                    await start_erasing(requests, some, counter)
    _report_missing(missing, None)
    err.print(f"Erased {conversations(counter.count - len(missing))}.")
    return True


def _checked(ids: Sequence[str], user: str | None) -> list[str]:
    """An empty name is most likely a shell variable that is not set."""
    for kind, name in [*(("An id", each) for each in ids), ("--user", user)]:
        if name is not None and not 0 < len(name) <= MAX_ID_CHARS:
            _fail(f"{kind} must have from 1 to {MAX_ID_CHARS} characters, not {len(name)}.")
    return [*dict.fromkeys(ids)]


def _opened(path: Path) -> BinaryIO:
    return sys.stdin.buffer if path == _STDIN else path.open("rb")


@contextmanager
def _refusing(path: Path, consequence: str) -> Iterator[None]:
    try:
        yield
    except ExportError as error:
        _fail(f"{'Standard input' if path == _STDIN else path}, {error} {consequence}")


def _report_missing(ids: list[str], user: str | None) -> None:
    for each in ids:
        whose = f" of the user {user!r}" if user else ""
        err.print(line(f"There is no conversation {each!r}{whose}."))


def _run(command: Coroutine[Any, Any, bool]) -> NoReturn:
    try:
        sys.exit(0 if asyncio.run(command) else 1)
    except TurnError as error:
        _fail(error.error.message)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        _fail(f"{error.filename or 'Cannot go on'}: {error.strerror or error}.")


def _fail(problem: str) -> NoReturn:
    err.print(line(problem))
    sys.exit(1)
