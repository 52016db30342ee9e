"""The demo's system, its questions, and what must happen for each."""

import re
from dataclasses import dataclass

from turnwire_schemas.calls import Status
from turnwire_schemas.config import Config
from turnwire_schemas.events import ApprovalRequested, Event, ToolFinished, TurnCompleted


@dataclass(frozen=True, slots=True)
class Example:
    title: str
    agent: str
    question: str
    tool: str
    status: Status = "ok"
    """How the model's first call must end."""
    reply_holds: str = ""
    """A pattern for the fact that only the tool can have told the model."""
    needs_approval: bool = False

    def problem(self, events: list[Event]) -> str | None:
        """Say how a turn differs from what the example is meant to show, if it does."""
        call = next((event for event in events if isinstance(event, ToolFinished)), None)
        if not isinstance(reply := events[-1], TurnCompleted):
            return "the turn got no reply"
        if call is None or call.tool != self.tool:
            return f"the model did not call {self.tool}"
        if call.status != self.status:
            return f"the call ended as {call.status}, not as {self.status}"
        if self.needs_approval != any(isinstance(event, ApprovalRequested) for event in events):
            return f"approval was {'not ' if self.needs_approval else ''}asked for"
        if not re.search(self.reply_holds, reply.content, re.IGNORECASE):
            return "the reply does not use the tool's result"
        return None


# One agent's examples stay together, so that the model has their prompt cached.
EXAMPLES = [
    Example(
        title="A tool call, run by another process",
        agent="librarian",
        question="Use lookup_hours for the central branch.",
        tool="lookup_hours",
        reply_holds=r"9.*(17|5)",
    ),
    Example(
        title="An invalid argument never reaches the tool",
        agent="librarian",
        question="Use lookup_hours for the north branch.",
        tool="lookup_hours",
        status="invalid",
    ),
    Example(
        title="A side effect waits for approval, which the demo gives",
        agent="librarian",
        question="Renew loan L-1001.",
        tool="renew_loan",
        needs_approval=True,
    ),
    Example(
        title="Another agent, whose executor has its own credentials",
        agent="recruiter",
        question="What is the current status of candidate ID 12345?",
        tool="get_candidate_status",
        reply_holds=r"interview",
    ),
]


def configuration(model: str) -> Config:
    return Config.model_validate(
        {
            "models": {"demo": {"local": model}},
            "agents": {
                "librarian": {"model": "demo", "tools": ["library.*"]},
                "recruiter": {"model": "demo", "tools": ["recruiting.*"]},
            },
            "executors": {
                "library": {"module": "turnwire_tools.library"},
                "recruiting": {"module": "turnwire_tools.recruiting"},
            },
        }
    )
