"""The routes that work on what a conversation has stored: fork and settle."""

from fastapi import APIRouter, Request, Response

from turnwire.client.asynchronous import Forked
from turnwire_gateway.api import sending
from turnwire_gateway.api.access import Authenticated
from turnwire_gateway.api.bodies import takes
from turnwire_gateway.api.sending import WAIT_S, ConversationId, Wait, read_request, submit
from turnwire_schemas.events import ToolLateResult
from turnwire_schemas.requests import Fork, Settle

router = APIRouter(
    prefix=sending.router.prefix, tags=sending.router.tags, responses=sending.router.responses
)


@router.post("/fork", response_model=Forked, openapi_extra=takes(Fork))
async def fork_a_conversation(
    conversation_id: ConversationId, request: Request, access: Authenticated, wait_s: Wait = WAIT_S
) -> Response:
    """Start the conversation in the path as a copy of `source`. No tool runs."""
    return await submit(access, await read_request(Fork, request, access, conversation_id), wait_s)


@router.post("/settle", response_model=ToolLateResult, openapi_extra=takes(Settle))
async def settle_an_unknown_outcome(
    conversation_id: ConversationId, request: Request, access: Authenticated, wait_s: Wait = WAIT_S
) -> Response:
    """Say whether a call that ended `outcome_unknown` took effect."""
    settle = await read_request(Settle, request, access, conversation_id)
    return await submit(access, settle.model_copy(update={"by": access.by(settle.by)}), wait_s)
