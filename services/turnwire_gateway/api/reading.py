"""The routes that read the index, and what the generators store."""

import base64
import json
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from turnwire_gateway import sse, stored
from turnwire_gateway.api.access import Access, Authenticated
from turnwire_gateway.api.bodies import answer
from turnwire_gateway.api.sending import ConversationId
from turnwire_gateway.credentials import Role
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.following import follow
from turnwire_gateway.index import queries
from turnwire_gateway.index.views import Conversation, ConversationPage, Inbox
from turnwire_schemas.base import JsonObject, Record, unknown
from turnwire_schemas.history import Index, Key
from turnwire_schemas.images import ImageId, media_type_of
from turnwire_schemas.limits import MAX_ID_CHARS, MIB
from turnwire_schemas.open_calls import WAITS, wait_after
from turnwire_schemas.prompts import Prompts, PromptsQuery
from turnwire_schemas.queries import History, HistoryQuery, ImageQuery, State

_MAX_SEQ = 2**62

After = Annotated[int, Query(ge=0, le=_MAX_SEQ, description="Start after this `seq`.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most entries in a page.")]
Cursor = Annotated[
    str | None, Query(pattern=queries.CURSOR_PATTERN, description="The last page's `next`.")
]

router = APIRouter(prefix="/v1", tags=["Reading"])


class Said(Record):
    seq: int
    role: str
    content: str


class Transcript(Record):
    conversation: Conversation
    messages: list[Said]
    """What was said in these events: messages, replies, and imported history. Once all
    events have expired, the latest page of the history instead, each with a `seq` of 0."""
    events: list[JsonObject]
    """As on the events topic, each with its `trace_id`, and a call's with its `waits_for`."""
    next: int | None
    """The `after` of the next page, if there is one."""


class Identity(Record):
    name: str
    role: Role
    agents: dict[str, list[str]]
    """The agents of each client that the token reaches, the default first."""
    groups: list[str]
    """An operator's, which a rule's `approvers` can name."""
    trace_url: str | None
    """For an operator, where a trace is shown. `{trace_id}` in it stands for the id."""


def refuse_other_parameters(request: Request, *names: str) -> None:
    """A misspelt filter must not widen an answer, and show one user what is another's."""
    known = {"client", *names}
    for name in request.query_params.keys() - known:
        raise RefusalError("invalid_request", unknown("parameter", name, known))


@router.get("/conversations", response_model=ConversationPage)
async def list_conversations(
    request: Request,
    access: Authenticated,
    user: Annotated[str | None, Query(min_length=1, max_length=MAX_ID_CHARS)] = None,
    state: State | None = None,
    prefix: Annotated[str, Query(max_length=MAX_ID_CHARS, description="Of the id.")] = "",
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """List conversations, the most recently active first."""
    refuse_other_parameters(request, "user", "state", "prefix", "limit", "cursor")
    page = await stored.conversations(
        access.gateway,
        access.only,
        user=user,
        state=state,
        prefix=prefix,
        limit=limit,
        cursor=cursor,
    )
    return answer(page)


@router.get("/conversations/{conversation_id:path}/history", response_model=History)
async def read_the_history(
    conversation_id: ConversationId,
    access: Authenticated,
    thread: Annotated[Key, Query(description="One of a page's `threads`.")] = "",
    from_end: Annotated[bool, Query(description="Start with the latest page.")] = False,
    limit: Limit = 100,
    cursor: Annotated[Index | None, Query(description="The last page's `next`.")] = None,
) -> Response:
    """Read the stored messages, calls and results, however old, and what waits."""
    query = HistoryQuery(
        conversation_id=conversation_id,
        thread=thread,
        from_end=from_end,
        limit=limit,
        cursor=cursor,
    )
    return answer(await stored.page(access.gateway, access.client, query))


@router.get("/conversations/{conversation_id:path}/prompts", response_model=Prompts)
async def read_a_turns_prompts(
    conversation_id: ConversationId,
    access: Authenticated,
    request_id: Annotated[str | None, Query(description="The turn's.")] = None,
    turn: Annotated[int | None, Query(description="Its place, from 1.")] = None,
    cursor: Annotated[int, Query(description="The last page's `next`.")] = 0,
    index: Annotated[int | None, Query(description="The last page's `index`.")] = None,
) -> Response:
    """Read what the model was sent at each step of a turn, by default of the latest."""
    query = PromptsQuery(
        conversation_id=conversation_id,
        request_id=request_id,
        turn=turn,
        cursor=cursor,
        index=index,
    )
    return answer(await stored.page(access.gateway, access.client, query))


@router.get("/conversations/{conversation_id:path}/transcript", response_model=Transcript)
async def read_the_transcript(
    conversation_id: ConversationId, access: Authenticated, after: After = 0, limit: Limit = 1000
) -> Response:
    """Read a conversation's events, as far back as they reach. A page holds about 1 MiB."""
    conversation = await access.require(conversation_id)
    page = await access.gateway.index.database.run(
        queries.events, access.client, conversation_id, after=after, limit=limit, max_bytes=MIB
    )
    if not (page or after):
        return answer(await _from_the_history(access, conversation, limit))
    events = [json.loads(each.json) | {"trace_id": each.trace_id} for each in page]
    for event in events:
        if event["type"] in WAITS:
            event["waits_for"] = wait_after(event["type"], event.get("executor"))
    transcript = Transcript(
        conversation=conversation,
        messages=[said for event in events for said in _said(event)],
        events=events,
        next=page[-1].seq if page and page[-1].seq < conversation.seq else None,
    )
    return answer(transcript)


@router.get(
    "/conversations/{conversation_id:path}/events",
    response_class=Response,
    responses={200: {"description": "Server-sent events", "content": {"text/event-stream": {}}}},
)
async def follow_events(
    conversation_id: ConversationId,
    access: Authenticated,
    after: After = 0,
    last_event_id: Annotated[
        int | None, Header(ge=0, le=_MAX_SEQ, description="Overrides `after`.")
    ] = None,
    tokens: Annotated[bool, Query(description="Also send the text as it is written.")] = False,
    wait: Annotated[bool, Query(description="Wait for a conversation that is new.")] = False,
) -> Response:
    """Stream a conversation's past events and then its new ones. Each one's id is its `seq`."""
    if not wait:
        await access.require(conversation_id)
    client, index = await access.connect(), access.gateway.index
    start = after if last_event_id is None else last_event_id
    return sse.response(follow(client, index, conversation_id, after=start, tokens=tokens))


@router.get(
    "/conversations/{conversation_id:path}/images/{image}",
    response_class=Response,
    responses={200: {"description": "The file", "content": {"image/*": {}}}},
)
async def read_an_image(
    conversation_id: ConversationId, image: ImageId, access: Authenticated
) -> Response:
    """Read the image that `[image <id>]` stands for in a conversation's texts."""
    query = ImageQuery(conversation_id=conversation_id, image=image)
    found = await stored.page(access.gateway, access.client, query)
    data = base64.b64decode(found.url.partition(",")[2])
    # Its type is what the file is, not what its sender said. No copy may outlast an erasure.
    headers = {"x-content-type-options": "nosniff", "cache-control": "no-store"}
    return Response(data, media_type=media_type_of(data), headers=headers)


@router.get("/approvals", response_model=Inbox)
async def list_waiting_calls(
    access: Authenticated,
    conversation_id: Annotated[
        str | None, Query(max_length=MAX_ID_CHARS, description="Only this conversation's.")
    ] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """List the calls that wait for a person, the oldest first."""
    page = await stored.approvals(
        access.gateway, access.only, name=conversation_id, limit=limit, cursor=cursor
    )
    return answer(page)


@router.get("/me", response_model=Identity)
async def identify_the_token(access: Authenticated) -> Response:
    """Say whose token this is, and what it reaches."""
    agents = {client: access.gateway.config.agents_of(client) for client in access.clients}
    caller, config = access.caller, access.gateway.config.gateway
    is_operator = caller.role != "client"
    identity = Identity(
        name=caller.name,
        role=caller.role,
        agents=agents,
        groups=config.operators[caller.name].groups if is_operator else [],
        trace_url=config.trace_url if is_operator else None,
    )
    return answer(identity)


async def _from_the_history(access: Access, conversation: Conversation, limit: int) -> Transcript:
    query = HistoryQuery(conversation_id=conversation.conversation_id, from_end=True, limit=limit)
    history = await stored.page(access.gateway, access.client, query)
    messages = [
        Said(seq=0, role=entry.role, content=entry.content)
        for entry in history.entries
        if entry.role in ("system", "user", "assistant")
        if entry.content and not (entry.calls or entry.failed)
    ]
    return Transcript(conversation=conversation, messages=messages, events=[], next=None)


def _said(event: JsonObject) -> list[Said]:
    match event["type"]:
        case "turn.started":
            messages = [*(event["history"] or []), {"role": "user", "content": event["content"]}]
        case "turn.completed":
            messages = [{"role": "assistant", "content": event["content"]}]
        case "conversation.appended":
            messages = event["messages"]
        case _:
            messages = []
    return [
        Said(seq=event["seq"], role=message["role"], content=message["content"])
        for message in messages
        if message["content"] and message["role"] != "tool"
    ]
