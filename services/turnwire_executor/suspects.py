"""Finds the call that crashes its executor, from the attempts that fell silent.

1. The first crash leaves no record of read-only calls, so the partition's next owner suspects all
   that it inherits. It runs them *watched*: side by side, but each after a claim, and started in
   quick succession. After a plain kill they all finish, and that is the end of it. A replica
   that may have been replaced watches its new calls too, so that only one crash leaves no record.
2. A second crash leaves the claims of those that were still running, and how long each had lived.
   They are run *alone*, the likeliest first, each for somewhat longer than it had lived.
3. A third crash, while a call is alone, is that call's. It is not tried again, and the others are
   cleared.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import TypeVar

from turnwire_executor.claims import ClaimedAttempt

T = TypeVar("T")

_MOST_CRASHES = 5
"""A call is given up after this many attempts were cut short, even if no one is to blame."""
_LONGEST_LIFE_S = 6
"""To run an older one alone would hold up every other call for too long. It is given up after
the third crash instead, which is the second that its claims show."""
_CROWD = 24
"""More suspects of one tool than this point to a kill from outside, and take too long to try."""
_GROUPS = 4
"""The rest of a crowd is watched again in this many groups, so a crash narrows it down."""
_YOUNG_S, _OLD_S = 0.2, 1.2


@dataclass(frozen=True, slots=True, eq=False)
class Suspect:
    """A call that was watched when its process stopped."""

    tool: str
    crashes: list[ClaimedAttempt]

    @classmethod
    def of(cls, tool: str, crashes: list[ClaimedAttempt]) -> "Suspect | None":
        watched = _watched(crashes)
        return cls(tool, watched) if watched and not is_too_old(crashes) else None

    @property
    def window_s(self) -> float:
        """If it is the culprit, it crashes again within this time."""
        return 1.5 * self.crashes[-1].age_s + 1.25

    @property
    def stands_out(self) -> bool:
        """It had only just begun, as an instant crash has, or had run for a while, as a leak."""
        return not _YOUNG_S < self.crashes[-1].age_s < _OLD_S


def is_too_old(crashes: list[ClaimedAttempt]) -> bool:
    return any(attempt.age_s > _LONGEST_LIFE_S for attempt in _watched(crashes)[-1:])


def is_hopeless(crashes: list[ClaimedAttempt]) -> bool:
    too_old = sum(attempt.age_s > _LONGEST_LIFE_S for attempt in _watched(crashes))
    return too_old >= 2 or len(crashes) >= _MOST_CRASHES


def _watched(crashes: list[ClaimedAttempt]) -> list[ClaimedAttempt]:
    return [attempt for attempt in crashes if attempt.claim.kind != "plain"]


def line_up(suspects: list[Suspect]) -> Iterator[tuple[Suspect, float | None]]:
    """Yield those to run alone, in order, and the others with a delay that splits them up."""
    by_tool = defaultdict(list)
    for suspect in sorted(suspects, key=lambda each: each.crashes[-1].began_at):
        by_tool[suspect.tool].append(suspect)
    alone = _in_turns(*map(_likeliest, sorted(by_tool.values(), key=len)))
    yield from ((suspect, None) for suspect in alone)
    chosen = set(alone)
    rest = [suspect for suspect in suspects if suspect not in chosen]
    for number, suspect in enumerate(rest):
        yield suspect, number * _GROUPS // len(rest) * suspect.window_s


def _likeliest(oldest_first: list[Suspect]) -> list[Suspect]:
    ranked = _in_turns(oldest_first[::-1], oldest_first)
    ranked.sort(key=lambda each: sum(attempt.claim.kind == "alone" for attempt in each.crashes))
    return [
        suspect
        for rank, suspect in enumerate(ranked)
        if len(ranked) <= _CROWD
        or len(suspect.crashes) > 1
        or (rank < _CROWD and suspect.stands_out)
    ]


def _in_turns(*lists: list[T]) -> list[T]:
    """The first of each list, then the second of each, with no repeats."""
    return [each for each in dict.fromkeys(chain(*zip_longest(*lists))) if each is not None]
