"""The routes that publish a request, one for each type."""

from contextlib import aclosing
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from turnwire.client import new_id
from turnwire.client.asynchronous import Appended, Cancelled, Decided, Erased
from turnwire.client.waiting import Submitted
from turnwire.errors import TurnError
from turnwire_gateway import sse
from turnwire_gateway.api.access import Access, Authenticated
from turnwire_gateway.api.awaiting import Awaited, Awaiting
from turnwire_gateway.api.bodies import answer, read_body, takes
from turnwire_gateway.clients import GatewayClient, answer_within
from turnwire_gateway.errors import RefusalError, headers_of, status_of
from turnwire_schemas.base import Record, unknown
from turnwire_schemas.events import ToolFinished, TurnCancelled, TurnCompleted, TurnFailed
from turnwire_schemas.limits import MAX_ID_CHARS
from turnwire_schemas.requests import (
    Append,
    Approval,
    Cancel,
    ClientResult,
    Erase,
    Fork,
    Message,
    Settle,
)
from turnwire_schemas.requests import Request as KafkaRequest

R = TypeVar("R", Message, Append, Approval, ClientResult, Cancel, Erase, Fork, Settle)


async def _conversation_id(
    conversation_id: Annotated[str, Path(min_length=1, max_length=MAX_ID_CHARS)],
    instead: Annotated[
        str | None,
        Query(
            alias="id",
            min_length=1,
            max_length=MAX_ID_CHARS,
            description="Replaces the path's id, for one such as `..` that a path cannot hold.",
        ),
    ] = None,
) -> str:
    return instead or conversation_id


ConversationId = Annotated[str, Depends(_conversation_id)]
Wait = Annotated[
    float, Query(ge=0, le=3600, description="Seconds to wait for the outcome before a 202.")
]
WAIT_S = 60


class Accepted(Record):
    """Kafka has the request. Its outcome will be among the conversation's events."""

    type: Literal["accepted"] = "accepted"
    conversation_id: str
    request_id: str | None
    waiting_for: Awaited | None = None
    """The first thing that holds the turn up: a decision, a client tool, a result or its time."""


router = APIRouter(
    prefix="/v1/conversations/{conversation_id:path}",
    tags=["Requests"],
    responses={202: {"model": Accepted, "description": "There is no outcome yet"}},
)


@router.post("/messages", response_model=TurnCompleted, openapi_extra=takes(Message))
async def send_message(
    conversation_id: ConversationId, request: Request, access: Authenticated, wait_s: Wait = WAIT_S
) -> Response:
    """Run a turn and answer with its terminal event, or with a 202 that says what it awaits.

    Repeat the request with its `request_id` to go on waiting.

    With `stream` and a `wait_s` above 0, the answer is the turn's events and tokens as
    server-sent events, to its end. Hanging up does not cancel the turn.
    """
    message = await read_request(Message, request, access, conversation_id)
    client, awaiting = await access.connect(), Awaiting(access, message)
    if not wait_s:
        await client.send(message)
    elif message.stream:
        return await sse.relayed(_frames(client, message))
    else:
        turn = client.turn(message)
        async with answer_within(wait_s), aclosing(turn):
            async for event in turn:
                match event:
                    case TurnCompleted():
                        return answer(event)
                    case TurnFailed():
                        response = answer(event, status_of(event.error))
                        response.headers.update(headers_of(event.error))
                        return response
                    case TurnCancelled():
                        raise RefusalError("cancelled", f"The turn was {event.reason}.")
                if await awaiting.is_held_up_by(event):
                    break
    return _accepted(message, awaiting.event)


@router.post("/append", response_model=Appended, openapi_extra=takes(Append))
async def append_messages(
    conversation_id: ConversationId, request: Request, access: Authenticated, wait_s: Wait = WAIT_S
) -> Response:
    """Store messages with no model call, after any open turn."""
    return await submit(
        access, await read_request(Append, request, access, conversation_id), wait_s
    )


@router.post("/approvals", response_model=Decided, openapi_extra=takes(Approval))
async def decide_on_a_call(
    conversation_id: ConversationId, request: Request, access: Authenticated, wait_s: Wait = WAIT_S
) -> Response:
    """Approve, edit or reject a waiting call. An operator's token sets `by` and `groups`."""
    approval, caller = await read_request(Approval, request, access, conversation_id), access.caller
    by, groups = access.by(approval.by), approval.groups
    if caller.role != "client":
        groups = access.gateway.config.gateway.operators[caller.name].groups
    return await submit(access, approval.model_copy(update={"by": by, "groups": groups}), wait_s)


@router.post("/results", response_model=ToolFinished, openapi_extra=takes(ClientResult))
async def answer_a_client_tool(
    conversation_id: ConversationId, request: Request, access: Authenticated, wait_s: Wait = WAIT_S
) -> Response:
    """Give the result of a call that `tool.requested` asked for. It takes the client's token."""
    result = await read_request(ClientResult, request, access, conversation_id)
    return await submit(access, result, wait_s)


@router.post("/cancel", response_model=Cancelled, openapi_extra=takes(Cancel))
async def cancel_a_turn(
    conversation_id: ConversationId, request: Request, access: Authenticated, wait_s: Wait = WAIT_S
) -> Response:
    """Cancel the running turn, or the open one with `request_id`, or a background call."""
    return await submit(
        access, await read_request(Cancel, request, access, conversation_id), wait_s
    )


@router.post("/erase", response_model=Erased, openapi_extra=takes(Erase))
async def erase_a_conversation(
    conversation_id: ConversationId, request: Request, access: Authenticated, wait_s: Wait = WAIT_S
) -> Response:
    """Cancel every turn and delete the history, in the generator and in every gateway."""
    erase = await read_request(Erase, request, access, conversation_id)
    was_known = await access.find(conversation_id)
    # If no generator answered in time, it may yet hold a conversation whose events have expired.
    response = await submit(access, erase, wait_s)
    if not was_known and response.status_code == 200:
        problem = "No such conversation has events. Any older history under this id is now erased."
        raise RefusalError("not_found", problem)
    return response


async def read_request(kind: type[R], request: Request, access: Access, conversation_id: str) -> R:
    fields = await read_body(request)
    for name in fields.keys() - kind.model_fields.keys():
        raise RefusalError("invalid_request", unknown("field", name, kind.model_fields))
    if fields.setdefault("conversation_id", conversation_id) != conversation_id:
        raise RefusalError("invalid_request", "conversation_id: it differs from the path's.")
    if kind is not Cancel or "call_id" in fields:  # Otherwise it names the turn to cancel.
        fields.setdefault("request_id", new_id())
    record = kind.model_validate(fields)
    access.permit(record)
    return record


async def submit(access: Access, request: Submitted, wait_s: float) -> Response:
    client = await access.connect()
    try:
        async with answer_within(wait_s):
            return answer(await client.submit(request))
    except TurnError as rejection:
        if status_of(rejection.error) == 409:
            named = request.source if isinstance(request, Fork) else request.conversation_id
            await access.require(named)
        raise
    return _accepted(request)


async def _frames(client: GatewayClient, message: Message) -> sse.Frames:
    async with aclosing(client.turn(message)) as turn:
        first = await anext(turn)
        if isinstance(first, TurnFailed) and status_of(first.error) == 429:
            raise TurnError(first.error)
        yield sse.frame_of(first)
        async for item in turn:
            yield sse.frame_of(item)


def _accepted(sent: KafkaRequest, event: Awaited | None = None) -> Response:
    body = Accepted(
        conversation_id=sent.conversation_id, request_id=sent.request_id, waiting_for=event
    )
    return answer(body, 202)
