"""Reads a client's conversations from the owners of their partitions."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import Self

from turnwire.client.connection import Connection
from turnwire.client.queries import together
from turnwire.runtime.kafka import partition_of
from turnwire_schemas.export_queries import IdsQuery, Snapshot, Snapshots, SnapshotsQuery
from turnwire_schemas.history import Entry, Setup

PATIENCE_S = 30
"""For each page. It outlasts a generator's restart."""
_IDS_AT_ONCE = 1000
_IDS_A_PAGE = 25
"""A generator does nothing else while it makes a page."""


class Stored:
    def __init__(self, connection: Connection, partitions: int) -> None:
        self._connection = connection
        self.partitions = partitions
        self.setups: dict[str, Setup] = {}
        """Those of all that has been read."""

    @classmethod
    async def through(cls, connection: Connection) -> Self:
        return cls(connection, len(await connection.partitions()))

    async def select(self, ids: Sequence[str], user: str | None) -> AsyncIterator[Sequence[str]]:
        """The ids that are given, or else all that are stored, in an order that no move changes."""
        if ids:
            yield ids
            return
        after: str | None = ""
        while after is not None:
            query = IdsQuery(user=user, after=after)
            pages = await self._connection.query_all(query, timeout_s=PATIENCE_S)
            after = min([page.next for page in pages if page.next], default=None)
            yield sorted([id for page in pages for id in page.ids if not after or id <= after])

    async def missing(self, ids: Sequence[str]) -> list[str]:
        """Those that hold nothing. No copy is made of the others."""
        found = set[str]()
        for start in range(0, len(ids), _IDS_AT_ONCE):
            query = IdsQuery(among=[*ids[start : start + _IDS_AT_ONCE]])
            for page in await self._connection.query_all(query, timeout_s=PATIENCE_S):
                found.update(page.ids)
        return [id for id in ids if id not in found]

    async def snapshots(
        self, ids: Sequence[str], user: str | None = None
    ) -> AsyncIterator[tuple[str, Snapshot | None]]:
        """Each id in turn, with all that it holds. No id may come twice."""
        size = min(_IDS_A_PAGE * self.partitions, _IDS_AT_ONCE)
        for start in range(0, len(ids), size):
            homes = {id: partition_of(id, self.partitions) for id in ids[start : start + size]}
            groups = defaultdict[int, list[str]](list)
            for id, home in homes.items():
                groups[home].append(id)
            queries = {n: SnapshotsQuery(ids=group, user=user) for n, group in groups.items()}
            firsts = await together([self._page(n, query) for n, query in queries.items()])
            streams = {
                n: self._stream(n, query, first)
                for (n, query), first in zip(queries.items(), firsts, strict=True)
            }
            for id, home in homes.items():
                yield id, await anext(streams[home])

    async def _stream(
        self, partition: int, query: SnapshotsQuery, page: Snapshots
    ) -> AsyncIterator[Snapshot | None]:
        earlier: list[Entry] = []
        while True:
            found = {each.conversation_id: each for each in page.found}
            for id in query.ids[: page.done]:
                yield _joined(earlier, found[id]) if id in found else None
            if page.resume:
                stretch = page.found[-1]
                earlier = earlier if stretch.continues else []
                earlier += stretch.entries
            query = query.model_copy(update={"ids": query.ids[page.done :], "resume": page.resume})
            page = await self._page(partition, query)

    async def _page(self, partition: int, query: SnapshotsQuery) -> Snapshots:
        query = query.model_copy(update={"known_setups": [*self.setups][-1000:]})
        page = await self._connection.query(query, partition=partition, timeout_s=PATIENCE_S)
        self.setups |= {setup.id: setup for setup in page.setups}
        return page


def _joined(earlier: list[Entry], last: Snapshot) -> Snapshot:
    entries = (*earlier, *last.entries) if last.continues else last.entries
    placed = {(entry.thread, entry.index): entry for entry in entries}
    return last.model_copy(update={"entries": [placed[place] for place in sorted(placed)]})
