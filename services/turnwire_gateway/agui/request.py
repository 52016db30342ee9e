"""Reads the input of a run."""

from ag_ui import core as ag
from pydantic import ConfigDict, StrictBool

from turnwire_gateway.errors import RefusalError
from turnwire_gateway.fronts.dialogue import content_of, instructions_in
from turnwire_gateway.fronts.progress import Ask
from turnwire_gateway.fronts.run import Answer, Run
from turnwire_gateway.index.turns import RETRY_MARK
from turnwire_schemas.base import Id, JsonObject, Record
from turnwire_schemas.events import ToolRequested
from turnwire_schemas.limits import MAX_ID_CHARS
from turnwire_schemas.messages import PastMessage
from turnwire_schemas.requests import ClientTool, Message

OWN = "turnwire"
"""Begins the id of each message that an agent wrote, and is the key of its metadata."""
_ROLES = ("system", "developer", "user", "assistant", "tool")


class Decision(Record):
    """The payload that resolves an interrupt."""

    model_config = ConfigDict(extra="forbid")

    approved: StrictBool
    editedArgs: JsonObject | None = None
    """Replaces the call's arguments."""
    reason: str | None = None
    """Why it is rejected. The model reads this."""


class _Forwarded(Record):
    user: Id | None = None
    context: JsonObject | None = None


class Input:
    def __init__(self, fields: JsonObject, agent: str) -> None:
        self.given = given = ag.RunAgentInput.model_validate(fields)
        self.agent = agent
        if given.state:
            raise _invalid("state: Turnwire does not support shared state. Send it as `context`.")
        if given.parent_run_id:
            raise _invalid("parentRunId: Turnwire does not support branching. Fork the thread.")
        if not 0 < len(given.thread_id) <= MAX_ID_CHARS:
            raise _invalid(f"threadId: it takes 1 to {MAX_ID_CHARS} characters.")
        self._said = [m for m in given.messages if not m.subagent_run_id and m.role in _ROLES]
        users = [n for n, message in enumerate(self._said) if message.role == "user"]
        if not users:
            raise _invalid("messages: none of them is a user's.")
        self._position = users[-1]
        self.question = self._said[self._position]
        """The user's last message."""
        self.earlier_questions = [self._said[n].id for n in reversed(users[:-1])]
        self.resume = {entry.interrupt_id: entry for entry in given.resume or []}
        self._results = {m.tool_call_id: m for m in given.messages if m.role == "tool"}
        self.calls = {
            c.id for m in given.messages if m.role == "assistant" for c in m.tool_calls or []
        }
        *before, last = [m for m in self._said if m.role not in ("system", "developer")]
        self.is_new = is_new = last is self.question and not self.resume
        self.brings_answers = bool(self.resume) or (last.role == "tool" and not _is_own(last))
        replies = f"{OWN}:{self.question.id}:", f"{OWN}:{self.question.id}{RETRY_MARK}"
        self.is_answered = any(message.id.startswith(replies) for message in self._said)
        """Whether the front end has something from the question's turn."""
        self.is_alone = is_new and not before
        """Whether the question is all that the front end has."""
        mark = (before[-1].metadata or {}).get(OWN) if before else None
        self.follows_a_reply = is_new and mark == {"replied": agent}
        """Whether it has the whole last turn, and `agent` ended that. Then nothing need be read."""

    def message(
        self, agent: str | None, *, with_history: bool = False, suffix: str = ""
    ) -> Message:
        given, forwarded = self.given, _Forwarded.model_validate(self.given.forwarded_props or {})
        system = [_past(m) for m in self._said if m.role in ("system", "developer")]
        system += [
            PastMessage(role="system", content=f"{entry.description}:\n{entry.value}")
            for entry in given.context or []
        ]
        earlier = [m for m in self._said[: self._position] if m.role not in ("system", "developer")]
        # If an agent wrote any of them, the generator has them, even after their events expire.
        is_new = with_history and not any(map(_is_own, earlier))
        tools = [t.model_dump(include=set(ClientTool.model_fields)) for t in given.tools or []]
        fields = {
            "conversation_id": given.thread_id,
            "request_id": self.question.id + suffix,
            "agent": agent,
            "instructions": instructions_in(system),
            "history": [*map(_past, earlier)] if is_new and earlier else None,
            "client_tools": tools or None,
            "stream": True,
        }
        return Message.model_validate(fields | content_of(_past(self.question)) | dict(forwarded))

    def answer_to(self, ask: Ask, run: Run) -> Answer | None:
        if isinstance(ask, ToolRequested):
            if (result := self._results.get(ask.call_id)) is None:
                return None
            fields = content_of(_past(result))
            if result.error:
                fields["content"] = "\n".join(filter(None, [fields["content"], result.error]))
            return run.result(ask.call_id, **fields, is_error=bool(result.error))
        if (entry := self.resume.get(ask.call_id)) is None:
            return None
        if entry.status == "cancelled":
            # This is the way past an interrupt that someone else has decided, or that expired.
            is_settled = run.outcome_of(ask.call_id)
            return None if is_settled else run.decision(ask.call_id, approve=False)
        made = Decision.model_validate(entry.payload)
        edit = made.editedArgs if made.approved else None
        return run.decision(ask.call_id, approve=made.approved, arguments=edit, reason=made.reason)


def _is_own(message: ag.Message) -> bool:
    return message.id.startswith(f"{OWN}:")


def _past(message: ag.Message) -> PastMessage:
    fields = message.model_dump(include={"role", "tool_calls", "tool_call_id"}, by_alias=False)
    return PastMessage.model_validate(
        fields | message.model_dump(include={"content"}, by_alias=True)
    )


def _invalid(problem: str) -> RefusalError:
    return RefusalError("invalid_request", problem)
