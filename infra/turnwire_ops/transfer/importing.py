"""Stores the conversations of a file that has been checked."""

import asyncio
from collections import defaultdict
from functools import partial

from turnwire.client import new_id
from turnwire.runtime.kafka import partition_of
from turnwire_ops.terminal import err, line
from turnwire_ops.transfer.checking import CheckedFile, Place
from turnwire_ops.transfer.progress import Counter
from turnwire_ops.transfer.sending import Requests
from turnwire_schemas.exports import ConversationLine
from turnwire_schemas.history import Head, Setup
from turnwire_schemas.limits import Limits
from turnwire_schemas.parts import parts_of
from turnwire_schemas.requests import Import

_TEXT_CHARS = 200


class Importer:
    def __init__(self, file: CheckedFile, limits: Limits, partitions: int) -> None:
        self._file = file
        self._limits = limits
        self._partitions = partitions
        self._shared = defaultdict[int, set[str]](set)
        """For each partition, the setups that it is known to have."""
        self._sharing = defaultdict[int, asyncio.Lock](asyncio.Lock)
        self.stored = self.refused = 0

    async def start_all(self, requests: Requests, counter: Counter) -> None:
        for places in self._file.unstored():
            for place in places:
                await requests.start(partial(self._import, requests, place, counter), place.size)

    async def _import(self, requests: Requests, place: Place, counter: Counter) -> None:
        conversation = self._file.at(place)
        problem = await self._store(requests, conversation, place) if conversation.entries else None
        if problem:
            self.refused += 1
            err.print(line(f"Not stored: {place.id!r}, line {place.line}. {problem}"))
        else:
            self.stored += bool(conversation.entries)
            _report_unfinished(place.id, conversation.head)
        counter.add()

    async def _store(
        self, requests: Requests, conversation: ConversationLine, place: Place
    ) -> str | None:
        """One conversation takes a setup to its partition, while others that need it wait."""
        partition = partition_of(place.id, self._partitions)
        shared, needed = self._shared[partition], self._file.setups.keys() & conversation.setup_ids
        if needed - shared:
            async with self._sharing[partition]:
                if missing := needed - shared:
                    setups = [self._file.setups[each] for each in missing]
                    if not (problem := await self._send(requests, conversation, place, setups)):
                        shared |= missing
                    return problem
        return await self._send(requests, conversation, place, [])

    async def _send(
        self, requests: Requests, conversation: ConversationLine, place: Place, setups: list[Setup]
    ) -> str | None:
        request_id = new_id()
        parts = [
            Import(conversation_id=place.id, request_id=request_id, digest=place.digest, **contents)
            for contents in parts_of(setups, conversation.entries, conversation.head, self._limits)
        ]
        error = await requests.ask(place.id, request_id, map(_in_brief, parts))
        return f"{error.code}: {error.message}" if error else None


def _in_brief(part: Import) -> bytes:
    fields = part.__pydantic_serializer__.to_json(part, exclude_defaults=True)
    return b'{"type":"import",' + fields[1:]


def _report_unfinished(name: str, head: Head) -> None:
    for call in head.open_calls:
        err.print(line(f"Now outcome_unknown: {name!r}, the call {call.id} of {call.tool}"))
    if head.has_open_turn:
        err.print(line(f"Cut short: {name!r}, its open turn"))
    for each in head.queued:
        when = f"scheduled for {each.not_before.isoformat()}" if each.not_before else "queued"
        text = f": {each.content[:_TEXT_CHARS]}" if each.content else ""
        err.print(line(f"Not run: {name!r}, the {each.type} {each.request_id}, {when}{text}"))
