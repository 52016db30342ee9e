"""Answers the calls of client tools with a function of the caller's."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from typing import Any

from turnwire.client.connection import Connection
from turnwire.client.feed import Watch
from turnwire.errors import ToolError, TurnError
from turnwire.tools.results import ResultWriter
from turnwire_schemas.events import ErrorCode, ToolRequested
from turnwire_schemas.images import Illustrated, images_in
from turnwire_schemas.limits import MAX_CLIENT_RESULT_BYTES
from turnwire_schemas.requests import ClientResult

log = logging.getLogger(__name__)

_UNUSED = "The answer of on_call to %s was not used. %s"
_TOO_LARGE = "The tool ran, but its result is too large."

OnCall = Callable[[ToolRequested], Any]
"""Returns the call's result, or raises `ToolError` with a text for the model."""


class Answering:
    """The calls of one turn, which run side by side. A failure to answer one goes to `watch`."""

    def __init__(self, connection: Connection, on_call: OnCall, watch: Watch) -> None:
        self._connection, self._on_call, self._watch = connection, on_call, watch
        self._tasks: list[asyncio.Task[None]] = []

    def begin(self, call: ToolRequested) -> None:
        self._tasks.append(asyncio.create_task(self._answer(call)))

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _answer(self, call: ToolRequested) -> None:
        try:
            result = _result(call, await self._run(call))
        except asyncio.CancelledError:
            log.warning(_UNUSED, call.call_id, "The wait for its turn ended first.")
            raise
        except Exception as error:
            result = _failure(call, error)
        try:
            await deliver(self._connection, result)
        except Exception as error:
            self._watch.put_nowait(error)

    async def _run(self, call: ToolRequested) -> Any:
        def on_thread() -> Any:
            """A cursor or a lazy query can be read only on the thread that made it."""
            value = self._on_call(call)
            is_unfinished = inspect.isawaitable(value) or inspect.isasyncgen(value)
            return value if is_unfinished else written(value)

        is_async = inspect.iscoroutinefunction(self._on_call)
        value = self._on_call(call) if is_async else await asyncio.to_thread(on_thread)
        while inspect.isawaitable(value):
            value = await value
        return await _writer().write_stream(value) if isinstance(value, AsyncIterable) else value


def check_on_call(on_call: object) -> None:
    if on_call is not None and not callable(on_call):
        raise TypeError(f"on_call: give a function, not a {type(on_call).__name__}.")


def written(value: Any) -> str:
    """The text that the model reads, as for a result of an executor's tool."""
    text = _writer().write(value)
    return Illustrated.of(text.encode(errors="replace").decode(), images_in(text))


def result_of(on_call: OnCall, call: ToolRequested) -> ClientResult:
    """Run a plain function in this thread."""
    try:
        return _result(call, on_call(call))
    except Exception as error:
        return _failure(call, error)


async def deliver(connection: Connection, result: ClientResult) -> None:
    """A call that has ended meanwhile is no error: its turn goes on, or says why it does not."""
    try:
        await connection.submit(result)
    except TurnError as refusal:
        if refusal.error.code == ErrorCode.TOO_LARGE:
            problem = {"content": _TOO_LARGE, "images": [], "is_error": True}
            with suppress(TurnError):
                await connection.submit(result.model_copy(update=problem))
        elif refusal.error.code == ErrorCode.NOT_APPLICABLE:
            log.warning(_UNUSED, result.call_id, refusal.error.message)
        else:
            raise


def _writer() -> ResultWriter:
    return ResultWriter(MAX_CLIENT_RESULT_BYTES, has_effects=False)


def _result(call: ToolRequested, content: Any, *, is_error: bool = False) -> ClientResult:
    return ClientResult(
        conversation_id=call.conversation_id,
        call_id=call.call_id,
        content=written(content),
        is_error=is_error,
    )


def _failure(call: ToolRequested, error: Exception) -> ClientResult:
    if isinstance(error, ToolError):
        return _result(call, str(error), is_error=True)
    log.error("The client tool %s failed.", call.tool, exc_info=error)
    return _result(call, "The tool failed with an internal error.", is_error=True)
