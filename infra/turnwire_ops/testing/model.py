"""A model server that says what it is told to, over OpenAI's API."""

import json
import re
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from aiohttp import web

from turnwire_schemas.base import JsonObject, unknown


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    arguments: JsonObject


def call(tool: str, /, **arguments: Any) -> Call:
    """A step in which the model calls a tool."""
    return Call(tool, arguments)


Reply = str | Call | list[Call]
Script = Callable[[JsonObject], Awaitable[Reply]]
"""Gets a request's body. It may raise an `aiohttp.web.HTTPException` to answer with an error."""


class ScriptedModel:
    """Serves on loopback while it is entered.

    Args:
        script: Works out each reply. By default, replies are those given to `says`, in order.
        port: By default, a free one. It is kept if the server is entered again.
        agents: Those that ask for a model of their own name, and so can be scripted apart.
    """

    def __init__(
        self, script: Script | None = None, *, port: int = 0, agents: Collection[str] = ()
    ) -> None:
        self.port = port
        self.requests: deque[JsonObject] = deque(maxlen=100)
        """The bodies of the latest requests."""
        self._replies: deque[Reply] = deque()
        self._agents = agents
        self._own_replies: dict[tuple[str, str], deque[Reply]] = {}
        """By agent and task."""
        self._script = script or self._next_reply

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def says(self, *replies: Reply, agent: str | None = None, task: str = "") -> None:
        """Set the next replies: a text, a `call`, or a list of calls made at once.

        Args:
            replies: One for each step.
            agent: They are this agent's. By default, they serve every agent that has none set.
            task: They are for the run of that sub-agent whose task has this text in it.
        """
        if agent is None and task:
            raise ValueError("`task` needs an `agent`.")
        if agent is None:
            self._replies = deque(replies)
        elif agent in self._agents:
            self._own_replies[agent, task] = deque(replies)
        else:
            raise ValueError(unknown("agent", agent, self._agents))

    def reset(self) -> None:
        """Forget all replies and requests."""
        self._replies.clear()
        self._own_replies.clear()
        self.requests.clear()

    async def __aenter__(self) -> Self:
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _next_reply(self, body: JsonObject) -> Reply:
        agent = body["model"]
        task = next((m["content"] for m in body.get("messages", []) if m["role"] == "user"), "")
        fitting = [
            key for key in list(self._own_replies) if key[0] == agent and key[1] in str(task)
        ]
        closest = max(fitting, key=lambda key: len(key[1]), default=None)
        replies = self._own_replies[closest] if closest else self._replies
        if not replies:
            whose = f" for {agent}" if agent in self._agents else ""
            raise web.HTTPBadRequest(
                text=f"The scripted model has no reply left{whose}. Add one to `says`."
            )
        return replies.popleft()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        raw = await request.content.read()
        body = json.loads(raw)
        self.requests.append(body)
        message = _message(await self._script(body))
        reason = "tool_calls" if "tool_calls" in message else "stop"
        sent, written = len(raw) // 4, len(str(message)) // 4
        usage = {
            "prompt_tokens": sent,
            "completion_tokens": written,
            "total_tokens": sent + written,
        }
        head = {"id": "scripted", "created": 0, "model": body["model"]}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": reason}
            return web.json_response(
                head | {"object": "chat.completion", "choices": [choice], "usage": usage}
            )
        head["object"] = "chat.completion.chunk"
        words = [{"content": word} for word in re.findall(r"\S+|\s+", message["content"] or "")]
        chunks: list[JsonObject] = [
            *({"choices": [{"index": 0, "delta": delta}]} for delta in words or [message]),
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
        ]
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with suppress(ConnectionResetError):  # The turn was cancelled, or its generator stopped.
            await response.prepare(request)
            for chunk in chunks:
                await response.write(f"data: {json.dumps(head | chunk)}\n\n".encode())
            await response.write_eof(b"data: [DONE]\n\n")
        return response


def _message(reply: Reply) -> JsonObject:
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    calls = [
        {
            "index": index,
            "id": f"scripted-{index}",
            "type": "function",
            "function": {"name": each.tool, "arguments": json.dumps(each.arguments)},
        }
        for index, each in enumerate(reply if isinstance(reply, list) else [reply])
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}
