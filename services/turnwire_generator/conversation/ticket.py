"""What follows a request from its arrival to its last event. Times are epoch seconds."""

import hashlib

from turnwire_generator.values import Value, replace


class Ticket(Value, frozen=True):
    request_id: str
    received_at: float
    traceparent: str
    """Names the turn's own span."""
    parent_span_id: str = ""
    """The caller's span, if it sent one."""
    agent: str = ""
    deadline: float | None = None
    """From the request's `deadline_s`."""
    tracestate: str = ""
    """What the caller's tracing vendors added to its `traceparent`."""
    not_before: float | None = None
    parent_call_id: str = ""
    """The call that a sub-agent is answering."""
    ended_call_id: str = ""
    """The background call whose end this turn tells of."""
    unprompted: int = 0
    """How many such turns lie between this one and a request, itself included."""
    result_hooks: tuple[str, ...] = ()
    reply_hooks: tuple[str, ...] = ()

    @property
    def due_at(self) -> float:
        """From when its sender expects it to be served."""
        return self.not_before or self.received_at

    def is_overdue(self, at: float) -> bool:
        return self.deadline is not None and self.deadline <= at

    def within_deadline(self, at: float) -> float:
        return min(at, self.deadline or at)

    def nested(self, name: str, at: float) -> "Ticket":
        """For work that begins under this one, in a span of its own. `name` gives its id."""
        version, trace_id, span_id, flags = self.traceparent.split("-")
        own = hashlib.blake2b(name.encode(), digest_size=8).hexdigest()
        traceparent = f"{version}-{trace_id}-{own}-{flags}"
        return replace(
            self, received_at=at, not_before=None, traceparent=traceparent, parent_span_id=span_id
        )
