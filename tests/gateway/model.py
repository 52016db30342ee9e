"""A scripted model that can also stop in the middle of a reply."""

import asyncio
from dataclasses import dataclass, field

from aiohttp import web

from tests.models.servers import chunk
from turnwire_ops.testing import ScriptedModel


@dataclass
class Halting:
    """Streams `first` and waits. Then it streams `rest` or, if there is none, breaks off."""

    first: str
    rest: str | None = None
    began: asyncio.Event = field(default_factory=asyncio.Event)
    go_on: asyncio.Event = field(default_factory=asyncio.Event)
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)


class HaltingModel(ScriptedModel):
    async def _handle(self, request):
        if not (self._replies and isinstance(self._replies[0], Halting)):
            return await super()._handle(request)
        reply = self._replies.popleft()
        await request.read()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(chunk(content=reply.first))
        reply.began.set()
        try:
            await reply.go_on.wait()
        except asyncio.CancelledError:
            reply.hung_up.set()
            raise
        if reply.rest is None:
            request.transport.close()
        else:
            await response.write_eof(chunk("stop", content=reply.rest) + b"data: [DONE]\n\n")
        return response
