"""Ollama's native API: the only one on which it can be told not to cut a long prompt."""

from typing import Any

import msgspec
from msgspec import Struct
from yarl import URL

from turnwire_generator.dialects import Chat
from turnwire_generator.models.api import CallPart, Delta, arguments_text, decode, with_sampling
from turnwire_generator.models.errors import reported
from turnwire_generator.models.needs import Needs
from turnwire_generator.prompt import Prompt, TokenCounts
from turnwire_schemas.base import JsonObject

_OPTION_NAMES = {"repetition_penalty": "repeat_penalty"}
_NOT_OPTIONS = ("think", "keep_alive")


class _Function(Struct):
    name: str = ""
    arguments: Any = None


class _Call(Struct):
    function: _Function


class _Message(Struct):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None


class _Response(Struct):
    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None


class _Shown(Struct):
    capabilities: list[str]


_RESPONSE = msgspec.json.Decoder(_Response)


def shows_no_vision(shown: bytes) -> bool:
    """Read the answer of `/api/show`. One that does not say counts as vision."""
    try:
        return "vision" not in msgspec.json.decode(shown, type=_Shown).capabilities
    except msgspec.DecodeError:
        return False


class OllamaApi:
    def __init__(self, name: str, sampling: JsonObject, context_tokens: int | None) -> None:
        given = {"num_ctx": context_tokens}
        given |= {_OPTION_NAMES.get(key, key): value for key, value in sampling.items()}
        self._options = {key: value for key, value in given.items() if value is not None}
        self._fields: JsonObject = {"model": name, "truncate": False, "shift": False}
        for key in self._options.keys() & _NOT_OPTIONS:
            self._fields[key] = self._options.pop(key)

    def endpoint(self, base: URL) -> URL:
        path = base.path.rstrip("/").removesuffix("/chat").removesuffix("/api").removesuffix("/v1")
        return base.with_path(f"{path}/api/chat", keep_query=True)

    def request(
        self, prompt: Prompt, chat: Chat, needs: Needs, *, limit: int | None, stream: bool
    ) -> JsonObject:
        options = with_sampling(self._options, prompt.sampling)
        body = {
            **self._fields,
            "messages": [_message(message) for message in chat.messages],
            "options": options if limit is None else {**options, "num_predict": limit},
            "stream": stream,
        }
        if chat.tools:
            body["tools"] = msgspec.Raw(chat.tools)
        if prompt.constrain_to is not None:
            body["format"] = prompt.constrain_to
        return body

    def read_body(self, body: bytes) -> Delta:
        response = decode(_RESPONSE, body)
        if response.error:
            raise reported(response.error)
        message = response.message or _Message()
        delta = Delta(message.content or "", message.thinking or "")
        delta.extras = {"thinking": message.thinking} if message.thinking else None
        delta.calls = [
            CallPart(call.function.name, arguments_text(call.function.arguments))
            for call in message.tool_calls or ()
        ]
        if response.done:
            delta.finish_reason = response.done_reason or "stop"
            delta.tokens = TokenCounts(response.prompt_eval_count, response.eval_count)
        return delta

    def read_line(self, line: bytes) -> Delta | None:
        return self.read_body(line) if line.strip() else None


def _message(message: JsonObject) -> JsonObject:
    """Ollama takes images apart, past arguments as an object, and a tool as `tool_name`."""
    if isinstance(parts := message["content"], list) and message["role"] == "user":
        text = "\n".join(part["text"] for part in parts if "text" in part)
        urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
        return {**message, "content": text, "images": [url.partition(",")[2] for url in urls]}
    if "name" in message:
        return {("tool_name" if key == "name" else key): value for key, value in message.items()}
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        name, arguments = call["function"]["name"], msgspec.Raw(call["function"]["arguments"])
        calls.append({"id": call["id"], "function": {"name": name, "arguments": arguments}})
    return {**message, "tool_calls": calls}
