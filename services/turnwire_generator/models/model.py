"""One configured model: its dialect, its server's API, its replicas and its context window."""

from collections.abc import Callable

from msgspec.structs import replace

from turnwire.errors import SetupError
from turnwire_generator.dialects import DIALECTS, Dialect, Template, family_of
from turnwire_generator.models.api import Api
from turnwire_generator.models.errors import ModelError
from turnwire_generator.models.ollama import OllamaApi
from turnwire_generator.models.openai import OpenAiApi
from turnwire_generator.models.room import Findings, Search, crowded_out
from turnwire_generator.models.servers import Question, Servers, SilentCutError
from turnwire_generator.models.transport import Transport
from turnwire_generator.prompt import Answer, Prompt
from turnwire_schemas.base import JsonObject
from turnwire_schemas.config import DialectName, ModelConfig
from turnwire_schemas.events import ErrorCode

_LIMIT_NAMES = ("max_tokens", "num_predict")
_CRAMPED_ANSWERS = 3
"""So many answers that had too little room end a step: each was paid for."""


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
        dialect = _dialect(dialect_name, family.template, json_calls=config.json_calls)
        told = config.starts_in_reasoning
        in_reasoning = family.starts_in_reasoning if told is None else told
        sampling = family.sampling | config.sampling

        self.provider: str = config.api
        self.dialect_name: str = dialect_name
        self._limit = _take_limit(sampling)
        self._context_tokens = config.context_tokens
        self._findings = Findings()
        self._transport = Transport(config)

        def servers(api: Api) -> Servers:
            return Servers(api, self._transport, dialect, in_reasoning=in_reasoning)

        self._ollama_servers = servers(OllamaApi(config.name, sampling, config.context_tokens))
        self._servers = self._ollama_servers
        if config.api == "openai":
            self._servers = servers(OpenAiApi(config.name, sampling))

    async def close(self) -> None:
        await self._transport.close()

    async def answer(
        self, prompt: Prompt, *, traceparent: str, on_text: Callable[[str], None] | None = None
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
        search = Search(prompt, self._context_tokens, self._limit, self._findings.get(prompt))
        answers: list[Answer] = []
        while not search.is_hopeless:
            fit = search.fit
            question = Question(replace(prompt, messages=fit.messages), traceparent, on_text)
            try:
                answer = await self._ask(question, limit)
            except ModelError as error:
                if error.code is not ErrorCode.CONTEXT_OVERFLOW or question.shown:
                    raise
                cause = str(error)
                if search.shrink(error.stated_window):
                    continue
                break
            cut_short = answer.finish_reason == "length" and crowded_out(answer.tokens, limit)
            spent = answers[-1].tokens + answer.tokens if answers else answer.tokens
            answers.append(
                replace(answer, tokens=spent, omitted=fit.omitted, set_aside=fit.set_aside)
            )
            can_shrink = cut_short and search.shrink()
            if not can_shrink or question.shown or len(answers) == _CRAMPED_ANSWERS:
                break
        if answers:
            # Where less of the prompt did not help, the window was not what cut the answer.
            if len(answers) < _CRAMPED_ANSWERS:
                self._findings.put(prompt, search.finding())
            return answers[-1]
        message = f"The instructions, tools and this turn overflow the context window. {cause}"
        raise ModelError(ErrorCode.CONTEXT_OVERFLOW, message)

    async def _ask(self, question: Question, limit: int | None) -> Answer:
        try:
            return await self._servers.ask(question, limit)
        except SilentCutError:
            self._servers = self._ollama_servers
            return await self._ask(question, limit)
        except ModelError as error:
            if limit is None or question.shown or not error.blames_output_limit:
                raise
        # The window leaves less room than the limit does, so it is limit enough.
        return await self._ask(question, None)


def _dialect(name: DialectName, template: Template, *, json_calls: bool) -> Dialect:
    if not json_calls:
        return DIALECTS[name](template)
    if not name.startswith("lfm2"):
        raise SetupError(f"`json_calls` is for the LFM dialects, not for {name}.")
    return DIALECTS[name](template, json_calls=True)


def _take_limit(sampling: JsonObject) -> int | None:
    """Remove the output limit from `sampling`, as a turn's budget may lower it."""
    limits = [sampling.pop(name, None) for name in _LIMIT_NAMES]
    if not all(limit is None or isinstance(limit, int) for limit in limits):
        raise SetupError("A model's `sampling.max_tokens` must be a whole number.")
    return min((limit for limit in limits if limit and limit > 0), default=None)
