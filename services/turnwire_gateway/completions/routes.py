"""Runs each completion in a fresh conversation, unless it comes back to calls of an earlier one."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, Request, Response

from turnwire_gateway import sse
from turnwire_gateway.api.access import Authenticated
from turnwire_gateway.api.bodies import answer, read_body, takes
from turnwire_gateway.completions import answers
from turnwire_gateway.completions.answers import Chunk, ChunkChoice, Completion, Model, Models
from turnwire_gateway.completions.request import CompletionRequest
from turnwire_gateway.fronts.leg import Leg
from turnwire_gateway.fronts.run import Run
from turnwire_gateway.fronts.serving import is_retry, require_agent, respond

_PREFIX = "chatcmpl-"

router = APIRouter(prefix="/v1", tags=["OpenAI-compatible"])


@router.post("/chat/completions", response_model=Completion, openapi_extra=takes(CompletionRequest))
async def complete_a_chat(request: Request, access: Authenticated) -> Response:
    """Run the agent that `model` names until it replies, or calls the caller's tools.

    A call that needs approval is rejected. Hanging up cancels a turn that the request began.
    """
    access.require_client()
    body = CompletionRequest.model_validate(await read_body(request))
    patience_s = require_agent(access, body.model).deadline_s
    run = Run(access, patience_s=patience_s, tokens=body.stream, is_unattended=True)
    leg = Leg(run, _PREFIX, is_retry=is_retry(request))
    return await respond(request, leg, body, streamed=_chunks, whole=_whole, said="messages")


@router.get("/models", response_model=Models)
async def list_agents(access: Authenticated) -> Response:
    """List the agents that the client may use."""
    agents = access.gateway.config.agents_of(access.client)
    return answer(Models(data=[Model(id=agent) for agent in agents]))


@router.get("/models/{agent:path}", response_model=Model)
async def describe_an_agent(agent: str, access: Authenticated) -> Response:
    """Check that the client may use an agent."""
    require_agent(access, agent)
    return answer(Model(id=agent))


async def _whole(leg: Leg, body: CompletionRequest) -> Response:
    async with _opened(leg, body):
        content = "".join([piece async for piece in leg.text()])
    if leg.reply and not leg.terms.schema:
        content = leg.reply.content
    reply = answers.Reply(content=content or None, tool_calls=answers.calls_of(leg))
    choice = answers.Choice(message=reply, finish_reason=answers.finish_reason_of(leg))
    usage = answers.usage_of(leg)
    return answer(Completion(id=_id(leg), model=body.model, choices=[choice], usage=usage))


async def _chunks(leg: Leg, body: CompletionRequest) -> sse.Frames:
    def chunk(reason: answers.FinishReason | None, **delta: str | list[answers.ToolCall]) -> bytes:
        choices = [ChunkChoice(delta=delta, finish_reason=reason)]
        return sse.frame(head.model_copy(update={"choices": choices}).encode())

    async with _opened(leg, body):
        head = Chunk(id=_id(leg), created=int(time.time()), model=body.model, choices=[])
        yield chunk(None, role="assistant", content="")
        async for piece in leg.text():
            yield chunk(None, content=piece)
    for call in answers.calls_of(leg):
        yield chunk(None, tool_calls=[call])
    yield chunk(answers.finish_reason_of(leg))
    if body.stream_options.include_usage:
        yield sse.frame(head.model_copy(update={"usage": answers.usage_of(leg)}).encode())
    yield sse.frame(b"[DONE]")


@asynccontextmanager
async def _opened(leg: Leg, body: CompletionRequest) -> AsyncIterator[None]:
    """Raises the turn's failure at the end of the block."""
    config = leg.run.access.gateway.config
    # Nobody comes back once the events are gone, so the history need not outlast them.
    dialogue = body.dialogue(config.agents[body.model], ttl_s=config.kafka.retention_s)
    async with leg.run, leg.cancelled_if_left():
        await leg.open(dialogue)
        yield
    if leg.failure:
        raise leg.failure


def _id(leg: Leg) -> str:
    """Each is distinct, as LangGraph keeps only the last of the messages that share one."""
    return leg.fresh or f"{_PREFIX}{leg.place.key}.{leg.place.seq}"
