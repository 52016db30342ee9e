"""What the routes of all three protocols need."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from fastapi import Request, Response
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from turnwire.errors import TurnError
from turnwire_gateway import sse
from turnwire_gateway.api.access import Access
from turnwire_gateway.api.bodies import answer
from turnwire_gateway.errors import Problem, RefusalError, headers_of, status_of
from turnwire_gateway.fronts.leg import Leg
from turnwire_gateway.fronts.options import Options
from turnwire_schemas.base import explain, unknown
from turnwire_schemas.config import AgentConfig
from turnwire_schemas.events import Error, ErrorCode

Body = TypeVar("Body", bound=Options)

_SAID = re.compile(r"(^|; )(?:history|messages|content)(?:\.\w+)*(?=: )")


def require_agent(access: Access, agent: str) -> AgentConfig:
    config = access.gateway.config
    if agent not in (agents := config.agents_of(access.client)):
        raise RefusalError("unknown_agent", unknown("agent", agent, agents))
    return config.agents[agent]


def is_retry(request: Request) -> bool:
    """OpenAI's clients count the tries that they make by themselves."""
    return request.headers.get("x-stainless-retry-count", "").lstrip("0").isdecimal()


async def respond(
    request: Request,
    leg: Leg,
    body: Body,
    *,
    streamed: Callable[[Leg, Body], sse.Frames],
    whole: Callable[[Leg, Body], Awaitable[Response]],
    said: str,
) -> Response:
    """Answer a request to one of OpenAI's APIs. `said` is the field with its messages."""
    try:
        if body.stream:
            return await sse.relayed(streamed(leg, body))
        async with _while_connected(request):
            return await whole(leg, body)
    except (TurnError, ValidationError) as failure:
        return _refusal(_in_callers_terms(failure, said), leg)


def _in_callers_terms(failure: TurnError | ValidationError, said: str) -> Error:
    """Name the request's own fields, and not a `Message`'s."""
    if isinstance(failure, ValidationError):
        error = Error.of(ErrorCode.INVALID_REQUEST, explain(failure))
    elif (error := failure.error).code != ErrorCode.INVALID_REQUEST:
        return error
    message = _SAID.sub(rf"\1{said}", error.message).replace("client_tools", "tools")
    return error.model_copy(update={"message": message})


def _refusal(error: Error, leg: Leg) -> Response:
    """OpenAI's clients retry by themselves, which could run the turn's tools again."""
    response = answer(Problem(error=error), status_of(error))
    should_retry = error.retryable and not leg.run.has_called
    response.headers.update(headers_of(error) | {"x-should-retry": str(should_retry).lower()})
    return response


@asynccontextmanager
async def _while_connected(request: Request) -> AsyncIterator[None]:
    """Interrupt the block if the caller hangs up. The body must have been read."""

    async def interrupt() -> None:
        await request.receive()
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            listening = asyncio.create_task(interrupt())
            try:
                yield
            finally:
                listening.cancel()
    except TimeoutError:
        raise ClientDisconnect from None
