"""Ends the requests that a stopping gateway can wait for no longer.

Left to itself, the server would cancel each with a 500 and a traceback.
"""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnwire_gateway.api.bodies import answer
from turnwire_gateway.errors import Problem, StoppingError, status_of


class Cutoff:
    """Wraps the application."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._limits: set[asyncio.Timeout] = set()
        self._has_come = False

    def now(self) -> None:
        """Answer all requests with 503, later ones too. An answer that has begun breaks off."""
        self._has_come = True
        while self._limits:
            self._limits.pop().reschedule(0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if self._has_come:
            return await _refuse(scope, receive, send)
        has_head = False

        async def noting_the_head(message: Message) -> None:
            nonlocal has_head
            has_head = True
            await send(message)

        try:
            async with asyncio.timeout(None) as limit:
                self._limits.add(limit)
                return await self._app(scope, receive, noting_the_head)
        except TimeoutError:
            if not limit.expired():
                raise
            if not has_head:
                await _refuse(scope, receive, send)
        finally:
            self._limits.discard(limit)


async def _refuse(scope: Scope, receive: Receive, send: Send) -> None:
    error = StoppingError().error
    response = answer(Problem(error=error), status_of(error))
    response.headers["connection"] = "close"
    await response(scope, receive, send)
