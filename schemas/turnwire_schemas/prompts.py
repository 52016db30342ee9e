"""The read that gives what a model was sent at each step of a turn."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from turnwire_schemas.base import Id, JsonObject, Record
from turnwire_schemas.history import Index
from turnwire_schemas.queries import Query


class SentPrompt(Record):
    """One step's request to its model."""

    parent_call_id: str | None = None
    """The call that a sub-agent was answering."""
    step: int
    agent: str
    agent_version: str
    model: str
    """Its name in the configuration of that time."""
    state: Literal["answered", "open", "failed"]
    """`open` has no answer in the history yet. The turn of one that `failed` ended there."""
    request: JsonObject
    """The body of the step's last attempt, less what it said of streaming and priority. With no
    answer, it lacks any change that a server's refusal led to."""


class Prompts(Record):
    conversation_id: str
    request_id: str | None
    """The turn's. Null if it was not recorded."""
    prompts: list[SentPrompt]
    """In order. A sub-agent's follow the step that called it."""
    lacks: str | None = None
    """Why some or all of the turn's prompts cannot be given, as for a turn that was stored in
    format version 1 or given as `history`."""
    next: int | None = None
    """The `cursor` of the next page, if there is one."""
    index: int
    """Of the turn's first message. Send it with `cursor`, as a later turn may begin meanwhile."""


class PromptsQuery(Query[Prompts]):
    """By default, of the latest turn."""

    page = Prompts
    type: Literal["prompts"] = "prompts"
    conversation_id: Id
    request_id: Id | None = None
    turn: PositiveInt | None = None
    """Its place in the conversation, from 1."""
    index: Index | None = None
    cursor: Index = 0

    @model_validator(mode="after")
    def _names_one_turn(self) -> Self:
        if self.request_id and self.turn:
            raise ValueError("give `request_id` or `turn`, not both")
        return self
