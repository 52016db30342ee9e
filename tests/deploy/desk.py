"""The tools of the system that these tests watch."""

from opentelemetry import trace

from turnwire import Deferred, hook, tool
from turnwire.errors import OutcomeUnknownError

tracer = trace.get_tracer("desk")


@tool
def renew_loan(loan_id: str) -> str:
    """Renew a loan."""
    with tracer.start_as_current_span("UPDATE loans"):
        return "due-on-friday"


@tool(approval=False)
def pay_fine() -> str:
    """Pay a fine, through a bank that never confirms."""
    raise OutcomeUnknownError("The bank did not answer.")


@tool(approval=False)
def order_book() -> Deferred:
    """Order a book, from a supplier whose silence means yes."""
    return Deferred(timeout_s=0.1, default="Ordered.")


@hook
def trim(text: str) -> str:
    return text.strip()
