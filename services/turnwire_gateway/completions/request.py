"""A request for a completion."""

from typing import Any, Literal

from pydantic import Field, field_validator

from turnwire_gateway.fronts.dialogue import Dialogue
from turnwire_gateway.fronts.links import with_notes_before_the_question
from turnwire_gateway.fronts.options import Options, ResponseFormat
from turnwire_schemas.base import Record
from turnwire_schemas.config import AgentConfig
from turnwire_schemas.messages import PastMessage


class StreamOptions(Record):
    include_usage: bool | None = None


class CompletionRequest(Options):
    """`seed`, penalties, `logit_bias`, `reasoning_effort` and `verbosity` are ignored."""

    unsupported = Options.unsupported | {
        "audio": (),
        "function_call": ("none", "auto"),
        "functions": (),
        "logprobs": (False,),
        "modalities": (["text"],),
        "web_search_options": (),
    }

    messages: list[PastMessage] = Field(min_length=1)
    """System and developer messages add to the instructions."""
    stream_options: StreamOptions = Field(default_factory=StreamOptions)
    response_format: ResponseFormat = Field(default_factory=ResponseFormat)
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stop: str | list[str] = Field(default=[])
    n: Literal[1] = 1

    @field_validator("messages", mode="before")
    @classmethod
    def _without_old_links(cls, messages: Any) -> Any:
        return with_notes_before_the_question(messages) if type(messages) is list else messages

    def dialogue(self, agent: AgentConfig, *, ttl_s: float) -> Dialogue:
        stop = [*filter(None, [self.stop] if isinstance(self.stop, str) else self.stop)]
        limit = (
            self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens
        )
        fields = self.turn_fields(limit, stop)
        # A turn whose calls are never answered must end, rather than go on with nobody there.
        waits_s = agent.client_timeout_s if fields["client_tools"] else 0
        fields |= {
            "response_schema": (schema := self.response_format.response_schema),
            "stream": self.stream and schema is None,
            "deadline_s": max(agent.deadline_s, waits_s),
            "ttl_s": ttl_s,
        }
        return Dialogue(self.messages, fields, not self.parallel_tool_calls, self.bars_tools)
