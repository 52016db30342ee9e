"""What a partition keeps in memory of the conversations that are not idle.

It is little, as a hundred thousand may wait for days. Only those that are due soon have a timer.
"""

import heapq
import math
import sys
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from turnwire_generator.conversation import Address, Conversation
from turnwire_generator.conversation.state import Turn
from turnwire_generator.conversation.waits import Dispatched, ForExecutor, Timed
from turnwire_generator.partitions.overdue import Overdue

_HORIZON_S = 10


class Waiting(Struct, gc=False):
    call_id: str
    kind: type[Timed]
    executor: str
    since: float
    """Kept only while an executor works on it."""
    expires_at: float
    in_background: bool


class Tracked(Struct, gc=False):
    due_at: float
    is_busy: bool
    turns: int
    """Those that are open or queued."""
    has_only_calls: bool
    """Each of its open turns waits for calls, and so for no catalog and no model."""
    scheduled: int
    scheduled_at: float
    """The earliest `not_before`."""
    calls: tuple[Waiting, ...]


class Tracker:
    def __init__(self) -> None:
        self.open: dict[Address, Tracked] = {}
        self.by_call: dict[str, Address] = {}
        """Those whose calls an executor has."""
        self.turns = Counter[str]()
        """Those that are open or queued, by client."""
        self.overdue = Overdue()
        self._timers: list[tuple[float, Address]] = []
        """A heap. An entry counts only while it has its conversation's time."""
        self._horizon = 0.0
        """All that are due before this have a timer."""

    def track(self, address: Address, conversation: Conversation) -> None:
        before = self.open.pop(address, None)
        for call in before.calls if before else ():
            self.by_call.pop(call.call_id, None)
        due_at, turns = math.inf, 0
        if not conversation.is_idle:
            tracked = self.open[address] = _tracked(conversation)
            due_at, turns = tracked.due_at, tracked.turns
            for call in tracked.calls:
                if call.executor:
                    self.by_call[call.call_id] = address
        self.turns[address.client] += turns - (before.turns if before else 0)
        if due_at == (before.due_at if before else math.inf):
            self.overdue.unpark(address)  # It may wait for other inputs now.
        else:
            self.overdue.discard(address)
            self.look_again(address, due_at)

    def look_again(self, address: Address, due_at: float) -> None:
        """Make it overdue at the first tick after `due_at`, if that is still its time."""
        if due_at < self._horizon:
            heapq.heappush(self._timers, (due_at, address))

    def pass_to(self, now: float) -> None:
        if now >= self._horizon:
            self._set_timers(now + _HORIZON_S)
        while self._timers and self._timers[0][0] <= now:
            at, address = heapq.heappop(self._timers)
            if (tracked := self.open.get(address)) and tracked.due_at == at:
                self.overdue.add(address)

    def _set_timers(self, horizon: float) -> None:
        self._horizon = horizon
        self._timers = [(t.due_at, at) for at, t in self.open.items() if t.due_at < horizon]
        heapq.heapify(self._timers)


def _tracked(conversation: Conversation) -> Tracked:
    turns, scheduled = conversation.turns.values(), conversation.scheduled
    return Tracked(
        conversation.due_at or math.inf,
        conversation.is_busy,
        bool(conversation.turn) + sum([queued.is_message for queued in conversation.queue]),
        all(turn.calls for turn in turns),
        len(scheduled),
        min([each.ticket.due_at for each in scheduled]) if scheduled else math.inf,
        (*_waiting(turns), *_screened(conversation)),
    )


def _waiting(turns: Iterable[Turn]) -> Iterable[Waiting]:
    for turn in turns:
        in_background = turn.waiting_for == "background"
        for call in turn.calls:
            if isinstance(wait := call.wait, Timed):
                executor = sys.intern(wait.executor) if isinstance(wait, Dispatched) else ""
                since = wait.since if isinstance(wait, ForExecutor) else 0
                yield Waiting(call.id, type(wait), executor, since, wait.expires_at, in_background)


def _screened(conversation: Conversation) -> Iterable[Waiting]:
    for call_id, screening in conversation.screenings.items():
        wait = screening.wait
        yield Waiting(call_id, ForExecutor, wait.executor, wait.since, wait.expires_at, False)
