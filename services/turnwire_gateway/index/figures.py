"""What the overview is made of."""

from datetime import datetime

from turnwire_schemas.base import Record


class Figures(Record):
    turns: int
    """Those that ended, also if they were refused. Each counts under its last agent and model."""
    failed: int
    cancelled: int
    failures: dict[str, int]
    """The failed turns by their error's code, the most frequent first."""
    p50_s: float | None
    """From Kafka's receipt of the message, or its `not_before`, to the end. It leaves out those
    that were turned away within a second. It is right to within 5%, and at least 5 ms."""
    p95_s: float | None
    input_tokens: int
    """Tokens count when their step or summary finished, under its own agent and model."""
    output_tokens: int
    cached_tokens: int
    """They are among the input."""
    cost: float | None
    """The tokens at their models' present `price`. Null if none of those models has one."""


class Step(Figures):
    start: datetime


class Group(Figures):
    name: str
    """`-` stands for no agent, or no model."""


class Waiting(Record):
    calls: int
    since: datetime | None
    """When the oldest began to wait."""


class Backlog(Record):
    executor: str
    sent: Waiting
    """The calls that it has yet to answer, whether they are queued or running. A hook's call
    counts once it has waited a second."""
    deferred: Waiting


class Overview(Record):
    since: datetime
    until: datetime
    step_s: int
    total: Figures
    steps: list[Step]
    """The oldest first. The last is under way."""
    clients: list[Group]
    agents: list[Group]
    models: list[Group]
    executors: list[Backlog]
    """This and what follows are as of now. Only `client` narrows them."""
    approvals: Waiting
    unknown_outcomes: Waiting
    """The calls that ended `outcome_unknown`, have no late result, and were not settled."""
