"""`turnwire dead-letters`"""

import asyncio
import json
import sys
from pathlib import Path

from aiokafka.errors import KafkaError
from cyclopts import App

from turnwire.errors import SetupError
from turnwire.runtime import kafka
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.access import DEFAULT_ACCESS, AccessOptions
from turnwire_ops.records import read_topic
from turnwire_ops.terminal import err, line, out, plain
from turnwire_schemas.dead_letters import DeadLetter
from turnwire_schemas.names import ADMIN, client_principal

app = App(name="dead-letters", help="List or replay unreadable records, as the principal `admin`.")


@app.default
@app.command(name="list")
def list_letters(*, json_lines: bool = False, access: AccessOptions = DEFAULT_ACCESS) -> None:
    """List the dead letters, each with its number, origin and cause.

    It takes the credentials of the principal `admin`.

    Args:
        json_lines: Print each whole record as a line of JSON.
    """
    letters = asyncio.run(_read(access.settings(ADMIN)))
    if not letters:
        err.print("There are no dead letters.")
    for number, letter in letters.items():
        if json_lines:
            print(json.dumps({"number": number, **letter.model_dump(mode="json")}))
            continue
        origin = f"{letter.origin.topic}[{letter.origin.partition}]@{letter.origin.offset}"
        out.print(line(f"{number}  {letter.time:%Y-%m-%d %H:%M:%S}  {origin}  {letter.cause}"))
        out.print(line(f"   {_as_text(letter.value[:400])}", "dim", limit=100))


@app.command
def show(number: int, /, *, access: AccessOptions = DEFAULT_ACCESS) -> None:
    """Print one record's value. A pipe or a file gets its exact bytes.

    Args:
        number: As `list` shows it.
    """
    letter = _find(access.settings(ADMIN), number)
    if sys.stdout.isatty():
        out.print(plain(_as_text(letter.value)))
    else:
        sys.stdout.buffer.write(letter.value)


@app.command
def replay(
    number: int,
    /,
    *,
    value: Path | None = None,
    client_env_file: Path | None = None,
    access: AccessOptions = DEFAULT_ACCESS,
) -> None:
    """Send a request again, as its client. The dead letter stays until its retention ends.

    Args:
        number: As `list` shows it.
        value: A file with the corrected record, to send in its place.
        client_env_file: The client's credentials, where there is no folder of `turnwire dev`.
    """
    admin = access.settings(ADMIN)
    letter = _find(admin, number)
    topic = letter.origin.topic
    client = topic.rpartition(".")[2]
    if topic != admin.names.requests(client):
        raise SetupError(f"Only requests can be replayed, and this record is from {topic}.")
    if letter.truncated and not value:
        raise SetupError("Only the start of this record was kept. Give all of it with --value.")
    if client_env_file:
        sender = KafkaSettings.read(client_env_file)
    elif access.folder:
        sender = access.settings(client_principal(client))
    else:
        raise SetupError(f"Give the credentials of the client {client!r} with --client-env-file.")
    try:
        content = value.read_bytes() if value else letter.value
    except OSError as error:
        raise SetupError(f"{value}: {error.strerror}") from None
    out.print(f"Sent to {asyncio.run(_send(sender, topic, letter.key, content))}.")


async def _read(settings: KafkaSettings) -> dict[int, DeadLetter]:
    records = await read_topic(settings, settings.names.dead_letters)
    return {record.offset: DeadLetter.model_validate_json(record.value) for record in records}


def _find(settings: KafkaSettings, number: int) -> DeadLetter:
    if letter := asyncio.run(_read(settings)).get(number):
        return letter
    raise SetupError(f"There is no dead letter {number}. See `turnwire dead-letters list`.")


async def _send(settings: KafkaSettings, topic: str, key: bytes | None, value: bytes) -> str:
    try:
        async with kafka.started(kafka.producer(settings, enable_idempotence=True)) as producer:
            sent = await producer.send_and_wait(topic, value, key)
    except KafkaError as error:
        raise SetupError(f"Cannot write to {topic}: {error}") from None
    return f"{topic}[{sent.partition}]@{sent.offset}"


def _as_text(value: bytes) -> str:
    return value.decode(errors="backslashreplace")
