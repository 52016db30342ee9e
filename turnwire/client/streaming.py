"""Puts a turn's tokens in order against its events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from pydantic import Field

from turnwire_schemas.base import Record
from turnwire_schemas.events import Event, StepFinished, Token, ToolCalled, ToolFinished

E = TypeVar("E", bound=Event)


class TokensDiscarded(Record):
    """The tokens of this step so far are void, because the model call was made again."""

    type: Literal["tokens.discarded"] = "tokens.discarded"
    conversation_id: str
    request_id: str
    step: int
    parent_call_id: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """With `agent`, it says that the step is a sub-agent's."""
    agent: str | None = Field(default=None, exclude_if=lambda value: value is None)


@dataclass
class TokenOrder:
    """Keeps the tokens of a turn's agent, and of each of its sub-agents, in an order of their own.

    A sub-agent's come after the `tool.called` of its call, and before the `tool.finished`.
    """

    _agents: dict[str | None, "_Steps"] = field(default_factory=lambda: {None: _Steps()})
    """By `parent_call_id`."""
    _unannounced: dict[str | None, list[Token]] = field(default_factory=dict)
    _ended: set[str] = field(default_factory=set)
    _outdated: set[str] = field(default_factory=set)
    """Attempts that had been replaced when `catch_up` looked."""

    def catch_up(self, earlier: Sequence[Token], step: int = 1) -> list[Token | TokensDiscarded]:
        """What to deliver of the tokens that were written before the reader came.

        Any of them may have arrived already, or may yet. A reader that has missed events too
        gives the `step` that the turn is at.
        """
        latest = {(token.parent_call_id, token.step): token.attempt for token in earlier}
        self._outdated |= {token.attempt for token in earlier} - {*latest.values()}
        steps = self._agents[None]
        steps.skip_to(step)
        return [*(item for token in earlier for item in self.on_token(token)), *steps.after()]

    def around(self, item: E | Token) -> Sequence[E | Token | TokensDiscarded]:
        """What to deliver now that `item` has arrived."""
        if isinstance(item, Token):
            return self.on_token(item)
        if isinstance(item, StepFinished):
            held = self._begin(item.parent_call_id)  # A resumed stream may have missed its call.
            steps = self._agents[item.parent_call_id]
            return [*held, *steps.before(item), item, *steps.after()]
        if isinstance(item, ToolCalled) and not item.executor:
            return [item, *self._begin(item.call_id)]
        if isinstance(item, ToolFinished):
            self._agents.pop(item.call_id, None)
            self._unannounced.pop(item.call_id, None)
            self._ended.add(item.call_id)
        return [item]

    def on_token(self, token: Token) -> list[Token | TokensDiscarded]:
        if token.attempt in self._outdated:
            return []
        if steps := self._agents.get(token.parent_call_id):
            return steps.on_token(token)
        if token.parent_call_id not in self._ended:
            self._unannounced.setdefault(token.parent_call_id, []).append(token)
        return []

    def _begin(self, call_id: str | None) -> list[Token | TokensDiscarded]:
        if call_id in self._agents:
            return []
        steps = self._agents[call_id] = _Steps()
        held = self._unannounced.pop(call_id, [])
        return [item for token in held for item in steps.on_token(token)]


@dataclass
class _Steps:
    """Makes the tokens of each step, since the last discard, add up to that step's content.

    Tokens travel outside transactions: they can be lost, late, or left by a replaced attempt.
    """

    _finished_step: int = 0
    _attempt: str = ""
    _replaced: set[str] = field(default_factory=set)
    _pieces: list[str] = field(default_factory=list)
    _early: list[Token] = field(default_factory=list)

    def on_token(self, token: Token) -> list[Token | TokensDiscarded]:
        if token.step <= self._finished_step or token.attempt in self._replaced:
            return []
        if token.step > self._finished_step + 1:
            self._early.append(token)
            return []
        items = [] if token.attempt == self._attempt else self._restart(token, token.attempt)
        if token.index != len(self._pieces):
            return items
        self._pieces.append(token.text)
        return [*items, token]

    def skip_to(self, step: int) -> None:
        if step - 1 > self._finished_step:
            self._finished_step, self._attempt, self._pieces = step - 1, "", []

    def before(self, step: StepFinished) -> list[Token | TokensDiscarded]:
        """What completes the step's text, to be delivered ahead of the event."""
        written, items = "".join(self._pieces), []
        if written.strip() != step.content and not step.content.startswith(written):
            written, items = "", self._restart(step, "")
        if rest := step.content[len(written) :]:
            last = Token(
                conversation_id=step.conversation_id,
                request_id=step.request_id,
                step=step.step,
                attempt=self._attempt or f"{step.seq}",
                index=len(self._pieces),
                text=rest,
                parent_call_id=step.parent_call_id,
                agent=step.agent,
            )
            items.append(last)
        self._finished_step, self._attempt, self._pieces = step.step, "", []
        return items

    def after(self) -> list[Token | TokensDiscarded]:
        """The tokens of the next step that overtook the event."""
        early, self._early = self._early, []
        return [item for token in early for item in self.on_token(token)]

    def _restart(self, cause: Token | StepFinished, attempt: str) -> list[Token | TokensDiscarded]:
        had_text = bool(self._pieces)
        self._replaced.add(self._attempt)
        self._attempt, self._pieces = attempt, []
        discarded = TokensDiscarded(
            conversation_id=cause.conversation_id,
            request_id=cause.request_id,
            step=cause.step,
            parent_call_id=cause.parent_call_id,
            agent=cause.agent,
        )
        return [discarded] if had_text else []
