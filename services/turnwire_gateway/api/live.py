"""The console's one stream: several conversations, and a beat that says the gateway keeps up."""

import asyncio
import json
import time
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from turnwire_gateway import sse
from turnwire_gateway.api.access import Access, Authenticated
from turnwire_gateway.errors import RefusalError, unavailable
from turnwire_gateway.following import follow
from turnwire_gateway.index import writing
from turnwire_schemas.base import Id, Record, unknown

_BEAT_S = 1
_MAX_FOLLOWED = 64

router = APIRouter(prefix="/v1", include_in_schema=False)


class Followed(Record):
    key: Id
    """An `about` item with this key precedes the conversation's items."""
    client: str
    id: Id
    after: int = Field(ge=0, le=2**62)


@router.get("/live")
async def follow_for_a_browser(
    access: Authenticated,
    wanted: Annotated[
        list[str], Query(alias="follow", max_length=_MAX_FOLLOWED, default_factory=list)
    ],
) -> Response:
    followed = [Followed.model_validate_json(each) for each in wanted]
    for each in followed:
        if each.client not in access.clients:
            raise RefusalError("not_found", unknown("client", each.client, access.clients))
    return sse.response(_merged([_beats(access), *(_items(access, each) for each in followed)]))


async def _beats(access: Access) -> sse.Frames:
    """A beat's `mark` changes whenever one of the caller's clients has had an event."""
    gateway = access.gateway
    topics = {gateway.config.names.events(client) for client in access.clients}
    while not gateway.clients.is_stopping:
        await gateway.index.catch_up(access.clients)
        bookmarks = await gateway.index.database.run(writing.bookmarks)
        mark = sum(each.offset + 1 for each in bookmarks if each.topic in topics)
        yield _frame("beat", mark=mark, time=round(1000 * time.time()))
        await asyncio.sleep(_BEAT_S)
    raise unavailable("This gateway is stopping.")


async def _items(access: Access, wanted: Followed) -> sse.Frames:
    client, index = await access.gateway.clients.get(wanted.client), access.gateway.index
    about = _frame("about", key=wanted.key)
    async with aclosing(follow(client, index, wanted.id, after=wanted.after, tokens=True)) as items:
        async for frames in items:
            if frames:
                yield about + frames


async def _merged(sources: list[sse.Frames]) -> sse.Frames:
    """Each source is read only as fast as the whole is. An error in one ends them all."""
    ready = asyncio.Queue[bytes | Exception](1)

    async def pass_on(source: sse.Frames) -> None:
        try:
            async with aclosing(source):
                async for frames in source:
                    await ready.put(frames)
        except Exception as error:
            await ready.put(error)

    tasks = [asyncio.create_task(pass_on(source)) for source in sources]
    try:
        while not isinstance(frames := await ready.get(), Exception):
            yield frames
        raise frames
    finally:
        for task in tasks:
            task.cancel()


def _frame(kind: str, **fields: object) -> bytes:
    return sse.frame(json.dumps({"type": kind, **fields}).encode(), name=kind)
