"""Puts one prompt to a model's replicas, one after another, until one answers."""

import time
from collections.abc import Callable
from functools import partial

import msgspec
import structlog
from yarl import URL

from turnwire_generator.dialects import Dialect, ParseError, ReasoningStart
from turnwire_generator.models.api import Api, Delta
from turnwire_generator.models.draft import Draft
from turnwire_generator.models.errors import ModelError
from turnwire_generator.models.needs import Needs, known_needs
from turnwire_generator.models.ollama import OllamaApi, shows_no_vision
from turnwire_generator.models.replicas import Replica, in_order
from turnwire_generator.models.requests import Requests
from turnwire_generator.models.sight import ask_with_images
from turnwire_generator.models.transport import Transport
from turnwire_generator.pictures import images_of
from turnwire_generator.prompt import Answer, Prompt
from turnwire_generator.values import replace
from turnwire_schemas.config import ModelConfig

log = structlog.get_logger()

_MAX_REFUSALS = 12
"""Some servers name one field at a time."""
_SHORT_REQUEST_BYTES = 4096
"""Any of Ollama's default windows holds this much."""


class SilentCutError(Exception):
    """A long prompt, or an image, went to Ollama's OpenAI-compatible API, which may drop it."""


def _is_sure_to_be_read(body: bytes) -> bool:
    return len(body) <= _SHORT_REQUEST_BYTES and b'"image_url"' not in body


class Question(msgspec.Struct):
    prompt: Prompt
    trace: dict[str, str]
    """The trace's headers."""
    on_text: Callable[[str], None] | None
    on_server: Callable[[URL], None] | None
    on_chunk: Callable[[], None] | None
    shown: bool = False
    """Text that was passed on cannot be taken back, so no other request may follow it."""

    def show(self, text: str) -> None:
        if self.on_text:
            self.shown = True
            self.on_text(text)


class Servers:
    def __init__(
        self,
        api: Api,
        config: ModelConfig,
        transport: Transport,
        requests: Requests,
        reasoning: ReasoningStart,
    ) -> None:
        self._api = api
        self._config = config
        self._transport = transport
        self._requests = requests
        self._dialects = requests.dialects
        self._reasoning = reasoning
        self._replicas = [
            Replica(api.endpoint(url), known_needs(url, config)) for url in transport.urls
        ]

    async def ask(self, question: Question, limit: int | None) -> Answer:
        """Get an answer of at most `limit` tokens."""
        prompt = question.prompt
        conversation = f"{prompt.client} {prompt.conversation_id}"
        errors = []
        for replica in in_order(self._replicas, conversation, time.monotonic()):
            try:
                answer = await self._ask_replica(replica, question, limit)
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

    async def _ask_replica(self, replica: Replica, question: Question, limit: int | None) -> Answer:
        ask, prompt = partial(self._negotiate, replica, question, limit), question.prompt
        if not any(map(images_of, prompt.messages)):
            return await ask(prompt)
        blindness = await self._blindness(replica)
        return await ask_with_images(ask, prompt, blindness, may_repeat=lambda: not question.shown)

    async def _blindness(self, replica: Replica) -> str | None:
        """How the model is known not to see. Ollama would drop the images, and say nothing."""
        if not self._config.vision:
            return "`vision: false`"
        if isinstance(self._api, OllamaApi):
            url = replica.url.with_name("show", keep_query=True)
            body = msgspec.json.encode({"model": self._config.name})
            if shows_no_vision(await self._transport.inquire(url, body)):
                return "Ollama does not list `vision` among its capabilities"
        return None

    async def _negotiate(
        self, replica: Replica, question: Question, limit: int | None, prompt: Prompt
    ) -> Answer:
        """Ask one replica, and again for as long as its refusals say what to change."""
        now = time.monotonic()
        dialect, needs = self._dialects.at(now), replica.needs(now)
        api, stream = self._api, question.on_text is not None
        refusals: dict[bytes, ModelError] = {}
        while True:
            request = self._requests.body(api, prompt, dialect, needs, limit=limit, stream=stream)
            body = msgspec.json.encode(request)
            if refusals and body in refusals:
                raise refusals[body]
            try:
                answer = await self._ask_one(replica, body, dialect, question)
            except ModelError as error:
                other = self._dialects.after_refusal(dialect, str(error))
                can_change = other or (error.said and not error.is_overflow)
                if not can_change or question.shown or len(refusals) == _MAX_REFUSALS:
                    raise
                refusals[body] = error
                # One kind of change at a time, or one that did not help would be kept too.
                changed = needs.after(error.said, request, self._config.sampling)
                if other and changed.free_answer == needs.free_answer:
                    dialect = other
                else:
                    needs = changed
            else:
                if refusals:  # Only an answer shows that they were understood.
                    self._learn(replica, needs.lasting())
                    self._dialects.keep(dialect, time.monotonic())
                adapted = self._requests.adapted(api, prompt, dialect, needs, limit)
                return replace(answer, adapted=adapted) if adapted else answer

    def _learn(self, replica: Replica, needs: Needs) -> None:
        if "cache_salt" in needs.left_out - (replica.learned or replica.known).left_out:
            log.warning(
                "The server refuses `cache_salt`, so clients may share its prefix cache",
                model=self._config.name,
            )
        replica.learn(needs, time.monotonic())

    async def _ask_one(
        self, replica: Replica, body: bytes, dialect: Dialect, question: Question
    ) -> Answer:
        draft = Draft(dialect, question.prompt, self._reasoning, on_text=question.show)
        if question.on_server:
            question.on_server(replica.url)

        def on_delta(delta: Delta) -> None:
            if delta.cuts_silently and not question.shown and not _is_sure_to_be_read(body):
                raise SilentCutError
            if question.on_chunk and question.on_text:
                question.on_chunk()
            draft.add(delta)

        try:
            await self._transport.exchange(self._api, replica.url, body, question.trace, on_delta)
        except ParseError as error:
            return draft.refuse(str(error))
        return draft.finish(self._config.name)
