"""The SQLite index, without Kafka."""

import random
import re
from contextlib import closing

import pytest

from tests.gateway.records import Topic
from turnwire.errors import SetupError
from turnwire.runtime.sqlite import scrub
from turnwire_gateway.index import queries, writing
from turnwire_gateway.index.database import Database, connect
from turnwire_gateway.index.tools import tools
from turnwire_schemas.repeats import EarlierCall


@pytest.fixture
def db(tmp_path):
    with closing(connect(tmp_path / "index.sqlite")) as connection:
        yield connection


@pytest.fixture
def topic():
    return Topic()


def add(db, *records, client="web", cutoff=0):
    writing.add(db, client, records, cutoff)


def seqs(db, name, *, max_bytes=10**6):
    page = queries.events(db, "web", name, after=0, limit=100, max_bytes=max_bytes)
    return [event.seq for event in page]


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


def test_a_conversation_waits_until_its_last_approval_is_decided(db, topic):
    states = []
    for kind, call_id in [
        ("turn.started", None),
        ("approval.requested", "a"),
        ("approval.requested", "b"),
        ("tool.called", "a"),
        ("tool.finished", "b"),
        ("turn.failed", None),
    ]:
        add(db, topic.event("c", kind, call_id=call_id))
        states.append(queries.conversation(db, "web", "c").state)
    assert states == ["running", "waiting", "waiting", "waiting", "running", "failed"]


def test_pages_skip_and_repeat_nothing_when_times_are_equal(db, topic):
    for client in ("web", "kiosk"):
        calls = [topic.event(f"c,{n}", "approval.requested", call_id=f"{client}{n}") for n in "123"]
        add(db, *calls, client=client)
    for query, field in ((queries.conversations, "conversations"), (queries.inbox, "approvals")):
        pages = [query(db, None, limit=2)]
        while pages[-1].next:
            assert re.match(queries.CURSOR_PATTERN, pages[-1].next)
            pages.append(query(db, None, limit=2, cursor=pages[-1].next))
        listed = {(e.client, e.conversation_id) for page in pages for e in getattr(page, field)}
        assert (len(pages), len(listed)) == (3, 6)


def test_a_listing_narrows_by_state_and_by_a_literal_prefix(db, topic):
    add(db, *(topic.event(name, "turn.started") for name in ("a%1", "a%2", "ab")))
    add(db, topic.event("a%2", "turn.completed"))
    page = queries.conversations(db, "web", limit=9, prefix="a%", state="running")
    assert [each.conversation_id for each in page.conversations] == ["a%1"]


def test_a_page_of_events_ends_with_the_one_that_passes_its_size(db, topic):
    add(db, *(topic.event("c", "turn.started", content="x" * 1000) for _ in range(5)))
    assert seqs(db, "c", max_bytes=1500) == [1, 2]


def test_a_tools_latency_leaves_out_its_approval_and_its_refused_calls(db, topic):
    add(
        db,
        topic.event("c", "approval.requested", call_id="a", at=1000),
        topic.event("c", "tool.called", call_id="a", at=1060),
        topic.event("c", "tool.finished", call_id="a", at=1062),
        topic.event("c", "tool.finished", call_id="b", at=1063, status="invalid"),
    )
    [use] = tools(db, ["web"], {}).tools
    assert (use.executor, use.p95_s, use.statuses) == ("library", 2, {"ok": 1, "invalid": 1})


def unknown_outcome(topic, call_id, *, tool="renew", turn=1):
    fields = {"call_id": call_id, "tool": tool, "turn": turn}
    return (
        topic.event("c", "tool.called", arguments={"loan": call_id}, **fields),
        topic.event("c", "tool.finished", status="outcome_unknown", **fields),
    )


def earlier_calls(db):
    return {call.call_id: call.earlier_call for call in queries.inbox(db, None, limit=9).approvals}


def test_a_waiting_call_is_warned_of_an_earlier_turns_call_of_its_tool_until_that_is_settled(
    db, topic
):
    add(db, *unknown_outcome(topic, "a"), *unknown_outcome(topic, "b", tool="pay", turn=2))
    asked = {"turn": 2, "context": {}}
    add(db, topic.event("c", "approval.requested", call_id="repeat", earlier_call_id="a", **asked))
    add(db, topic.event("c", "approval.requested", call_id="other", **asked))
    repeated = EarlierCall(call_id="a", arguments={"loan": "a"})
    assert earlier_calls(db) == {"repeat": repeated, "other": repeated}
    add(db, topic.event("c", "tool.late_result", call_id="a", status="error"))
    assert (earlier_calls(db)["repeat"].status, earlier_calls(db)["other"]) == ("error", None)


def test_a_call_stored_with_no_reason_is_warned_of_any_unknown_outcome_of_its_tool(db, topic):
    add(db, *unknown_outcome(topic, "a"))
    add(db, topic.event("c", "approval.requested", call_id="b", turn=2))
    add(db, topic.event("elsewhere", "approval.requested", call_id="c"))
    [call] = queries.inbox(db, None, limit=9, name="c").approvals
    assert (call.reason, call.earlier_call_id, call.context) == ("outcome_unknown", "a", None)
    assert earlier_calls(db)["c"] is None


def test_of_several_earlier_calls_the_likeliest_to_have_gone_through_is_given(db, topic):
    add(db, topic.event("c", "approval.requested", call_id="w", context={}))
    add(db, *(record for name in "abc" for record in unknown_outcome(topic, name)))
    given = []
    for call_id, status in (("c", "error"), ("a", "ok")):
        add(db, topic.event("c", "tool.late_result", call_id=call_id, status=status))
        given.append((earlier_calls(db)["w"].call_id, earlier_calls(db)["w"].status))
    assert given == [("b", "outcome_unknown"), ("a", "ok")]


def test_an_erased_unknown_outcome_is_not_given_for_a_later_call(db, topic):
    add(db, *unknown_outcome(topic, "a"), topic.event("c", "conversation.erased"))
    add(db, topic.event("c", "approval.requested", call_id="b"))
    assert earlier_calls(db) == {"b": None}


def test_an_event_from_a_later_release_is_kept_and_an_unreadable_record_is_skipped(db, topic):
    add(db, topic.record(b"\xff"), topic.record(None), topic.event("c", "turn.rated"))
    assert seqs(db, "c") == [1]


def test_what_is_older_than_the_retention_goes_also_from_the_disk(db, topic, tmp_path):
    add(db, topic.event("new", "turn.started", at=3000))
    add(db, topic.event("old", "approval.requested", call_id="a", arguments={"a": "stale"}))
    add(db, topic.event("both", "turn.started", content="stale"))
    add(db, topic.event("both", "turn.completed", at=3000))
    while writing.expire(db, 2000):
        scrub(db)
    add(db, topic.event("replayed", "turn.started", content="stale"), cutoff=2000)
    listed = queries.conversations(db, None, limit=9).conversations
    assert {c.conversation_id: c.preview for c in listed} == {"new": "Hello", "both": None}
    assert (seqs(db, "both"), queries.inbox(db, None, limit=9).total) == ([2], 0)
    assert b"stale" not in on_disk(tmp_path)


def test_no_order_of_erasures_leaves_a_copy_on_the_disk(db, topic, tmp_path):
    dice, erased = random.Random(1), set()
    for wave in range(20):
        names = [wave * 50 + n for n in range(50)]
        texts = [(n, f"<secret {n}>" * dice.choice([1, 5, 30, 600])) for n in names * 4]
        dice.shuffle(texts)
        add(db, *(topic.event(f"c{n}", "turn.started", content=text) for n, text in texts))
        doomed = dice.sample(sorted(set(range(names[-1])) - erased), 40)
        add(db, *(topic.event(f"c{n}", "conversation.erased") for n in doomed))
        erased.update(doomed)
    scrub(db)
    found = {int(n) for n in re.findall(rb"<secret (\d+)>", on_disk(tmp_path))}
    assert found == set(range(1000)) - erased


async def test_a_damaged_file_is_replaced_by_one_that_only_its_owner_reads(tmp_path):
    file = tmp_path / "index.sqlite"
    file.write_bytes(b"Not a database. " * 100)
    with closing(Database(tmp_path)) as database:
        assert await database.run(writing.bookmarks) == []
        assert {each.stat().st_mode & 0o777 for each in tmp_path.iterdir()} == {0o600}


def test_two_gateways_cannot_share_a_folder(tmp_path):
    with closing(Database(tmp_path)), pytest.raises(SetupError, match="TURNWIRE_CACHE_DIR"):
        Database(tmp_path)
