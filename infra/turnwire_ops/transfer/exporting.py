"""Writes an export. The same conversations always give the same bytes."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from turnwire_ops.transfer.progress import Counter
from turnwire_ops.transfer.stored import Stored
from turnwire_schemas.export_queries import Snapshot
from turnwire_schemas.exports import ConversationLine, EndLine, SetupLine, StartLine


@dataclass(slots=True)
class Written:
    unfinished: int = 0
    """How many had an open turn or call, or a request that waited."""
    missing: list[str] = field(default_factory=list)
    """Of the ids that were named."""


async def write_export(
    stored: Stored, file: BinaryIO, ids: Sequence[str], user: str | None, counter: Counter
) -> Written:
    written, setups = Written(), set[str]()
    file.write(StartLine(type="export", version=1).line())
    async for id, snapshot in _snapshots(stored, ids, user):
        if not (snapshot and (head := snapshot.head)) or snapshot.is_arriving:
            written.missing += [id] if ids else []
            continue
        line = ConversationLine(
            type="conversation", conversation_id=id, head=head, entries=snapshot.entries
        )
        for each in line.setup_ids:
            if each not in setups and each in stored.setups:
                file.write(SetupLine(type="setup", setup=stored.setups[each]).line())
                setups.add(each)
        file.write(line.line())
        written.unfinished += bool(head.has_open_turn or head.open_calls or head.queued)
        counter.add()
    file.write(EndLine(type="end", conversations=counter.count, setups=len(setups)).line())
    file.flush()
    return written


async def _snapshots(
    stored: Stored, ids: Sequence[str], user: str | None
) -> AsyncIterator[tuple[str, Snapshot | None]]:
    async for some in stored.select(ids, user):
        async for each in stored.snapshots(some, user):
            yield each
