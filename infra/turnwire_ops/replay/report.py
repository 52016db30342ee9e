"""What a replay finds. `--json` prints these records."""

from typing import Literal

from pydantic import BaseModel, Field

from turnwire_schemas.base import JsonObject

Verdict = Literal["same", "different", "skipped", "error"]

DIFFERENT = 1
NOT_REPLAYED = 2


class Cost(BaseModel):
    """Of the model's steps. Summaries and the time in tools are not counted on either side."""

    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    model_ms: int = 0

    def add(self, input_tokens: int, output_tokens: int, model_ms: int, steps: int = 1) -> None:
        self.steps += steps
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        self.model_ms += model_ms


class Run(BaseModel):
    """A turn as it was recorded, or as it was replayed."""

    reply: str | None = None
    failure: str | None = None
    """Why it ended with no reply."""
    cost: Cost = Field(default_factory=Cost)


class ShownCall(BaseModel):
    tool: str
    arguments: JsonObject


class Difference(BaseModel):
    """The first call that differs. A side that made none there has null."""

    agent: str
    step: int
    recorded: ShownCall | None
    replayed: ShownCall | None
    problem: str | None = None
    """Why the configuration refuses a call that ran when it was recorded."""


class ChangedTask(BaseModel):
    agent: str
    recorded: str
    replayed: str


class TurnReport(BaseModel):
    conversation_id: str
    turn: int
    """Its place in the conversation, from 1."""
    request_id: str | None
    message: str
    agent: str | None = None
    verdict: Verdict = "same"
    reason: str | None = None
    """Why it was skipped, could not be replayed, or was not replayed to its end."""
    difference: Difference | None = None
    reply_changed: bool = False
    changed_tasks: list[ChangedTask] = []
    recorded: Run = Field(default_factory=Run)
    replayed: Run = Field(default_factory=Run)


class Totals(BaseModel):
    same: int = 0
    different: int = 0
    skipped: int = 0
    error: int = 0
    changed_replies: int = 0
    recorded: Cost = Field(default_factory=Cost)
    replayed: Cost = Field(default_factory=Cost)
    """Both are of the turns that ran to their end with the same calls, so that they compare."""
    is_complete: bool = True
    """False if it stopped early, as a model was down."""
    notes: list[str] = []

    def add(self, turn: TurnReport) -> None:
        setattr(self, turn.verdict, getattr(self, turn.verdict) + 1)
        self.changed_replies += turn.reply_changed
        has_both = turn.recorded.reply is not None and turn.replayed.reply is not None
        if turn.verdict == "same" and has_both and turn.recorded.cost.steps:
            self.recorded.add(**dict(turn.recorded.cost))
            self.replayed.add(**dict(turn.replayed.cost))

    @property
    def exit_code(self) -> int:
        """A replay that compared nothing must not pass."""
        if self.error or not (self.same or self.different):
            return NOT_REPLAYED
        return DIFFERENT if self.different else 0
