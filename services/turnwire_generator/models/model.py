"""One configured model: its dialect, its server's API, its replicas and its context window."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from turnwire.errors import SetupError
from turnwire_generator.dialects import DIALECTS, ParseError, family_of
from turnwire_generator.models.api import Api
from turnwire_generator.models.draft import Draft
from turnwire_generator.models.errors import ModelError
from turnwire_generator.models.ollama import OllamaApi
from turnwire_generator.models.openai import OpenAiApi
from turnwire_generator.models.replicas import Replica, in_order
from turnwire_generator.models.transport import Transport
from turnwire_generator.models.window import crowded_out, shrinking
from turnwire_generator.prompt import Answer, Prompt, Tokens
from turnwire_schemas.base import JsonObject
from turnwire_schemas.config import ModelConfig
from turnwire_schemas.events import ErrorCode

OnText = Callable[[str], None]

_LIMIT_NAMES = ("max_tokens", "num_predict")


@dataclass(slots=True)
class _Attempt:
    prompt: Prompt
    traceparent: str
    on_text: OnText | None
    shown: bool = False
    """Text that was passed on cannot be taken back, so no other request may follow it."""

    def show(self, text: str) -> None:
        if self.on_text:
            self.shown = True
            self.on_text(text)


class Model:
    """Build it inside a running event loop, and close it.

    Raises:
        SetupError: The configuration names a key, a file or a server that is not there.
    """

    def __init__(self, config: ModelConfig) -> None:
        if not config.url:
            raise SetupError(
                f"The model `local: {config.local}` has no `url`. Only `turnwire dev` runs a "
                "local model: elsewhere, give the `url` and `name` of a server."
            )
        family = family_of(f"{config.name} {config.local or ''}")
        dialect_name = config.dialect or family.dialect
        if config.json_calls and not dialect_name.startswith("lfm2"):
            raise SetupError(f"`json_calls` is for the LFM dialects, not for {dialect_name}.")
        self.provider: str = config.api
        self.dialect_name: str = dialect_name
        dialect = DIALECTS[dialect_name]
        self._dialect = dialect(json_calls=True) if config.json_calls else dialect()
        told = config.starts_in_reasoning
        self._in_reasoning = family.starts_in_reasoning if told is None else told

        sampling = family.sampling | config.sampling
        self._limit = _take_limit(sampling)
        self._context_tokens = config.context_tokens
        self._api: Api = (
            OllamaApi(config.name, sampling, config.context_tokens)
            if config.api == "ollama"
            else OpenAiApi(config.name, sampling)
        )
        self._transport = Transport(config)
        self._replicas = [Replica(self._api.endpoint(url)) for url in self._transport.urls]

    async def close(self) -> None:
        await self._transport.close()

    async def answer(
        self, prompt: Prompt, *, traceparent: str, on_text: OnText | None = None
    ) -> Answer:
        """Make one attempt, with no waiting between requests. Cancelling aborts the request.

        Args:
            prompt: What to ask. As much of it is sent as the context window holds.
            traceparent: The W3C trace context for the server's own spans.
            on_text: Gets the reply's text as it is written. Only then does the server stream.

        Raises:
            ModelError: No replica answered, or the prompt cannot be made to fit.
        """
        budget = prompt.max_output_tokens
        limit = self._limit if budget is None else max(1, min(budget, self._limit or budget))
        cause = f"The window holds {self._context_tokens} tokens."
        cramped: Answer | None = None
        spent = Tokens()
        for fitted in shrinking(prompt, self._context_tokens, self._limit):
            attempt = _Attempt(fitted, traceparent, on_text)
            try:
                answer = await self._ask_within_window(attempt, limit)
            except ModelError as error:
                if error.code is not ErrorCode.CONTEXT_OVERFLOW or attempt.shown:
                    raise
                cause = str(error)
                continue
            cut_short = answer.finish_reason == "length" and crowded_out(answer.tokens, limit)
            spent += answer.tokens
            omitted = len(prompt.messages) - len(fitted.messages)
            answer = replace(answer, tokens=spent, omitted=omitted)
            if not cut_short or attempt.shown:
                return answer
            cramped = answer
        if cramped:
            return cramped
        message = f"The instructions, tools and this turn overflow the context window. {cause}"
        raise ModelError(ErrorCode.CONTEXT_OVERFLOW, message)

    async def _ask_within_window(self, attempt: _Attempt, limit: int | None) -> Answer:
        try:
            return await self._ask_replicas(attempt, limit)
        except ModelError as error:
            if limit is None or attempt.shown or not error.blames_output_limit:
                raise
        # The window leaves less room than the limit does, so it is limit enough.
        return await self._ask_replicas(attempt, None)

    async def _ask_replicas(self, attempt: _Attempt, limit: int | None) -> Answer:
        prompt = attempt.prompt
        chat = self._dialect.render(prompt)
        request = self._api.request(prompt, chat, limit=limit, stream=attempt.on_text is not None)
        body = msgspec.json.encode(request)
        conversation = f"{prompt.client} {prompt.conversation_id}"
        errors = []
        for replica in in_order(self._replicas, conversation, time.monotonic()):
            try:
                answer = await self._ask(replica, body, attempt)
            except ModelError as error:
                if not error.retryable:
                    replica.answered()
                    raise
                replica.failed(time.monotonic(), error.retry_after_s)
                if attempt.shown:
                    raise
                errors.append(error)
            else:
                replica.answered()
                return answer
        raise min(errors, key=lambda error: error.retry_after_s or 0)

    async def _ask(self, replica: Replica, body: bytes, attempt: _Attempt) -> Answer:
        draft = Draft(
            self._dialect, attempt.prompt, in_reasoning=self._in_reasoning, on_text=attempt.show
        )
        try:
            await self._transport.exchange(
                self._api, replica.url, body, attempt.traceparent, draft.add
            )
        except ParseError as error:
            return draft.refuse(str(error))
        return draft.finish()


def _take_limit(sampling: JsonObject) -> int | None:
    """Remove the output limit from `sampling`, as a turn's budget may lower it."""
    limits = [sampling.pop(name, None) for name in _LIMIT_NAMES]
    if not all(limit is None or isinstance(limit, int) for limit in limits):
        raise SetupError("A model's `sampling.max_tokens` must be a whole number.")
    return min((limit for limit in limits if limit and limit > 0), default=None)
