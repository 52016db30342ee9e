"""Server-sent events."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from pydantic import ValidationError
from sse_starlette import EventSourceResponse

from turnwire.client.streaming import TokensDiscarded
from turnwire.errors import TurnError
from turnwire.runtime.waiting import wait_at_most
from turnwire_gateway.errors import Problem, RefusalError
from turnwire_schemas.base import explain
from turnwire_schemas.events import Error, ErrorCode, Event, Token
from turnwire_schemas.limits import MIB
from turnwire_schemas.open_calls import WAITS, wait_after

OPENED = b"retry: 1000\n\n"
"""Tells a browser how soon to reconnect, and any reader that nothing from now on is missed."""

_HEAD_WITHIN_S = 2
_SEND_TIMEOUT_S = 60
_MAX_UNREAD_BYTES = 4 * MIB

Frames = AsyncGenerator[bytes, None]
ErrorFrame = Callable[[Error], bytes]


def frame(data: bytes, *, name: str | None = None, seq: int | None = None) -> bytes:
    """`data` is compact JSON, which has no line break."""
    head = (f"id: {seq}\n" if seq else "") + (f"event: {name}\n" if name else "")
    return b"%sdata: %s\n\n" % (head.encode(), data)


def frame_of(item: Event | Token | TokensDiscarded) -> bytes:
    data = item.encode()
    if item.type in WAITS:
        wait = wait_after(item.type, getattr(item, "executor", None))
        data = b'%s,"waits_for":%s}' % (data[:-1], json.dumps(wait).encode())
    return frame(data, name=item.type, seq=getattr(item, "seq", None))


def _error_frame(error: Error) -> bytes:
    return frame(Problem(error=error).encode(), name="error")


def response(frames: Frames, on_error: ErrorFrame = _error_frame) -> EventSourceResponse:
    """Send frames as fast as the reader takes them. An error becomes the last one."""
    content = _with_error(frames, on_error)
    return EventSourceResponse(content, sep="\n", send_timeout=_SEND_TIMEOUT_S)


async def relayed(frames: Frames, on_error: ErrorFrame = _error_frame) -> EventSourceResponse:
    """Answer with a turn's frames. A prompt error before the first of them gets its own status."""
    relaying = relay(frames)
    first = await anext(relaying)

    async def every() -> Frames:
        async with aclosing(relaying):
            yield first
            async for each in relaying:
                yield each

    return response(every(), on_error)


async def relay(frames: Frames) -> Frames:
    """Take a turn's frames as they come, whatever the reader's speed, and hand them on in bulk.

    A turn cannot be paused, and would otherwise queue up unseen behind a reader that stalls.
    If it is slow to begin, an empty frame comes first, so that the answer can have its head.
    """
    unread, has_news = bytearray(), asyncio.Event()

    async def collect() -> None:
        async with aclosing(frames):
            async for each in frames:
                if len(unread) > _MAX_UNREAD_BYTES:
                    raise RefusalError("too_slow", "The stream was not read fast enough.")
                unread.extend(each)
                has_news.set()

    collecting = asyncio.create_task(collect())
    collecting.add_done_callback(lambda _: has_news.set())
    try:
        await wait_at_most(has_news, _HEAD_WITHIN_S)
        if not has_news.is_set():
            yield b""
        while unread or not collecting.done():
            if not unread:
                has_news.clear()
                await has_news.wait()
                continue
            taken = bytes(unread)
            unread.clear()
            yield taken
        collecting.result()
    finally:
        collecting.cancel()


async def _with_error(frames: Frames, on_error: ErrorFrame) -> Frames:
    try:
        async with aclosing(frames):
            async for each in frames:
                if each:
                    yield each
    except TurnError as refusal:
        yield on_error(refusal.error)
    except ValidationError as error:
        yield on_error(Error.of(ErrorCode.INVALID_REQUEST, explain(error)))
