"""Turnwire's client, with its defaults. It traces if the OTEL_* variables say so."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from bench import real
from bench.load import Turn, drive
from turnwire import Client
from turnwire.runtime.tracing import Tracing


@asynccontextmanager
async def connect() -> AsyncIterator[Turn]:
    Tracing("bench")
    async with Client.from_env() as client:

        async def turn(message: str) -> str:
            return (await client.ask(message)).content

        yield turn


@asynccontextmanager
async def connect_real() -> AsyncIterator[real.Begin]:
    async with Client.from_env() as client:

        async def begin(history: list[Any]) -> real.Talk:
            await client.append(name := uuid.uuid4().hex, history)

            async def talk() -> AsyncIterator[str]:
                async for item in client.stream(real.QUESTION, conversation_id=name):
                    if item.type == "token":
                        yield item.text

            return talk

        yield begin


if __name__ == "__main__":
    drive(connect, connect_real)
