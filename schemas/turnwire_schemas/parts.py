"""Cuts a conversation's copy into the parts of an import or a fork.

Whatever is stored in a record of its own fits in a part of its own. A setup and a head are stored
in many, so they are cut too.
"""

from collections.abc import Iterable, Iterator
from typing import NotRequired, TypedDict, TypeVar

from turnwire_schemas.base import Record
from turnwire_schemas.history import Entry, Head, Setup, UnendedCall
from turnwire_schemas.limits import Limits
from turnwire_schemas.requests import SentSetup

R = TypeVar("R", bound=Record)


class Contents(TypedDict):
    """The fields that a `Part` has beside its ids."""

    part: int
    setups: list[SentSetup]
    entries: list[Entry]
    unknown_outcomes: list[UnendedCall]
    head: NotRequired[Head]


def parts_of(
    setups: Iterable[Setup], entries: list[Entry], head: Head, limits: Limits
) -> list[Contents]:
    size = limits.batch // 2  # A part that passes a hook is stored and sent with more beside it.
    records: list[Record] = [piece for setup in setups for piece in _pieces(setup, size)]
    records += [*entries, *head.unknown_outcomes]
    head = head.model_copy(update={"unknown_outcomes": [], "queued": []})
    parts = [
        Contents(
            part=number,
            setups=[record for record in batch if type(record) is SentSetup],
            entries=[record for record in batch if type(record) is Entry],
            unknown_outcomes=[record for record in batch if type(record) is UnendedCall],
        )
        for number, batch in enumerate(batches_of([*records, head], size))
    ]
    parts[-1]["head"] = head
    return parts


def batches_of(records: Iterable[R], size: int) -> Iterator[list[R]]:
    """Each has at most `size` bytes, or else one record."""
    batch: list[R] = []
    left = size
    for record in records:
        if (needed := len(record.encode())) > left and batch:
            yield batch
            batch, left = [], size
        batch.append(record)
        left -= needed
    if batch:
        yield batch


def _pieces(setup: Setup, size: int) -> list[SentSetup]:
    """The setup itself comes last, so it is never stored without its tools."""
    whole = SentSetup(**vars(setup))
    if len(whole.encode()) <= size:
        return [whole]
    blank = whole.model_copy(update={"instructions": "", "settings": {}})
    pieces = [
        blank.model_copy(update={"id": f"{setup.id[:48]}-{size}-{number}", "tools": tools})
        for number, tools in enumerate(batches_of(setup.tools, size))
    ]
    return [*pieces, whole.model_copy(update={"tools": [], "tools_in": [p.id for p in pieces]})]
