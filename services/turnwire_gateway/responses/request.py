"""A request for a response."""

from typing import Any, Literal

from pydantic import Field, ValidationError

from turnwire_gateway.errors import RefusalError
from turnwire_gateway.fronts.dialogue import Dialogue
from turnwire_gateway.fronts.ids import Place
from turnwire_gateway.fronts.links import with_notes_before_the_question
from turnwire_gateway.fronts.options import Options, ResponseFormat
from turnwire_schemas.base import JsonObject, Record, explain
from turnwire_schemas.messages import PastCall, PastMessage


class TextOptions(Record):
    format: ResponseFormat = Field(default_factory=ResponseFormat)
    verbosity: Literal["medium"] | None = None


class ResponseRequest(Options):
    unsupported = Options.unsupported | {
        "context_management": (),
        "conversation": (),
        "frequency_penalty": (0,),
        "include": (["reasoning.encrypted_content"],),
        "max_tool_calls": (),
        "presence_penalty": (0,),
        "prompt": (),
        "reasoning": (),
    }

    input: str | list[JsonObject]
    instructions: str | None = None
    """Added to the agent's, for this turn."""
    previous_response_id: str | None = None
    """If a later turn follows it, the conversation is forked."""
    background: bool = False
    max_output_tokens: int | None = None
    text: TextOptions = Field(default_factory=TextOptions)
    metadata: dict[str, str] = Field(default={})
    """Repeated in the answer, and not stored."""

    def dialogue(self, *, ttl_s: float) -> Dialogue:
        read = _Input(self.instructions, self.previous_response_id)
        given = self.input
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        for position, item in enumerate(with_notes_before_the_question(items)):
            try:
                read.add(item)
            except ValueError as error:
                cause = explain(error) if isinstance(error, ValidationError) else error
                raise RefusalError("invalid_request", f"input.{position}: {cause}") from None
        schema = self.text.format.response_schema
        fields = self.turn_fields(self.max_output_tokens) | {
            "response_schema": schema,
            "stream": (self.stream or self.background) and schema is None,
            "ttl_s": ttl_s,
        }
        one_call = not self.parallel_tool_calls
        return Dialogue(
            read.messages, fields, one_call, self.bars_tools, read.previous, read.decisions
        )


class _Decision(Record):
    approval_request_id: str
    approve: bool
    reason: str | None = None


class _Input:
    """Reads items as chat messages."""

    def __init__(self, instructions: str | None, previous_response_id: str | None) -> None:
        self.messages = [PastMessage(role="system", content=instructions)]
        self.previous = place_of(previous_response_id) if previous_response_id else None
        self.decisions: dict[Place, JsonObject] = {}

    def add(self, item: Any) -> None:
        match item.get("type") or ("message" if "role" in item else "item_reference"):
            case "message":
                self._add(PastMessage.model_validate(item))
            case "function_call":
                call = PastCall.model_validate({"id": item.get("call_id"), "function": item})
                self._add(PastMessage(role="assistant", tool_calls=[call]))
            case "function_call_output":
                result = {"tool_call_id": item.get("call_id"), "content": item.get("output")}
                self._add(PastMessage.model_validate(result | {"role": "tool"}))
            case "mcp_approval_response":
                made = _Decision.model_validate(item)
                fields = {"approve": made.approve, "reason": made.reason}
                self.decisions[place_of(made.approval_request_id)] = fields
            case "item_reference" | "mcp_approval_request":
                # Its conversation holds all that was said up to here.
                self.previous = place_of(str(item.get("id")))
                self.messages = [message for message in self.messages if message.role == "system"]
                self.decisions = {}
            case "reasoning":
                pass
            case other:
                raise ValueError(f"Turnwire does not support items of type {str(other)[:50]!r}.")

    def _add(self, message: PastMessage) -> None:
        """A message and the calls beside it are separate items, and one chat message."""
        last = self.messages[-1]
        if message.role == "assistant":
            self.decisions = {}
            if last.role == "assistant" and (message.tool_calls or last.tool_calls):
                calls = [*(last.tool_calls or []), *(message.tool_calls or [])]
                text = "\n\n".join(filter(None, [last.content, message.content]))
                self.messages[-1] = last.model_copy(update={"content": text, "tool_calls": calls})
                return
        self.messages.append(message)


def place_of(name: str) -> Place:
    if place := Place.named_by(name):
        return place
    raise RefusalError("not_found", f"There is no response or item {name[:100]!r}.")
