"""Creates, reads and cancels responses. Each is read from its turn's events."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from turnwire_gateway import sse
from turnwire_gateway.api.access import Access, Authenticated
from turnwire_gateway.api.bodies import answer, read_body, takes
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.fronts.leg import Leg
from turnwire_gateway.fronts.run import Run
from turnwire_gateway.fronts.serving import is_retry, require_agent, respond
from turnwire_gateway.responses import answers
from turnwire_gateway.responses.answers import ResponseObject
from turnwire_gateway.responses.request import ResponseRequest, place_of
from turnwire_gateway.responses.stream import Stream

_PREFIX = "resp-"
_CANCEL_PATIENCE_S = 60
_REPEATED = ResponseObject.model_fields.keys() & ResponseRequest.model_fields.keys()

router = APIRouter(prefix="/v1/responses", tags=["OpenAI-compatible"])


@router.post("", response_model=ResponseObject, openapi_extra=takes(ResponseRequest))
async def create_a_response(request: Request, access: Authenticated) -> Response:
    """Run the agent that `model` names until it replies, calls a function or needs an approval.

    Without `background`, hanging up cancels a turn that began a conversation.
    """
    access.require_client()
    body = ResponseRequest.model_validate(await read_body(request))
    patience_s = require_agent(access, body.model).deadline_s
    run = Run(access, patience_s=patience_s, tokens=body.stream, is_continued=True)
    leg = Leg(run, _PREFIX, is_retry=is_retry(request))
    return await respond(request, leg, body, streamed=_frames, whole=_whole, said="input")


@router.get("/{response_id}", response_model=ResponseObject)
async def retrieve_a_response(
    response_id: str,
    access: Authenticated,
    stream: Annotated[bool, Query(description="Send its events, and follow it.")] = False,
    starting_after: Annotated[int, Query(description="A `sequence_number`.")] = -1,
) -> Response:
    """Read a response as it is now, for as long as the events topic has it."""

    async def frames() -> sse.Frames:
        async with _found(access, response_id, tokens=True) as leg:
            yield b": found\n\n"
            events = Stream(leg, answers.begun(leg, {}), after=starting_after)
            async for frame in events.frames():
                yield frame

    if stream:
        return await sse.relayed(frames())
    async with _found(access, response_id) as leg:
        return answer(answers.standing(answers.begun(leg, {}), leg, leg.text_so_far()))


@router.post("/{response_id}/cancel", response_model=ResponseObject)
async def cancel_a_response(response_id: str, access: Authenticated) -> Response:
    """Cancel its turn, if that is at work on this response or has paused at its end."""
    access.require_client()
    async with _found(access, response_id) as leg:
        leg.text_so_far()
        if leg.is_current:
            await leg.run.cancel()
    return await retrieve_a_response(response_id, access)


@router.delete("/{response_id}", include_in_schema=False)
@router.get("/{response_id}/input_items", include_in_schema=False)
async def refuse(request: Request, _access: Authenticated) -> Response:
    wish, route = "listing input items", "transcript"
    if request.method == "DELETE":
        wish, route = "deleting one response", "erase"
    problem = f"Turnwire does not support {wish}. Use the `{route}` route of its `conversation`."
    raise RefusalError("invalid_request", problem)


async def _whole(leg: Leg, body: ResponseRequest) -> Response:
    async with _opened(leg, body) as head:
        if body.background:
            return answer(head)
        text = "".join([piece async for piece in leg.text()])
    if leg.failure:
        raise leg.failure
    return answer(answers.standing(head, leg, text))


async def _frames(leg: Leg, body: ResponseRequest) -> sse.Frames:
    async with _opened(leg, body) as head:
        async for frame in Stream(leg, head).frames():
            yield frame


@asynccontextmanager
async def _opened(leg: Leg, body: ResponseRequest) -> AsyncIterator[ResponseObject]:
    # A response is found through its events, so the history need not outlast them.
    dialogue = body.dialogue(ttl_s=leg.run.access.gateway.config.kafka.retention_s)
    async with leg.run, nullcontext() if body.background else leg.cancelled_if_left():
        await leg.open(dialogue)
        yield answers.begun(leg, body.model_dump(include=_REPEATED))


@asynccontextmanager
async def _found(access: Access, response_id: str, *, tokens: bool = False) -> AsyncIterator[Leg]:
    async with Run(access, patience_s=_CANCEL_PATIENCE_S, tokens=tokens) as run:
        leg = Leg(run, _PREFIX)
        await leg.find(place_of(response_id))
        yield leg
