"""The routes that sum up and search the events of many conversations."""

import time
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import AwareDatetime

from turnwire_gateway.api.access import Authenticated
from turnwire_gateway.api.bodies import answer
from turnwire_gateway.api.reading import Limit, refuse_other_parameters
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.index import turn_list
from turnwire_gateway.index.figures import Overview
from turnwire_gateway.index.overview import overview
from turnwire_gateway.index.tools import tools
from turnwire_gateway.index.totals import RangeName
from turnwire_gateway.index.views import Tools, TurnPage, TurnState
from turnwire_schemas.calls import Status
from turnwire_schemas.limits import MAX_ID_CHARS

router = APIRouter(prefix="/v1", tags=["Reading"])


def _text(description: str) -> Any:
    return Query(min_length=1, max_length=MAX_ID_CHARS, description=description)


@dataclass(frozen=True)
class _TurnFilters:
    state: Annotated[
        Literal[TurnState, "ended"] | None,
        Query(description="`ended` stands for `completed`, `failed` and `cancelled`."),
    ] = None
    code: Annotated[str | None, _text("That of the error it failed with.")] = None
    since: Annotated[AwareDatetime | None, Query(description="From this `time` on.")] = None
    until: Annotated[AwareDatetime | None, Query(description="Before this `time`.")] = None
    request_id: Annotated[str | None, _text("That of its message.")] = None
    trace_id: Annotated[str | None, _text("That of its trace.")] = None
    agent: Annotated[str | None, _text("Its last agent, or `-` for none.")] = None
    model: Annotated[str | None, _text("Its last model, or `-` for none.")] = None
    with_agent: Annotated[str | None, _text("It took part, if only as a sub-agent.")] = None
    step_agent: Annotated[str | None, _text("This agent used tokens in it.")] = None
    step_model: Annotated[str | None, _text("This model used tokens in it.")] = None
    tool: Annotated[
        str | None, _text("It called this tool, or tried to. As `executor.tool`, it sent the call.")
    ] = None
    call_status: Annotated[
        list[Status] | None,
        Query(max_length=8, description="How a call of `tool` ended: any of these."),
    ] = None
    executor: Annotated[
        str | None, _text("It sent this executor a call, or a hook of it was delayed.")
    ] = None
    min_s: Annotated[float | None, Query(ge=0, description="It took at least this long.")] = None
    waiting_for: Annotated[
        Literal["approval", "executor", "deferred", "client", "settlement"] | None,
        Query(description="One of its calls does now. An unknown outcome waits for `settlement`."),
    ] = None


@router.get("/overview", response_model=Overview)
async def summarise_turns(
    request: Request,
    access: Authenticated,
    span: Annotated[RangeName, Query(alias="range", description="How far back.")] = "1h",
    agent: Annotated[str | None, _text("Only this agent's.")] = None,
    model: Annotated[str | None, _text("Only this model's.")] = None,
) -> Response:
    """Give turns, failures, latency, tokens and cost over time, and the calls that wait now.

    The figures are counted from events, so they reach back no further than `kafka.retention_s`.
    An erased conversation stays in them, but its calls no longer wait.
    """
    refuse_other_parameters(request, "range", "agent", "model")
    config, index = access.gateway.config, access.gateway.index
    await index.catch_up(access.clients)
    figures = await index.database.run(
        overview,
        access.only,
        span,
        now=time.time(),
        prices={name: each.price for name, each in config.models.items() if each.price},
        executors=() if access.caller.role == "client" else config.executors,
        agent=agent,
        model=model,
    )
    return answer(figures)


@router.get("/turns", response_model=TurnPage)
async def list_turns(
    request: Request,
    access: Authenticated,
    filters: Annotated[_TurnFilters, Depends()],
    limit: Limit = 50,
    cursor: Annotated[
        str | None, Query(pattern=turn_list.CURSOR_PATTERN, description="The last page's `next`.")
    ] = None,
) -> Response:
    """Find turns, the latest first, as far back as events reach. Erased ones are left out.

    One page looks at 100,000 turns at most, so it can be short or empty and still have a `next`.
    """
    refuse_other_parameters(request, *vars(filters), "limit", "cursor")
    if filters.call_status and not filters.tool:
        raise RefusalError("invalid_request", "`call_status` needs a `tool`.")
    index = access.gateway.index
    await index.catch_up(access.clients)
    page = await index.database.run(
        turn_list.turns, client=access.only, limit=limit, cursor=cursor, **vars(filters)
    )
    return answer(page)


@router.get("/tools", response_model=Tools)
async def summarise_tools(access: Authenticated) -> Response:
    """Give each tool's outcomes and latency, over the latest 5,000 calls of each client."""
    config, index = access.gateway.config, access.gateway.index
    await index.catch_up(access.clients)
    return answer(await index.database.run(tools, access.clients, config.agents))
