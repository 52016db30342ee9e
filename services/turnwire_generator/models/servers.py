"""Puts one prompt to a model's replicas, one after another, until one answers."""

import time
from collections.abc import Callable

import msgspec

from turnwire_generator.dialects import Dialect, ParseError
from turnwire_generator.models.api import Api, Delta
from turnwire_generator.models.draft import Draft
from turnwire_generator.models.errors import ModelError
from turnwire_generator.models.replicas import Replica, in_order
from turnwire_generator.models.transport import Transport
from turnwire_generator.prompt import Answer, Prompt

_SHORT_REQUEST_BYTES = 4096
"""Any of Ollama's default windows holds this much."""


class SilentCutError(Exception):
    """A long prompt went to Ollama's OpenAI-compatible API, which cuts what does not fit."""


class Question(msgspec.Struct):
    prompt: Prompt
    traceparent: str
    on_text: Callable[[str], None] | None
    shown: bool = False
    """Text that was passed on cannot be taken back, so no other request may follow it."""

    def show(self, text: str) -> None:
        if self.on_text:
            self.shown = True
            self.on_text(text)


class Servers:
    def __init__(
        self, api: Api, transport: Transport, dialect: Dialect, *, in_reasoning: bool
    ) -> None:
        self._api = api
        self._transport = transport
        self._dialect = dialect
        self._in_reasoning = in_reasoning
        self._replicas = [Replica(api.endpoint(url)) for url in transport.urls]

    async def ask(self, question: Question, limit: int | None) -> Answer:
        """Get an answer of at most `limit` tokens."""
        prompt, stream = question.prompt, question.on_text is not None
        request = self._api.request(
            prompt, self._dialect.render(prompt), limit=limit, stream=stream
        )
        body = msgspec.json.encode(request)
        conversation = f"{prompt.client} {prompt.conversation_id}"
        errors = []
        for replica in in_order(self._replicas, conversation, time.monotonic()):
            try:
                answer = await self._ask_one(replica, body, question)
            except ModelError as error:
                if not error.retryable:
                    replica.answered()
                    raise
                replica.failed(time.monotonic(), error.retry_after_s)
                if question.shown:
                    raise
                errors.append(error)
            else:
                replica.answered()
                return answer
        raise min(errors, key=lambda error: error.retry_after_s or 0)

    async def _ask_one(self, replica: Replica, body: bytes, question: Question) -> Answer:
        draft = Draft(
            self._dialect, question.prompt, in_reasoning=self._in_reasoning, on_text=question.show
        )

        def on_delta(delta: Delta) -> None:
            if delta.cuts_silently and len(body) > _SHORT_REQUEST_BYTES and not question.shown:
                raise SilentCutError
            draft.add(delta)

        try:
            await self._transport.exchange(
                self._api, replica.url, body, question.traceparent, on_delta
            )
        except ParseError as error:
            return draft.refuse(str(error))
        return draft.finish()
