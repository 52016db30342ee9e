"""Fits a history into so many bytes.

- Large results are shortened first, the oldest first. Old turns go only when that is not enough,
  and whole, so a call keeps its result. The open turn never goes, nor do the system messages
  that the history starts with, nor the summary.
- Room is freed a quarter at a time, counted from the history's start. So the steps that follow
  work out the same cuts, and the prompt's start stays the same until that quarter has filled.
- A turn goes for good only if it would not fit even with all that is huge cut down. One that
  merely makes way for something huge is set aside, and comes back.
"""

from collections.abc import Sequence
from itertools import accumulate, chain, groupby, pairwise, takewhile
from typing import NamedTuple

from turnwire_generator.conversation.sizes import message_size, shortened, size_of
from turnwire_generator.prompt import (
    Correction,
    StoredMessage,
    Summary,
    SystemMessage,
    ToolMessage,
    UserMessage,
)

Messages = Sequence[StoredMessage]

_SHORT = 640
"""The size down to which a result is shortened before a turn goes."""
_SHORTEST = 256
"""The same, where the open turn would not fit otherwise."""


class Fit(NamedTuple):
    messages: Messages
    omitted: int = 0
    """How many messages after the opening system messages no later step needs."""
    set_aside: int = 0
    """How many more are left out of this step."""
    room: tuple[int, int] | None = None
    """What `fit` was given, if it had to cut."""


def fit(messages: Messages, room: int, lasting_room: int) -> Fit:
    """Keep the most that fits. If the open turn cannot be made to, it is all that is kept.

    Args:
        messages: The history, which ends with the open turn.
        room: The bytes that there are for it in this step.
        lasting_room: The most that later steps can be expected to have.
    """
    if size_of(messages) <= room:
        return Fit(messages)
    preamble = preamble_of(messages)
    turns, taken = turns_of(messages[len(preamble) :]), size_of(preamble)
    omitted = _outgrown(turns, lasting_room - taken)
    kept = _latest(turns[omitted:], room - taken)
    return Fit(
        _with_shorter_results([*preamble, *chain(*kept[:-1])], kept[-1], room),
        omitted=sum(map(len, turns[:omitted])),
        set_aside=sum(map(len, turns[omitted : -len(kept)])),
        room=(room, lasting_room),
    )


def outgrown(messages: Messages, room: int) -> int:
    """How many messages after the preamble would go for good, were `room` to last."""
    return fit(messages, room, room).omitted


def preamble_of(messages: Messages) -> Messages:
    """The system messages that a history starts with, and the summary after them."""
    return [*takewhile(lambda message: type(message) in (SystemMessage, Summary), messages)]


def ordinary(room: int) -> int:
    """What may come and go without being huge, and what the open turn's results are sure of."""
    return room // 8


def opens_turn(message: StoredMessage) -> bool:
    return type(message) is UserMessage or (type(message) is Correction and message.opens_turn)


def _is_result(message: StoredMessage) -> bool:
    return type(message) is ToolMessage or (type(message) is Correction and message.opens_turn)


def turns_of(messages: Messages) -> list[Messages]:
    starts = [at for at, each in enumerate(messages) if at and opens_turn(each)]
    return [messages[start:end] for start, end in pairwise([0, *starts, len(messages)])]


def _outgrown(turns: list[Messages], room: int) -> int:
    """How many turns no later step will have room for."""
    *old, current = turns
    if size_of(current) > ordinary(room):
        current = _abridged(current)
    sizes = [_least(_abridged(turn) if _is_huge(turn, room) else turn) for turn in old]
    return _too_many(sizes, size_of(current), room)


def _latest(turns: list[Messages], room: int) -> list[Messages]:
    """The turns that fit. A huge one that does not is abridged, or all before it would go too."""
    *old, current = turns
    results = [message_size(each) for each in current if _is_result(each)]
    assured = max(ordinary(room), sum(min(size, _SHORTEST) for size in results))
    used = taken = size_of(current) - max(0, sum(results) - assured)
    sizes = list(map(_least, old))
    for at in reversed(range(len(old))):
        if used + sizes[at] > room and _is_huge(old[at], room):
            old[at] = _abridged(old[at])
            sizes[at] = _least(old[at])
        used += sizes[at]
    return [*old[_too_many(sizes, taken, room) :], current]


def _too_many(sizes: list[int], taken: int, room: int) -> int:
    """How many of the first turns must go, and then those that go within the same quarter."""
    excess = sum(sizes) + taken - room
    wanted, freed = _in_quarters(excess, room), 0
    for count, size in enumerate(sizes):
        if freed >= excess and freed + size > wanted:
            return count
        freed += size
    return len(sizes)


def _with_shorter_results(old: Messages, current: Messages, room: int) -> Messages:
    messages = [*old, *current]
    sizes = list(map(message_size, messages))
    old_steps, steps = _results(old, 0), _results(current, len(old))
    stages = (old_steps, _SHORT), (steps, max(ordinary(room), _SHORT)), (steps[:-1], _SHORT)
    for stage, least in stages:
        wanted = _in_quarters(sum(sizes) - room, room)
        for step in stage:
            wanted -= _level(sizes, step, wanted, least)
    _level(sizes, list(chain(*steps)), sum(sizes) - room, _SHORTEST)
    return [
        shortened(message, size) if _is_result(message) else message
        for message, size in zip(messages, sizes, strict=True)
    ]


def _results(messages: Messages, offset: int) -> list[list[int]]:
    """The positions of each step's results."""
    runs = groupby(enumerate(messages, offset), lambda each: _is_result(each[1]))
    return [[at for at, _ in run] for are_results, run in runs if are_results]


def _level(sizes: list[int], positions: list[int], wanted: int, least: int) -> int:
    """Lower the largest of these sizes to one level that frees `wanted`. Return what was freed."""
    largest = sorted((sizes[at] for at in positions), reverse=True)
    if wanted <= 0 or not largest:
        return 0
    level = max((total - wanted) // count for count, total in enumerate(accumulate(largest), 1))
    for at in positions:
        sizes[at] = min(sizes[at], max(level, least))
    return sum(largest) - sum(sizes[at] for at in positions)


def _in_quarters(excess: int, room: int) -> int:
    return excess + -excess % max(room // 4, 1)


def _least(turn: Messages) -> int:
    """An old turn's size once its results are short."""
    return sum(
        min(message_size(each), _SHORT) if _is_result(each) else message_size(each) for each in turn
    )


def _is_huge(turn: Messages, room: int) -> bool:
    return _least(turn) > room // 2


def _abridged(turn: Messages) -> Messages:
    return [shortened(each, _SHORT) for each in turn]
