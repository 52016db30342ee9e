"""Says whose turn it is, among clients or among one client's users.

- Those with a backlog are served by the tokens that they have used, divided by their weight.
  A call counts for an estimate from its start, and for its true cost once that is known.
- No one banks credit: whoever begins to wait is moved up to the usage of the last one served.
- A newcomer, which has nothing else waiting or running, goes first. The backlogs then get a place
  in the newcomers' line, so that a stream of newcomers cannot starve them.
"""

import heapq
import itertools
from collections import deque
from typing import Generic, TypeVar

from msgspec import Struct

FIRST_ESTIMATE = 1000.0
_MIDWAY_LEAD = 16
"""How many calls one may run ahead of its share, to finish the turns that it has begun."""


class Share(Struct, eq=False, kw_only=True):
    """It lasts for as long as it has a call waiting or running."""

    weight: float = 1
    used: float = 0
    estimate: float = FIRST_ESTIMATE
    """The tokens of its next call."""
    waiting: int = 0
    running: int = 0
    is_midway: bool = False
    """Its next call continues a turn."""
    ticket: int = 0
    """The number of its one valid entry in a line, or 0."""
    is_new: bool = False


S = TypeVar("S", bound=Share)


class Round(Generic[S]):
    def __init__(self) -> None:
        self._level = 0.0
        self._tickets = itertools.count(1)
        self._returning: deque[tuple[int, S]] = deque()
        """Newcomers that are midway through a turn."""
        self._newcomers: deque[tuple[int, S] | None] = deque()
        """`None` is the backlogs' place."""
        self._backlogs_have_place = False
        self._backlogs: list[tuple[float, int, S]] = []
        """A heap."""
        self._compact_at = 64

    def enter(self, share: S) -> None:
        """It has begun to wait."""
        share.used = max(share.used, self._level)
        share.is_new = share.waiting == 1 and not share.running
        if share.is_new:
            share.ticket = next(self._tickets)
            (self._returning if share.is_midway else self._newcomers).append((share.ticket, share))
        else:
            self.requeue(share)

    def update(self, share: S) -> None:
        """Its usage or its next call has changed."""
        if share.ticket and not share.is_new:
            self.requeue(share)

    def requeue(self, share: S) -> None:
        """It has been served, and has more."""
        share.ticket, share.is_new = next(self._tickets), False
        lead = _MIDWAY_LEAD * share.estimate if share.is_midway else 0
        heapq.heappush(self._backlogs, (share.used - lead, share.ticket, share))
        if len(self._backlogs) > self._compact_at:
            self._backlogs = sorted(each for each in self._backlogs if each[1] == each[2].ticket)
            self._compact_at = 2 * len(self._backlogs) + 64

    def take(self) -> S | None:
        """Remove and return the one whose turn it is."""
        while line := self._returning or self._newcomers:
            if (entry := line.popleft()) is None:
                self._backlogs_have_place = False
                if share := self._take_backlog():
                    return share
            elif entry[0] == entry[1].ticket:
                if self._backlogs and not self._backlogs_have_place:
                    self._backlogs_have_place = True
                    self._newcomers.append(None)
                entry[1].ticket = 0
                return entry[1]
        return self._take_backlog()

    def _take_backlog(self) -> S | None:
        while self._backlogs:
            used, ticket, share = heapq.heappop(self._backlogs)
            if ticket == share.ticket:
                self._level, share.ticket = max(self._level, used), 0
                return share
        return None
