"""One configured model: its dialect, its server's API and its replicas."""

from collections.abc import Callable

from yarl import URL

from turnwire.errors import SetupError
from turnwire.runtime.traceparent import trace_headers
from turnwire_generator.dialects import ReasoningStart
from turnwire_generator.models.errors import ModelError
from turnwire_generator.models.requests import Requests
from turnwire_generator.models.servers import Question, Servers, SilentCutError
from turnwire_generator.models.transport import Transport
from turnwire_generator.prompt import Answer, Prompt
from turnwire_generator.values import replace
from turnwire_schemas.config import ModelConfig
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
        requests = Requests(config)
        reasoning = ReasoningStart(
            configured=config.starts_in_reasoning,
            implied=requests.family.reasons_first(config.sampling),
            suspected=requests.dialect_name == "qwen3-xml",
        )

        self.provider: str = config.api
        self.dialect_name: str = requests.dialect_name
        self._config = config
        self._transport = Transport(config)

        def servers(api: str) -> Servers:
            return Servers(requests.apis[api], config, self._transport, requests, reasoning)

        self._ollama_servers = servers("ollama")
        self._servers = servers("openai") if config.api == "openai" else self._ollama_servers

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
