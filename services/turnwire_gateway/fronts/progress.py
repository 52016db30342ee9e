"""Where a turn stands, going by its events.

A turn pauses when calls wait for the caller and nothing else is at work. A deferred call is not at
work, as it may take days. If an approval that the caller answers has moved to the background, the
turn that tells of its end counts as part of this one.
"""

from collections import Counter

from turnwire.client.streaming import TokensDiscarded
from turnwire_schemas import events as e
from turnwire_schemas.open_calls import CallEvent, OpenCall, track

Ask = e.ToolRequested | e.ApprovalRequested
"""A call that waits for the caller."""

_MOST_TURNS = 8
"""A model may answer each rejection with another call."""


class Progress:
    def __init__(self, started: e.TurnStarted) -> None:
        self.started = started
        self.agent = started.agent
        """The one that has the conversation."""
        self.seq, self.time = started.seq, started.time
        """Of the latest event."""
        self.writing_since = started.time
        """No unfinished text of the turn's own agent is older."""
        self.usage = e.Usage()
        """Since the last pause."""
        self.ending: e.Terminal | None = None
        self.last_ended: str | None = None
        self._turns, self._ended = {started.request_id}, set[str]()
        self._begun = {started.request_id}
        self._calls: dict[str, OpenCall[CallEvent]] = {}
        self._unannounced = Counter[str | None]()
        """How many calls of each agent's last step have had no event yet, by `parent_call_id`."""
        self._steps = Counter[tuple[str, str | None]]()
        self._handed_out = set[str]()

    def concerns(self, item: e.Event | e.Token) -> bool:
        return item.request_id in self._turns

    def take(self, event: e.Event) -> None:
        self.seq, self.time = event.seq or self.seq, event.time
        if isinstance(event, e.StepFinished | e.ToolFinished) and not event.parent_call_id:
            self.writing_since = event.time
        if isinstance(event, e.StepFinished):
            self._unannounced[event.parent_call_id] = event.calls
            self._steps[event.request_id, event.parent_call_id] = event.step
            spent = {name: count + getattr(event.usage, name) for name, count in self.usage}
            self.usage = e.Usage(**spent)
        elif isinstance(event, e.TurnStarted):
            self._begun.add(event.request_id)
        elif isinstance(event, e.AgentChanged):
            self.agent = event.agent
        elif isinstance(event, CallEvent):
            before, _ = track(self._calls, event)
            if before is None and not isinstance(event, e.ToolLateResult):
                self._unannounced[event.parent_call_id] -= 1
            self._expect_follow_up(event.call_id)
        elif isinstance(event, e.Terminal):
            self._ended.add(event.request_id)
            self.last_ended = event.request_id
            goes_on = self._turns > self._ended and len(self._ended) < _MOST_TURNS
            if not (goes_on and isinstance(event, e.TurnCompleted)):
                self.ending = event

    @property
    def open_turns(self) -> list[str]:
        return sorted(self._turns - self._ended)

    @property
    def asks(self) -> list[Ask]:
        """What the turn has paused for, if it has."""
        asks = [call.wait for call in self._calls.values() if self._is_ask(call)]
        if self.ending:
            is_paused = isinstance(self.ending, e.TurnCompleted)
        else:
            is_paused = bool(asks) and self._is_idle(None)
        return [ask for ask in asks if is_paused and isinstance(ask, Ask)]

    def is_early(self, text: e.Token | TokensDiscarded) -> bool:
        """Whether it has overtaken its turn's start, or the calls of the step before its own."""
        if text.request_id not in self._begun:
            return True
        agent = text.request_id, text.parent_call_id
        has_calls = self._unannounced[text.parent_call_id] or self._calls_of(text.parent_call_id)
        return bool(has_calls) and text.step > self._steps[agent]

    def hand_out(self, asks: list[Ask]) -> None:
        """Their answers are on the way, so they cause no further pause."""
        for ask in asks:
            self._handed_out.add(ask.call_id)
            self._expect_follow_up(ask.call_id)

    def resume(self, asks: list[Ask]) -> None:
        self.hand_out(asks)
        self.usage, self.ending = e.Usage(), None

    def _expect_follow_up(self, call_id: str) -> None:
        if (
            call_id in self._handed_out
            and (call := self._calls.get(call_id))
            and call.in_background
        ):
            self._turns.add(e.AFTER_PREFIX + call_id)

    def _is_ask(self, call: OpenCall[CallEvent]) -> bool:
        return isinstance(call.wait, Ask) and call.wait.call_id not in self._handed_out

    def _is_idle(self, parent_call_id: str | None) -> bool:
        """An agent with no open call is waiting for its model."""
        own = self._calls_of(parent_call_id)
        return bool(own) and not self._unannounced[parent_call_id] and all(map(self._rests, own))

    def _calls_of(self, parent_call_id: str | None) -> list[OpenCall[CallEvent]]:
        calls = self._calls.values()
        return [c for c in calls if c.wait.parent_call_id == parent_call_id and not c.in_background]

    def _rests(self, call: OpenCall[CallEvent]) -> bool:
        if call.waits_for == "sub-agent":
            return self._is_idle(call.wait.call_id)
        return call.waits_for == "deferred" or self._is_ask(call)
