"""What the commands that read stored conversations share."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

from turnwire import Client, KafkaSettings, SetupError, TurnError
from turnwire_ops.terminal import err, line

T = TypeVar("T")

PATIENCE_S = 5
"""For a read that the events can stand in for."""


def read(settings: KafkaSettings, what: Callable[[Client], Awaitable[T]]) -> T:
    """If it is refused or not answered, say why and exit with 1."""

    async def connected() -> T:
        async with Client(settings) as client:
            return await what(client)

    try:
        return asyncio.run(connected())
    except TurnError as refusal:
        err.print(line(refusal.error.message))
        sys.exit(1)


def go_by_events(cause: SetupError | TurnError) -> None:
    why = cause.error.message if isinstance(cause, TurnError) else cause
    err.print(line(f"{why} This goes by the events that Kafka still has.", "yellow"))
