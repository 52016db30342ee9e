"""Spans and metrics, in OpenTelemetry's GenAI and messaging conventions.

A turn's span is recorded, whole, by whoever commits its terminal event. Its ids and start come from
the ticket, so spans that other processes recorded under it, before any crash, still hang from it.
"""

import time
from typing import Any

from turnwire.runtime.metrics import series
from turnwire.runtime.traceparent import child_of, span_id_of
from turnwire.runtime.tracing import Tracing
from turnwire_generator.conversation import Address, Catalogs, Ticket
from turnwire_generator.conversation.commands import (
    Note,
    NoteHook,
    NoteSubAgent,
    NoteWait,
    Publish,
)
from turnwire_generator.conversation.waits import ForClient, ForDeferred
from turnwire_generator.models import Model
from turnwire_generator.telemetry import metrics
from turnwire_generator.telemetry.attempts import AttemptObserver
from turnwire_schemas.config import Config
from turnwire_schemas.events import (
    AgentChanged,
    ConversationSummarized,
    ErrorCode,
    Terminal,
    ToolFinished,
    TurnCompleted,
    TurnFailed,
    TurnStarted,
)

_NOTABLE_WAIT_S = 0.05
"""A shorter wait in the queue gets no span of its own."""


class Observer:
    def __init__(
        self, config: Config, catalogs: Catalogs, models: dict[str, Model], tracing: Tracing
    ) -> None:
        self._config = config
        self._catalogs = catalogs
        self._providers = {
            name: models[agent.model[0]].provider for name, agent in config.agents.items()
        }
        self._tracing = tracing
        self.attempts = AttemptObserver(config, models, tracing)

    def committed(self, address: Address, commands: list[Note]) -> None:
        for command in commands:
            if isinstance(command, Publish):
                event, ticket = command.event, command.ticket
                if type(event) is TurnStarted:
                    self._turn_started(event, ticket)
                elif type(event) is ToolFinished:
                    self._call_finished(event, ticket)
                elif event.type in ("turn.completed", "turn.failed", "turn.cancelled"):
                    self._turn_ended(address, event, ticket)
                elif type(event) is AgentChanged:
                    series(metrics.HANDOFFS, event.previous, event.agent).inc()
                elif type(event) is ConversationSummarized:
                    series(metrics.SUMMARIES, ticket.agent, "failed" if event.error else "ok").inc()
            elif isinstance(command, NoteWait):
                self._wait_ended(command)
            elif isinstance(command, NoteHook):
                self._hook_ended(command)
            else:
                self._sub_agent_ended(address, command)

    def _hook_ended(self, note: NoteHook) -> None:
        """Only the error's code is used. A refusal is the hook's own words."""
        code = note.error and note.error.code
        outcome = "passed" if not code else "refused" if code == ErrorCode.BLOCKED else "failed"
        series(metrics.HOOK_SECONDS, note.hook, outcome).observe(max(0, time.time() - note.since))
        attributes = {"turnwire.hook.name": note.hook, "turnwire.outcome": outcome}
        error = str(code) if outcome == "failed" else None
        self._child(f"await_hook {note.hook}", note.ticket, note.since, attributes, error=error)

    def _wait_ended(self, note: NoteWait) -> None:
        call, wait, ticket = note.call, note.wait, note.ticket
        if kind := {ForClient: "client", ForDeferred: "deferred"}.get(type(wait)):
            series(metrics.WAIT_SECONDS, kind).observe(time.time() - wait.since)
        else:
            series(metrics.APPROVAL_SECONDS, ticket.agent).observe(time.time() - wait.since)
        attributes = {"gen_ai.tool.name": call.tool, "gen_ai.tool.call.id": call.id}
        self._child(f"await_{kind or 'approval'} {call.tool}", ticket, wait.since, attributes)

    def _sub_agent_ended(self, address: Address, note: NoteSubAgent) -> None:
        ticket, tokens = note.turn.ticket, note.turn.tokens
        series(metrics.SUB_AGENTS, ticket.agent, note.outcome).inc()
        if self._tracing.records(ticket.traceparent):
            attributes = {
                "gen_ai.tool.call.id": ticket.parent_call_id,
                "gen_ai.usage.input_tokens": tokens.input,
                "gen_ai.usage.output_tokens": tokens.output,
                "turnwire.outcome": note.outcome,
            }
            error = str(note.error.code) if note.error else None
            self._agent_span(address, ticket, ticket.agent, attributes, error)

    def _turn_started(self, event: TurnStarted, ticket: Ticket) -> None:
        started_at = event.time.timestamp()
        series(metrics.QUEUE_SECONDS, ticket.agent).observe(started_at - ticket.due_at)
        if started_at - ticket.due_at > _NOTABLE_WAIT_S:
            self._child("queued", ticket, ticket.due_at, {}, end=started_at)

    def _call_finished(self, event: ToolFinished, ticket: Ticket) -> None:
        # A model can invent names without end, and each would be a new series.
        tool = event.tool if event.tool in self._catalogs.tool_names else "(other)"
        series(metrics.CALLS, tool, event.status).inc()
        if event.status not in ("ok", "error"):
            attributes = {
                "gen_ai.tool.name": tool,
                "gen_ai.tool.call.id": event.call_id,
                "error.type": event.status,
            }
            name, at = f"{event.status} {tool}", event.time.timestamp()
            self._child(name, ticket, at, attributes, end=at, error=event.status)

    def _turn_ended(self, address: Address, event: Terminal, ticket: Ticket) -> None:
        # A client can invent names without end, and each would be a new series.
        end, agent = time.time(), ticket.agent if ticket.agent in self._config.agents else ""
        series(metrics.TURNS, agent, event.type.removeprefix("turn.")).inc()
        series(metrics.TURN_SECONDS, agent).observe(max(0, end - ticket.due_at))
        error = str(event.error.code) if isinstance(event, TurnFailed) else None
        if error:
            series(metrics.TURN_ERRORS, agent, error).inc()
        if agent and error == ErrorCode.CONTEXT_OVERFLOW:  # Until now, a shorter prompt might fit.
            series(metrics.MODEL_ERRORS, self._config.agents[agent].model[0], error).inc()
        if not self._tracing.records(ticket.traceparent):
            return
        attributes: dict[str, Any] = {
            "messaging.system": "kafka",
            "messaging.operation.name": "process",
            "messaging.destination.name": self._config.names.requests(address.client),
            "messaging.message.id": ticket.request_id,
            "turnwire.outcome": event.type,
        }
        if isinstance(event, TurnCompleted):
            attributes["gen_ai.usage.input_tokens"] = event.usage.input_tokens
            attributes["gen_ai.usage.output_tokens"] = event.usage.output_tokens
        self._agent_span(address, ticket, agent, attributes, error)

    def _agent_span(
        self, address: Address, ticket: Ticket, agent: str, more: dict[str, Any], error: str | None
    ) -> None:
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": self._providers.get(agent, "unknown"),
            "gen_ai.agent.name": agent,
            "gen_ai.conversation.id": address.conversation_id,
            **more,
            **({"error.type": error} if error else {}),
        }
        self._tracing.record(
            f"invoke_agent {agent}".strip(),
            traceparent=ticket.traceparent,
            tracestate=ticket.tracestate,
            parent_span_id=ticket.parent_span_id,
            start=min(ticket.due_at, time.time()),  # A scheduled message can end before its time.
            end=time.time(),
            attributes=attributes,
            error=error,
        )

    def _child(
        self,
        name: str,
        ticket: Ticket,
        start: float,
        attributes: dict[str, Any],
        *,
        end: float | None = None,
        error: str | None = None,
    ) -> None:
        if self._tracing.records(ticket.traceparent):
            self._tracing.record(
                name,
                traceparent=child_of(ticket.traceparent),
                tracestate=ticket.tracestate,
                parent_span_id=span_id_of(ticket.traceparent),
                start=start,
                end=end or time.time(),
                attributes=attributes,
                error=error,
            )
