"""The span and the metrics of each request to a model.

Usage is counted as the answer comes, not as it is committed: an answer that a crash loses has
still been paid for.
"""

import time
from typing import Any

import msgspec
from opentelemetry.trace import SpanKind
from yarl import URL

from turnwire.runtime.metrics import series
from turnwire.runtime.traceparent import span_id_of
from turnwire.runtime.tracing import Tracing
from turnwire_generator.conversation.commands import CallModel
from turnwire_generator.models import Model, ModelError
from turnwire_generator.prompt import (
    Answer,
    AssistantMessage,
    StoredMessage,
    SystemMessage,
    ToolMessage,
)
from turnwire_generator.telemetry import metrics
from turnwire_generator.telemetry.model_metrics import Labels, ModelMetrics
from turnwire_schemas.config import Config, Price


class Attempt(msgspec.Struct):
    """One request to a model server."""

    call: CallModel
    model: str
    """Its name in the configuration."""
    client: str
    traceparent: str
    start: float
    first_text_at: float | None = None
    first_chunk_at: float | None = None
    """Of a stream. It may hold reasoning or a call, and no text."""
    server: URL | None = None
    """The replica that was asked last."""

    def goes_to(self, server: URL) -> None:
        self.server = server

    def got_chunk(self) -> None:
        self.first_chunk_at = self.first_chunk_at or time.time()


class AttemptObserver:
    def __init__(self, config: Config, models: dict[str, Model], tracing: Tracing) -> None:
        self._config = config
        self._models = models
        self._tracing = tracing
        self.model_metrics = ModelMetrics(tracing.meter())

    def ended(self, attempt: Attempt, outcome: Answer | BaseException) -> None:
        model, end = attempt.model, time.time()
        if isinstance(outcome, Answer):
            series(metrics.MODEL_SECONDS, model).observe(end - attempt.start)
            self._count_usage(attempt, outcome)
            if outcome.problem:
                series(metrics.PARSE_FAILURES, model).inc()
        elif isinstance(outcome, ModelError) and not outcome.is_overflow:
            series(metrics.MODEL_ERRORS, model, outcome.code).inc()
        if attempt.first_text_at:
            waited_s = attempt.first_text_at - attempt.start
            series(metrics.FIRST_TOKEN_SECONDS, model).observe(waited_s)
        labels = self._labels(attempt, outcome)
        self._measure(attempt, labels, outcome, end)
        if self._tracing.records(attempt.traceparent):
            self._chat_span(attempt, labels, outcome, end)

    def _count_usage(self, attempt: Attempt, answer: Answer) -> None:
        agent, tokens = attempt.call.turn.ticket.agent, answer.tokens
        whose = attempt.client, agent, attempt.model
        series(metrics.TOKENS, *whose, "input").inc(max(0, tokens.input))
        series(metrics.TOKENS, *whose, "output").inc(max(0, tokens.output))
        series(metrics.TOKENS, *whose, "cached").inc(max(0, tokens.cached))
        if price := self._config.models[attempt.model].price:
            series(metrics.COST, *whose).inc(_cost(answer, price))
        if self._is_fallback(attempt):
            series(metrics.FALLBACKS, agent, attempt.model).inc()

    def _is_fallback(self, attempt: Attempt) -> bool:
        turn = attempt.call.turn
        if not turn.model:
            return False
        return not (
            turn.summarizing and self._config.agents[turn.ticket.agent].summarize == turn.model
        )

    def _labels(self, attempt: Attempt, outcome: Answer | BaseException) -> Labels:
        error, server = "", attempt.server or URL()
        if not isinstance(outcome, Answer):
            error = str(outcome.code) if isinstance(outcome, ModelError) else type(outcome).__name__
        provider, name = (
            self._models[attempt.model].provider,
            self._config.models[attempt.model].name,
        )
        return Labels(provider, name, server.host or "", server.port or 0, error)

    def _measure(
        self, attempt: Attempt, labels: Labels, outcome: Answer | BaseException, end: float
    ) -> None:
        observe = self.model_metrics.observe
        observe("duration", labels, max(0, end - attempt.start))
        if attempt.first_chunk_at:
            waited_s = max(0, attempt.first_chunk_at - attempt.start)
            observe("first_chunk", labels._replace(error=""), waited_s)
        # A server that reports no usage leaves zeros, which are no measurement.
        if isinstance(outcome, Answer) and outcome.tokens.input > 0:
            observe("input", labels, outcome.tokens.input)
            observe("output", labels, max(0, outcome.tokens.output))
            observe("cached", labels, max(0, outcome.tokens.cached))

    def _chat_span(
        self, attempt: Attempt, labels: Labels, outcome: Answer | BaseException, end: float
    ) -> None:
        call = attempt.call
        prompt, ticket = call.prompt, call.turn.ticket
        attributes: dict[str, Any] = {
            **labels.attributes(),
            "gen_ai.conversation.id": prompt.conversation_id,
            "turnwire.model": attempt.model,
        }
        if self._is_fallback(attempt):
            attributes["turnwire.fallback"] = True
        if call.turn.summarizing:
            attributes["turnwire.purpose"] = "summary"
        if isinstance(outcome, Answer):
            attributes["gen_ai.response.finish_reasons"] = (outcome.finish_reason,)
            attributes["gen_ai.usage.input_tokens"] = outcome.tokens.input
            attributes["gen_ai.usage.output_tokens"] = outcome.tokens.output
            attributes["gen_ai.usage.cache_read.input_tokens"] = outcome.tokens.cached
            if price := self._config.models[attempt.model].price:
                attributes["turnwire.cost"] = _cost(outcome, price)
        if attempt.first_chunk_at:
            waited_s = attempt.first_chunk_at - attempt.start
            attributes["gen_ai.response.time_to_first_chunk"] = waited_s
        if self._tracing.captures_content:
            attributes["gen_ai.system_instructions"] = _json([_text(prompt.instructions)])
            attributes["gen_ai.input.messages"] = _json(list(map(_message, prompt.messages)))
            if isinstance(outcome, Answer) and not call.is_private:
                reply = _message(AssistantMessage(outcome.content, outcome.calls))
                reply["finish_reason"] = outcome.finish_reason
                attributes["gen_ai.output.messages"] = _json([reply])
        self._tracing.record(
            f"{'summarize' if call.turn.summarizing else 'chat'} {labels.model}",
            traceparent=attempt.traceparent,
            tracestate=ticket.tracestate,
            parent_span_id=span_id_of(ticket.traceparent),
            start=attempt.start,
            end=end,
            attributes=attributes,
            kind=SpanKind.CLIENT,
            error=labels.error,
        )


def _cost(answer: Answer, price: Price) -> float:
    tokens = answer.tokens
    return price.of(max(0, tokens.input), max(0, tokens.cached), max(0, tokens.output))


def _message(message: StoredMessage) -> dict[str, Any]:
    if isinstance(message, ToolMessage):
        part = {"type": "tool_call_response", "id": message.call_id, "response": message.content}
        return {"role": "tool", "parts": [part]}
    if isinstance(message, AssistantMessage):
        calls = [
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.calls
        ]
        return {"role": "assistant", "parts": [_text(message.content), *calls]}
    role = "system" if isinstance(message, SystemMessage) else "user"
    return {"role": role, "parts": [_text(message.content)]}


def _text(content: str) -> dict[str, Any]:
    return {"type": "text", "content": content}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
