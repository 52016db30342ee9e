"""Turns whatever a backend published into an input for a conversation, or says why it cannot."""

import hashlib
import re
from dataclasses import dataclass

import structlog
from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import Decision, Sampler
from pydantic import TypeAdapter, ValidationError

from turnwire.runtime.kafka import KafkaRecord, header
from turnwire.runtime.traceparent import usable_tracestate
from turnwire_generator.conversation import Address, Ticket
from turnwire_generator.conversation.inputs import Refusal, RequestArrived
from turnwire_generator.partitions.wrappings import unwrap
from turnwire_generator.telemetry import metrics
from turnwire_generator.values import replace
from turnwire_schemas.base import JsonObject, explain, unknown
from turnwire_schemas.config import Config
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.limits import MAX_RECORD_BYTES, Limits, json_problem
from turnwire_schemas.requests import REQUEST_TYPES, Id, Message, Request

log = structlog.get_logger()

_TRACEPARENT = re.compile(
    r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})"
)
_FIELDS = {name: frozenset(kind.model_fields) for name, kind in REQUEST_TYPES.items()}
_IMPORT_NESTING = 8
"""An import holds values that were at the limit when they were stored, this much further down."""
_ids: TypeAdapter[str] = TypeAdapter(Id)


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A record that names no conversation."""

    ticket: Ticket
    error: Error
    request_id: str | None = None


class Intake:
    def __init__(self, config: Config, sampler: Sampler) -> None:
        self._config = config
        self._limits = config.kafka.limits
        self._sampler = sampler

    def read(self, client: str, record: KafkaRecord) -> tuple[Address, RequestArrived] | Unreadable:
        origin = f"{record.partition}-{record.offset}-{record.timestamp}"
        received_at = record.timestamp / 1000
        spans = self.spans(f"{record.topic}-{origin}", header(record, "traceparent"))
        state = header(record, "tracestate") if spans[1] else ""
        ticket = Ticket(origin, received_at, *spans, tracestate=state and usable_tracestate(state))
        try:
            fields = _decode(record.value, self._limits)
        except ValueError as error:
            problem = Error.of(ErrorCode.UNREADABLE, f"The record is unreadable: {error}")
            return Unreadable(ticket, problem)
        request = _validate(fields, len(record.value), self._limits)
        if isinstance(request, Message):
            agent = request.agent or next(iter(self._config.agents_of(client)), "")
            at = max(received_at, request.not_before.timestamp() if request.not_before else 0)
            deadline = request.deadline_s and at + request.deadline_s
            not_before = at if at > received_at else None
            ticket = replace(ticket, agent=agent, deadline=deadline, not_before=not_before)
        if isinstance(request, Refusal):
            conversation_id, request_id = _id(fields, "conversation_id"), _id(fields, "request_id")
            if conversation_id is None:
                return Unreadable(ticket, request.error, request_id)
        else:
            conversation_id, request_id = request.conversation_id, request.request_id
            if extra := fields.keys() - _FIELDS[request.type]:
                metrics.UNKNOWN_FIELDS.labels(client).inc()
                names = [name[:50] for name in sorted(extra)[:10]]
                log.warning("Unknown request fields", fields=names, traceparent=spans[0])
        ticket = replace(ticket, request_id=request_id or origin)
        return Address(client, conversation_id), RequestArrived(ticket, request)

    def spans(self, origin: str, callers_traceparent: str = "") -> tuple[str, str]:
        """The turn's `traceparent` and its parent's span id. A replay derives the same ones."""
        digest = hashlib.blake2b(origin.encode(), digest_size=24).hexdigest()
        trace_id, parent_id, context = digest[:32], "", None
        if caller := _TRACEPARENT.match(callers_traceparent):
            trace_id, parent_id = caller[1], caller[2]
            flags = trace.TraceFlags(int(caller[3], 16))
            parent = trace.SpanContext(int(trace_id, 16), int(parent_id, 16), True, flags)
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent))
        verdict = self._sampler.should_sample(context, int(trace_id, 16), "invoke_agent")
        is_sampled = verdict.decision is Decision.RECORD_AND_SAMPLE
        return f"00-{trace_id}-{digest[32:]}-0{is_sampled:d}", parent_id


def _decode(value: bytes | None, limits: Limits) -> JsonObject:
    if not value:
        raise ValueError("it has no value")
    if len(value) > MAX_RECORD_BYTES:
        raise ValueError(f"it has {len(value)} bytes, and the limit is {limits.request}")
    return unwrap(value)


def _validate(fields: JsonObject, size: int, limits: Limits) -> Request | Refusal:
    kind, code = str(fields.get("type", "message")), ErrorCode.INVALID_REQUEST
    if size > limits.request and not _is_one_stored_record(fields):
        code, problem = ErrorCode.TOO_LARGE, limits.request_problem(size)
    elif kind not in REQUEST_TYPES:
        problem = f"type: {unknown('request type', kind, REQUEST_TYPES)}"
    elif flaw := json_problem(fields, -_IMPORT_NESTING if kind == "import" else 0):
        problem = f"The request cannot be stored: {flaw}."
    else:
        try:
            return REQUEST_TYPES[kind].model_validate(fields)
        except ValidationError as error:
            problem = explain(error)
    return Refusal(error=Error.of(code, problem), is_message=kind == "message")


def _is_one_stored_record(fields: JsonObject) -> bool:
    """A stored message may be larger than any other request, and an import has to bring it back."""
    lists = [fields.get(name, []) for name in ("setups", "entries", "unknown_outcomes")]
    are_lists = all(isinstance(each, list) for each in lists)
    return fields.get("type") == "import" and are_lists and sum(map(len, lists)) <= 1


def _id(fields: JsonObject, name: str) -> str | None:
    try:
        return _ids.validate_python(fields.get(name))
    except ValidationError:
        return None
