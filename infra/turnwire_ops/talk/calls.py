"""Keeps track of the calls that wait for a person, going by a client's events."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from turnwire_ops.talk import wording
from turnwire_schemas.events import (
    ApprovalRequested,
    ConversationErased,
    RequestRejected,
    ToolBackgrounded,
    ToolCalled,
    ToolFinished,
)
from turnwire_schemas.open_calls import CallEvent, OpenCall, track
from turnwire_schemas.repeats import WaitingApproval, earlier_call


@dataclass(slots=True)
class PendingApproval:
    request: ApprovalRequested
    is_in_background: bool = False
    ending: ToolCalled | ToolFinished | None = None
    """What ended the wait."""
    refusals: dict[str | None, datetime] = field(default_factory=dict)
    """When each decision that did not apply was refused, by its `request_id`."""

    def explains(self, decision_id: str) -> bool:
        """Whether the events so far show why a decision was refused: the call ended, or it waits.

        One that comes too late is refused a moment before the call ends as `expired`.
        """
        refused_at = self.refusals.get(decision_id)
        return bool(self.ending or (refused_at and refused_at < self.request.expires_at))


class Calls:
    """A call is forgotten when its wait ends, but for the one whose id is `keep`."""

    def __init__(self, *, keep: str | None = None) -> None:
        self.open: dict[str, OpenCall[CallEvent]] = {}
        self.waiting: dict[str, PendingApproval] = {}
        self.kept: PendingApproval | None = None
        self._keep = keep
        self._unknown_outcomes: dict[str, list[CallEvent]] = {}
        self._repeated: set[str] = set()
        """The earlier calls that recalled ones may repeat."""
        self._has_news = asyncio.Event()

    def apply(self, event: object) -> None:
        match event:
            case ApprovalRequested() if event.call_id not in self.waiting:
                self.waiting[event.call_id] = PendingApproval(event)
                if event.call_id == self._keep:
                    self.kept = self.waiting[event.call_id]
            case RequestRejected(call_id=str(call_id)) if call_id in self.waiting:
                self.waiting[call_id].refusals[event.request_id] = event.time
            case ToolBackgrounded() if call := self.waiting.get(event.call_id):
                call.request = call.request.model_copy(update={"expires_at": event.expires_at})
                call.is_in_background = True
            case ToolCalled() | ToolFinished() if event.call_id in self.waiting:
                self.waiting.pop(event.call_id).ending = event
            case ConversationErased():
                self._unknown_outcomes.pop(event.conversation_id, None)
        if isinstance(event, CallEvent):
            kept = track(self.open, event)[1]
            for each in kept or ([event] if event.call_id in self._repeated else []):
                self._unknown_outcomes.setdefault(each.conversation_id, []).append(each)
        self._has_news.set()

    def recall(self, stored: WaitingApproval) -> None:
        """Learn of a call from what is stored, rather than from its events."""
        self.apply(stored)
        if stored.in_background:
            self.apply(ToolBackgrounded(**stored.model_dump(exclude={"type"}), note=""))
        if stored.earlier_call:
            self._repeated.add(stored.earlier_call.call_id)

    def warning(self, call: ApprovalRequested) -> str | None:
        events = self._unknown_outcomes.get(call.conversation_id, [])
        return wording.warning(earlier_call(call, events))

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._has_news.clear()
            await self._has_news.wait()
