"""A list is whole and in order, however its items are spread over partitions and paged."""

from datetime import UTC, datetime
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.simulation.loop import simulate
from turnwire.client import reading
from turnwire_schemas.queries import ListPart, ListQuery, StoredConversation


class Partitions:
    """Each looks at three conversations at most, and shows those that match."""

    settings = SimpleNamespace(client="default")

    def __init__(self, rows):
        self._rows = sorted(rows, reverse=True)

    async def partitions(self):
        return range(4)

    async def query_all(self, query, timeout_s):
        return [self._part(number, query) for number in range(4)]

    def _part(self, number, query):
        rows = [
            r for r in self._rows if r[2] == number and (not query.after or r[:2] < query.after)
        ]
        seen = rows[: min(query.limit, 3)]
        shown = [stored(time, name) for time, name, _, matches in seen if matches]
        return ListPart(conversations=shown, until=seen[-1][:2] if rows[len(seen) :] else None)


def stored(time, name):
    at = datetime.fromtimestamp(time / 1000, UTC)
    return StoredConversation(
        conversation_id=name, seq=1, updated_at=at, state="completed", agent=None, preview=None
    )


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3), st.booleans()), max_size=60),
    st.integers(1, 12),
)
def test_pages_skip_and_repeat_nothing(drawn, limit):
    rows = [(time, f"c,{n}", home, matches) for n, (time, home, matches) in enumerate(drawn)]
    expected = [name for _, name, _, matches in sorted(rows, reverse=True) if matches]

    async def check():
        partitions, names, cursor = Partitions(rows), [], None
        while True:
            query = ListQuery(limit=limit, after=reading.position_of(cursor))
            page = await reading.conversations(partitions, query, whole=False)
            assert len(page.conversations) <= limit
            names += [each.conversation_id for each in page.conversations]
            if (cursor := page.next) is None:
                break
        whole = await reading.conversations(partitions, ListQuery(limit=limit), whole=True)
        assert names == [each.conversation_id for each in whole.conversations] == expected

    simulate(check())
