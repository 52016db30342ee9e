"""Reads the input of a run."""

from itertools import takewhile

from ag_ui import core as ag
from pydantic import ConfigDict, StrictBool, ValidationError

from turnwire_gateway.errors import RefusalError
from turnwire_gateway.fronts.dialogue import as_one, content_of, instructions_in
from turnwire_gateway.fronts.links import with_notes_for_links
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
        self.given = given = _read(fields)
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
        self.new_results = self._new_results()
        """The ids of the calls whose results end the input."""
        self.brings_answers = bool(self.resume or self.new_results)
        preceding = reversed(self._said[: self._position])
        self.unsent = [*takewhile(lambda message: message.role == "user", preceding)]
        """The user's messages just before the question, the latest first. They join it."""
        replies = f"{OWN}:{self.question.id}:", f"{OWN}:{self.question.id}{RETRY_MARK}"
        self.is_answered = any(message.id.startswith(replies) for message in self._said)
        """Whether the front end has something from the question's turn."""
        self.is_alone = is_new and not before
        """Whether the question is all that the front end has."""
        mark = (before[-1].metadata or {}).get(OWN) if before else None
        self.follows_a_reply = is_new and mark == {"replied": agent}
        """Whether it has the whole last turn, and `agent` ended that. Then nothing need be read."""

    def _new_results(self) -> set[str]:
        last = takewhile(lambda message: message.role == "tool", reversed(self.given.messages))
        new = {m.tool_call_id for m in last if m.role == "tool" and not _is_own(m)}
        for m in self.given.messages:
            if m.role != "tool" or m.tool_call_id not in new:
                continue
            if m.content != self._results[m.tool_call_id].content:
                raise _invalid(f"messages: the call {m.tool_call_id!r} has two different results.")
        return new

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
        unsent = [] if is_new else [*map(_past, reversed(self.unsent))]
        [question] = as_one([*unsent, _past(self.question, is_the_question=True)])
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
        return Message.model_validate(fields | content_of(question) | dict(forwarded))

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


def _read(fields: JsonObject) -> ag.RunAgentInput:
    try:
        return ag.RunAgentInput.model_validate(fields)
    except ValidationError as error:
        match error.errors()[0]["loc"]:
            case ("messages", position, "user" | "tool", "content", *_):
                text = '{"type": "text", "text": …}'
                image = '{"type": "image", "source": {"type": "data", "mimeType": …, "value": …}}'
                problem = f"it takes a string, or a list of {text} and {image}."
                raise _invalid(f"messages.{position}.content: {problem}") from None
        raise


def _past(message: ag.Message, *, is_the_question: bool = False) -> PastMessage:
    fields = message.model_dump(include={"role", "tool_calls", "tool_call_id"}, by_alias=False)
    fields |= message.model_dump(include={"content"}, by_alias=True)
    return PastMessage.model_validate(fields if is_the_question else with_notes_for_links(fields))


def _invalid(problem: str) -> RefusalError:
    return RefusalError("invalid_request", problem)
