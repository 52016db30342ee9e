"""Whole conversations, for an export.

A history only grows, and a sub-agent's has ended once its call has a result. So all that stands
before the first open call can go ahead on earlier pages. The rest comes in one, with the head.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from turnwire_generator.conversation import Address, Conversation, portable
from turnwire_generator.conversation.state import MAIN
from turnwire_generator.reads.history import head_of
from turnwire_generator.reads.view import PAGE_BYTES, View
from turnwire_generator.state.formats import encode
from turnwire_schemas.export_queries import (
    Ids,
    IdsQuery,
    Resume,
    Snapshot,
    Snapshots,
    SnapshotsQuery,
)
from turnwire_schemas.history import SUMMARIES, Entry, short_digest

_ENTRY_BYTES = 500
"""An entry takes about as long to make as this much more text would."""


def ids(view: View, query: IdsQuery) -> Ids:
    if query.among is not None:
        return Ids(ids=sorted([name for name in query.among if _wanted(view, name, query.user)]))
    listing, user = view.store.listing(), query.user
    rows = listing.conversations(view.client, user=user, by_id=True, after=(0, query.after))
    names = [row.conversation_id for row in islice(rows, query.limit)]
    found = [name for name in names if not user or _wanted(view, name, user)]
    return Ids(ids=found, next=names[-1] if len(names) == query.limit else None)


def page(view: View, query: SnapshotsQuery) -> Snapshots:
    reading, found, done = _Reading(view, query.resume), list[Snapshot](), 0
    for name in query.ids:
        if conversation := _wanted(view, name, query.user):
            found.append(reading.snapshot(name, conversation))
        else:
            reading.resume = None
        done += reading.resume is None
        if reading.is_full:
            break
    wanted = {entry.step.setup for each in found for entry in each.entries if entry.step}
    setups = [view.store.setup(view.client, each) for each in wanted - {*query.known_setups}]
    return Snapshots(found=found, setups=[*filter(None, setups)], done=done, resume=reading.resume)


def _wanted(view: View, name: str, user: str | None) -> Conversation | None:
    found = view.store.conversation(view.address(name), to_change=False)
    return found if not found.is_empty and user in (None, found.user) else None


class _Reading:
    def __init__(self, view: View, resume: Resume | None) -> None:
        self._view = view
        self._size = 0
        self.resume = resume
        """For the conversation that is read next."""

    @property
    def is_full(self) -> bool:
        return self._size > PAGE_BYTES

    def snapshot(self, name: str, conversation: Conversation) -> Snapshot:
        address, arriving = self._view.address(name), conversation.incoming
        resume, self.resume = self.resume, None
        start = resume.index if resume and resume == self._resume_at(address, resume.index) else 0
        entries = [] if arriving else [*self._stretch(address, conversation, start)]
        return Snapshot(
            conversation_id=name,
            entries=entries,
            continues=start > 0,
            head=None if self.resume else head_of(self._view, name, conversation),
            digest=arriving.digest if arriving else conversation.imported,
            is_arriving=arriving is not None,
        )

    def _stretch(self, address: Address, conversation: Conversation, start: int) -> Iterator[Entry]:
        calls, seen = conversation.turn.calls if conversation.turn else (), {MAIN, SUMMARIES}
        settled = min([call.index for call in calls], default=conversation.length)
        for entry in self._entries(address, MAIN, start):
            if self.is_full and start < entry.index < settled:
                self.resume = self._resume_at(address, entry.index)
                return
            yield from self._with_sub_agent(address, entry, seen)
        for thread in (*conversation.threads, SUMMARIES):
            for entry in self._entries(address, thread):
                yield from self._with_sub_agent(address, entry, seen)

    def _with_sub_agent(self, address: Address, entry: Entry, seen: set[str]) -> Iterator[Entry]:
        yield entry
        if entry.call_id not in seen:
            seen.add(entry.call_id)
            for each in self._entries(address, entry.call_id):
                yield from self._with_sub_agent(address, each, seen)

    def _entries(self, address: Address, thread: str, start: int = 0) -> Iterator[Entry]:
        load = partial(self._view.store.image, address)
        for index, message, size in self._view.store.walk(address, thread, start):
            self._size += size + _ENTRY_BYTES
            yield portable.entry_of(thread, index, message, load)

    def _resume_at(self, address: Address, index: int) -> Resume:
        ends = [self._view.store.messages(address, MAIN, at, at + 1) for at in (0, index - 1)]
        return Resume(index=index, anchor=short_digest(encode(ends)))
