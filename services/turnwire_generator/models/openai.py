"""OpenAI's chat completions API, as OpenAI itself, other hosts and servers such as vLLM have it."""

from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from yarl import URL

from turnwire_generator.dialects import Chat
from turnwire_generator.models.api import (
    CallPart,
    Delta,
    arguments_text,
    decode,
    with_sampling,
    wrong_shape,
)
from turnwire_generator.models.errors import ModelError, reported
from turnwire_generator.models.needs import Needs
from turnwire_generator.prompt import Prompt, TokenCounts
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import ErrorCode


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _Call(Struct):
    function: _Function | None = None
    index: int | None = None
    id: str | None = None


class _Message(Struct):
    content: str | list[JsonObject] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: JsonObject | None = None
    delta: JsonObject | None = None
    finish_reason: str | None = None
    token_ids: Any = msgspec.UNSET
    """Only vLLM sends this."""
    matched_stop: Any = msgspec.UNSET
    """Only SGLang sends this."""


class _PromptDetails(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    system_fingerprint: str | None = None
    error: Any = None
    object: str | None = None
    message: Any = None
    """Where `object` is `error`."""


_COMPLETION = msgspec.json.Decoder(_Completion)
_MESSAGE_FIELDS = frozenset(
    {"role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call"}
)
_CALL_FIELDS = frozenset({"index", "id", "type", "function"})
_FINISH_REASONS = {"model_length": "length", "insufficient_system_resource": "abort"}
"""Mistral's and DeepSeek's own."""


class OpenAiApi:
    def __init__(self, name: str, sampling: JsonObject) -> None:
        # Without this flag, vLLM strips the call markers of models that mark them as special.
        fields = {"model": name, "skip_special_tokens": False, **sampling}
        self._fields = {key: value for key, value in fields.items() if value is not None}
        self._salted = "cache_salt" not in sampling

    def endpoint(self, base: URL) -> URL:
        path = base.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        return base.with_path(f"{path}/chat/completions", keep_query=True)

    def request(
        self, prompt: Prompt, chat: Chat, needs: Needs, *, limit: int | None, stream: bool
    ) -> JsonObject:
        body = {**self._fields, "messages": needs.messages(chat.messages), "stream": stream}
        if stream:
            body["stream_options"] = {"include_usage": True}
        if chat.tools:
            body["tools"] = msgspec.Raw(needs.tools(chat.tools))
            if chat.tool_choice:
                body["tool_choice"] = chat.tool_choice
        if limit is not None:
            body[needs.limit_name] = min(limit, needs.most_output or limit)
        if self._salted:
            body["cache_salt"] = _salt(prompt.client)
        if prompt.constrain_to is not None and not needs.free_answer:
            schema = {"name": "answer", "schema": prompt.constrain_to}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        for name in needs.left_out:
            body.pop(name, None)
        # Last, so that a server which refuses a caller's setting says so, and none is ignored.
        return with_sampling(body, prompt.sampling)

    def read_body(self, body: bytes) -> Delta:
        completion = decode(_COMPLETION, body)
        delta = _delta(completion)
        if not completion.choices:
            message = "The model server's answer has no `choices`. Check `api` and `url`."
            raise ModelError(ErrorCode.MODEL_ERROR, message)
        for position, call in enumerate(delta.calls):
            call.index, call.id = position, str(position)
        delta.is_last = True
        return delta

    def read_line(self, line: bytes) -> Delta | None:
        field, _, data = line.partition(b":")
        if field == b"error":
            raise reported(data.decode(errors="replace").strip())
        if field != b"data" or not (data := data.strip()):
            return None
        return Delta(is_last=True) if data == b"[DONE]" else _delta(decode(_COMPLETION, data))


@lru_cache(maxsize=1024)
def _salt(client: str) -> str:
    return sha256(client.encode()).hexdigest()


def _delta(completion: _Completion) -> Delta:
    if completion.error or completion.object == "error":
        raise reported(completion.error or completion.message)
    delta = Delta(cuts_silently=completion.system_fingerprint == "fp_ollama")
    if usage := completion.usage:
        cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else 0
        read = usage.prompt_tokens or 0
        # Gemini counts its thinking only in the total.
        written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read if read else 0)
        delta.tokens = TokenCounts(read, written, cached or 0)
    if not completion.choices:
        return delta
    choice = completion.choices[0]
    delta.may_hold_reasoning = not (choice.token_ids is choice.matched_stop is msgspec.UNSET)
    if choice.finish_reason:
        reason = choice.finish_reason.partition(":")[0]  # Gemini adds which filter it was.
        delta.finish_reason = _FINISH_REASONS.get(reason, reason)
    if fields := choice.delta or choice.message:
        _read_message(fields, delta)
    return delta


def _read_message(fields: JsonObject, delta: Delta) -> None:
    if len(fields) == 1 and type(text := fields.get("content")) is str:
        delta.text = text  # Most of a stream.
        return
    try:
        message = msgspec.convert(fields, _Message)
    except msgspec.ValidationError as error:
        raise wrong_shape(error) from None
    delta.reasoning = message.reasoning or message.reasoning_content or ""
    delta.extras = _others(fields, _MESSAGE_FIELDS)
    if isinstance(message.content, list):
        # Mistral's models that reason answer in parts.
        texts = [part.get("text") for part in message.content if part.get("type") == "text"]
        delta.text = "".join(text for text in texts if isinstance(text, str))
        if thoughts := [part for part in message.content if part.get("type") == "thinking"]:
            delta.extras = {**(delta.extras or {}), "content": thoughts}
            delta.reasoning = "…"
    else:
        delta.text = message.content or message.refusal or ""
    if message.tool_calls:
        delta.calls = list(map(_part, message.tool_calls, fields["tool_calls"]))


def _part(call: _Call, fields: JsonObject) -> CallPart:
    function = call.function or _Function()
    arguments, extras = arguments_text(function.arguments), _others(fields, _CALL_FIELDS)
    return CallPart(function.name or "", arguments, call.index, call.id or None, extras)


def _others(fields: JsonObject, known: frozenset[str]) -> JsonObject | None:
    if known.issuperset(fields):
        return None
    return {
        name: value for name, value in fields.items() if name not in known and value is not None
    }
