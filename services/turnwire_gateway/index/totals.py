"""Adds up turns and tokens as they are indexed, so that no overview has to read turns.

Totals name no conversation and hold no text. So an erasure leaves them as they are.
"""

import sqlite3
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

from turnwire_gateway.index import histogram
from turnwire_schemas.events import Usage

RangeName = Literal["15m", "1h", "24h", "7d"]


class Range(NamedTuple):
    step_s: int
    steps: int

    def start_of(self, moment: float) -> int:
        return int(moment // self.step_s) * self.step_s

    def since(self, now: float) -> int:
        """Its last step is the one that is under way."""
        return self.start_of(now) - (self.steps - 1) * self.step_s


RANGES: dict[RangeName, Range] = {
    "15m": Range(15, 60),
    "1h": Range(60, 60),
    "24h": Range(1800, 48),
    "7d": Range(10800, 56),
}
_FINEST = RANGES["15m"]
"""Its step divides all the others."""
_MOST_TOKENS = 2**31
"""Of one answer. A server can report anything, and SQLite's integers must not overflow."""
_ADD = """
INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    turns = turns + excluded.turns, cancelled = cancelled + excluded.cancelled,
    input = input + excluded.input, output = output + excluded.output,
    cached = cached + excluded.cached, durations = merge_histograms(durations, excluded.durations)
"""


@dataclass(slots=True)
class Total:
    turns: int = 0
    cancelled: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    durations: int = 0


class PendingTotals:
    """What one batch of a client's events adds."""

    def __init__(self) -> None:
        self._totals = defaultdict[tuple[int, str, str, str], Total](Total)

    def at(self, moment: float, agent: str, model: str, code: str = "") -> Total:
        return self._totals[_FINEST.start_of(moment), agent, model, code]

    def flush(self, db: sqlite3.Connection, client: str) -> None:
        now, rows = time.time(), []
        for (moment, *names), t in self._totals.items():
            sums = t.turns, t.cancelled, t.input, t.output, t.cached, histogram.encode(t.durations)
            for each in RANGES.values():
                if moment >= each.since(now):
                    rows.append((each.step_s, each.start_of(moment), client, *names, *sums))
        db.executemany(_ADD, rows)
        self._totals.clear()


def tokens_in(usage: Usage) -> tuple[int, int, int]:
    """Input, output and cached. A server counts cached tokens among those of the input."""
    read = min(max(0, usage.input_tokens), _MOST_TOKENS)
    written = min(max(0, usage.output_tokens), _MOST_TOKENS)
    return read, written, min(max(0, usage.cached_tokens), read)


def expire(db: sqlite3.Connection, cutoff: float) -> None:
    """Remove the steps that no range reaches, and those that ended before `cutoff`."""
    now = time.time()
    firsts = [(r.step_s, max(r.since(now), r.start_of(cutoff))) for r in RANGES.values()]
    db.executemany("DELETE FROM totals WHERE step_s = ? AND start < ?", firsts)
