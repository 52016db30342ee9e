"""What the index needs of an event, which may be of a type from a later release."""

from pydantic import AwareDatetime, BaseModel, Field

from turnwire_schemas.events import Usage

ENDINGS = {"turn.completed": "completed", "turn.failed": "failed", "turn.cancelled": "cancelled"}


class _Error(BaseModel):
    code: str = ""


class _Unstarted(BaseModel):
    agent: str = ""
    content: str = ""
    received_at: AwareDatetime | None = None


class _Unfinished(BaseModel):
    model: str = ""


class Facts(BaseModel):
    type: str
    conversation_id: str | None
    request_id: str | None = None
    seq: int | None = Field(ge=0, lt=2**63)
    time: AwareDatetime
    agent: str = ""
    content: str = ""
    user: str | None = None
    call_id: str | None = None
    tool: str = ""
    executor: str | None = None
    status: str = ""
    parent_call_id: str | None = None
    received_at: AwareDatetime | None = None
    not_before: AwareDatetime | None = None
    wait_id: str = ""
    hook: str = ""
    holds: str = ""
    held_call_id: str | None = None
    since: AwareDatetime | None = None
    model: str | None = None
    usage: Usage | None = None
    error: _Error | None = None
    unstarted: _Unstarted | None = None
    unfinished: _Unfinished | None = None

    @property
    def delays_a_message(self) -> bool:
        return self.type == "hook.delayed" and self.holds == "message"

    @property
    def hook_executor(self) -> str:
        return self.hook.partition(".")[0]

    @property
    def message(self) -> str:
        """The text that the user sent, if this event has it."""
        if self.type in ("turn.started", "message.queued", "message.scheduled"):
            return self.content
        return self.unstarted.content if self.unstarted else ""
