"""One configured model: its dialect, its server's API and its replicas."""

from collections.abc import Callable

from yarl import URL

from turnwire.errors import SetupError
from turnwire.runtime.traceparent import trace_headers
from turnwire_generator.dialects import (
    DIALECTS,
    Dialect,
    DialectChoice,
    ReasoningStart,
    Template,
    family_of,
)
from turnwire_generator.models.api import Api
from turnwire_generator.models.errors import ModelError
from turnwire_generator.models.ollama import OllamaApi
from turnwire_generator.models.openai import OpenAiApi
from turnwire_generator.models.servers import Question, Servers, SilentCutError
from turnwire_generator.models.transport import Transport
from turnwire_generator.prompt import Answer, Prompt
from turnwire_generator.values import replace
from turnwire_schemas.config import OUTPUT_LIMITS, DialectName, ModelConfig
from turnwire_schemas.events import ErrorCode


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
        told = config.template_has_tools
        has_tools = family.template_has_tools(dialect_name) if told is None else told
        dialects = DialectChoice(dialect, template_has_tools=has_tools)
        reasoning = ReasoningStart(
            configured=config.starts_in_reasoning,
            implied=family.reasons_first(config.sampling),
            suspected=dialect_name == "qwen3-xml",
        )
        sampling = {
            name: value
            for name, value in (family.sampling | config.sampling).items()
            if name not in OUTPUT_LIMITS
        }

        self.provider: str = config.api
        self.dialect_name: str = dialect_name
        self._config = config
        self._transport = Transport(config)

        def servers(api: Api) -> Servers:
            return Servers(api, config, self._transport, dialects, reasoning)

        self._ollama_servers = servers(OllamaApi(config.name, sampling, config.context_tokens))
        self._servers = self._ollama_servers
        if config.api == "openai":
            self._servers = servers(OpenAiApi(config.name, sampling))

    async def close(self) -> None:
        await self._transport.close()

    async def answer(
        self,
        prompt: Prompt,
        *,
        traceparent: str,
        tracestate: str = "",
        priority: int = 0,
        on_text: Callable[[str], None] | None = None,
        on_server: Callable[[URL], None] | None = None,
        on_chunk: Callable[[], None] | None = None,
    ) -> Answer:
        """Make one attempt, with no waiting between requests. Cancelling aborts the request.

        Args:
            prompt: What to ask.
            traceparent: The W3C trace context for the server's own spans.
            tracestate: What tracing vendors have added to that context.
            priority: Lower goes first. Only a model that is configured for it is told.
            on_text: Gets the reply's text as it is written. Only then does the server stream.
            on_server: Gets the address of each replica that is asked.
            on_chunk: Hears of each piece of a stream, whatever it holds.

        Raises:
            ModelError: No replica answered, or the prompt was refused.
        """
        if self._config.priority:
            prompt = replace(prompt, sampling={**(prompt.sampling or {}), "priority": priority})
        limit = self._config.output_limit(prompt.max_output_tokens)
        trace = trace_headers(traceparent, tracestate)
        return await self._ask(Question(prompt, trace, on_text, on_server, on_chunk), limit)

    async def _ask(self, question: Question, limit: int | None) -> Answer:
        try:
            return await self._servers.ask(question, limit)
        except SilentCutError:
            return await self._move_to_ollama(question, limit)
        except ModelError as error:
            if limit is None or question.shown or not error.blames_output_limit:
                raise
        # The window leaves less room than the limit does, so it is limit enough.
        return await self._ask(question, None)

    async def _move_to_ollama(self, question: Question, limit: int | None) -> Answer:
        """Stay there only once it has answered: a proxy may not pass that API on."""
        try:
            answer = await self._ollama_servers.ask(question, limit)
        except ModelError as error:
            if error.code is not ErrorCode.MODEL_ERROR:
                raise
            cause = "Ollama would cut a prompt this long, except on /api/chat, which failed."
            raise ModelError(error.code, f"{cause} {error}") from None
        self._servers = self._ollama_servers
        return answer


def _dialect(name: DialectName, template: Template, *, json_calls: bool) -> Dialect:
    if not json_calls:
        return DIALECTS[name](template)
    if not name.startswith("lfm2"):
        raise SetupError(f"`json_calls` is for the LFM dialects, not for {name}.")
    return DIALECTS[name](template, json_calls=True)
