"""The overview, the list of turns and the tools' summary, without Kafka."""

import json
import random
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.gateway.records import Topic, index_traffic
from tests.gateway.recount import Recount
from tests.gateway.traffic import AGENTS, PRICES
from turnwire.runtime.sqlite import scrub
from turnwire_gateway.index import queries, turn_list, writing
from turnwire_gateway.index.database import connect
from turnwire_gateway.index.overview import overview
from turnwire_gateway.index.tools import tools
from turnwire_gateway.index.totals import RANGES
from turnwire_schemas.config import AgentConfig

USAGE = {"input_tokens": 1000, "output_tokens": 100, "cached_tokens": 400}
FAILURE = {"error": {"code": "model_error"}}


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def figures(db, name="1h", client=None, **whose):
    return json.loads(overview(db, client, name, now=time.time(), prices=PRICES, **whose).encode())


def every_turn(db, **filters):
    pages = [turn_list.turns(db, limit=200, **filters)]
    while pages[-1].next:
        pages.append(turn_list.turns(db, limit=200, cursor=pages[-1].next, **filters))
    return [turn for page in pages for turn in page.turns]


@pytest.fixture(scope="module")
def busy():
    """An index of six days' traffic, and a count of the same events."""
    recount, dice = Recount(PRICES), random.Random(1)
    with closing(connect(None)) as db:
        for client, records in index_traffic(3000):
            for record in records:
                recount.add(client, record.value)
            cut = dice.randrange(len(records))  # Most often, that is within a turn.
            for batch in filter(None, (records[:cut], records[cut:])):
                writing.add(db, client, batch, 0, AGENTS)
        yield db, recount


class Indexed:
    """Each event is a batch of its own. Its time is `after` the start of the last ten minutes."""

    def __init__(self, db):
        self.db, self.start, self._topic = db, round(time.time()) - 600, Topic()

    def add(self, kind, *, name="c", after=0, **fields):
        if kind in ("turn.started", "message.queued"):
            fields.setdefault("received_at", moment(self.start).isoformat())
        writing.add(
            self.db,
            "web",
            [self._topic.event(name, kind, at=self.start + after, **fields)],
            0,
            ("librarian", "advisor"),
        )

    def found(self, **filters):
        return [turn.request_id for turn in every_turn(self.db, **filters)]

    @property
    def conversation(self):
        return queries.conversation(self.db, "web", "c")


@pytest.fixture
def index(tmp_path):
    with closing(connect(tmp_path / "index.sqlite")) as db:
        yield Indexed(db)


@pytest.mark.parametrize("name", RANGES)
@pytest.mark.parametrize("whose", [{}, {"client": "kiosk"}, {"agent": "advisor", "model": "small"}])
def test_the_figures_equal_a_count_of_the_events(busy, name, whose):
    db, recount = busy
    shown = figures(db, name, **whose)
    recount.check_overview(shown, **whose)
    assert shown["total"]["input_tokens"] > 0


def test_each_figure_is_the_number_of_turns_that_its_filter_finds(busy):
    db, _ = busy
    shown = figures(db, "7d")
    expected = [({"code": code}, n) for code, n in shown["total"]["failures"].items()]
    for by in ("client", "agent", "model"):
        expected += [({"state": "ended", by: row["name"]}, row["turns"]) for row in shown[f"{by}s"]]
    for step in shown["steps"][-9:]:
        since = datetime.fromisoformat(step["start"])
        span = {"since": since, "until": moment(since.timestamp() + shown["step_s"])}
        expected.append((span | {"state": "failed"}, step["failed"]))
    expected.append(({"waiting_for": "approval"}, shown["approvals"]["calls"]))
    expected.append(({"waiting_for": "settlement"}, shown["unknown_outcomes"]["calls"]))
    assert [(each, len(every_turn(db, **each))) for each, _ in expected] == expected


def test_a_search_that_stops_early_goes_on_where_it_stopped(busy, monkeypatch):
    db, recount = busy
    monkeypatch.setattr(turn_list, "MOST_LOOKED_AT", 70)
    assert turn_list.turns(db, limit=9, client="nobody").next
    for whose in (
        {"client": "kiosk", "state": "completed"},
        {"agent": "teller", "state": "failed"},
    ):
        assert sorted(t.request_id for t in every_turn(db, **whose)) == recount.request_ids(**whose)


def test_the_tools_outcomes_equal_a_count_of_the_events(busy):
    db, recount = busy
    recount.check_tools(tools(db, recount.results, {}).model_dump()["tools"])


def test_turns_of_one_time_are_each_on_one_page(index):
    for n in range(5):
        index.add("turn.started", name=f"c{n}")
    pages = [turn_list.turns(index.db, limit=2)]
    while pages[-1].next:
        pages.append(turn_list.turns(index.db, limit=2, cursor=pages[-1].next))
    names = sorted(turn.conversation_id for page in pages for turn in page.turns)
    assert (len(pages), names) == (3, ["c0", "c1", "c2", "c3", "c4"])


def test_a_failed_turn_is_found_after_the_next_has_completed(index):
    index.add("turn.started", content="Renew it.")
    index.add("tool.called", call_id="a")
    index.add("tool.finished", call_id="a", status="error")
    index.add("tool.called", call_id="b", tool="scout", executor="")
    index.add("turn.failed", after=2, **FAILURE)
    index.add("turn.started", turn=2, after=3, agent="poet")
    index.add("turn.completed", turn=2, after=4)
    searches = [
        {"state": "failed"},
        {"code": "model_error"},
        {"since": moment(index.start + 2), "until": moment(index.start + 4)},
        {"agent": "librarian"},
        {"tool": "renew"},
        {"tool": "renew", "call_status": ["timeout", "error"]},
        {"tool": "library.renew", "call_status": ["error"]},
        {"executor": "library"},
        {"with_agent": "librarian"},
        {"with_agent": "scout"},
        {"code": "MODEL_ERROR"},
        {"request_id": "r1"},
        {"trace_id": f"{1:032x}"},
    ]
    assert [index.found(**each) for each in searches] == [["r1"]] * len(searches)
    assert index.found(tool="renew", call_status=["ok"]) == index.found(client="kiosk") == []
    [turn] = every_turn(index.db, state="failed")
    assert (turn.preview, turn.seconds, turn.trace_id) == ("Renew it.", 2, f"{1:032x}")
    index.add("turn.started", turn=0xAB)
    assert (index.found(trace_id=f"{0xAB:032X}"), index.found(tool="shop.renew")) == (["r171"], [])


def test_a_turn_counts_under_its_last_agent_and_its_tokens_under_whoever_used_them(index):
    index.add("turn.started", agent="triage")
    index.add("step.finished", model="small", usage=USAGE)
    index.add("agent.changed", agent="billing")
    index.add("conversation.summarized", model="small", usage=USAGE)
    index.add("step.finished", model="large", usage=USAGE)
    index.add("step.finished", model="free", usage=USAGE, agent="research", parent_call_id="a")
    index.add("turn.completed", usage=USAGE)
    shown = figures(index.db)
    agents = {each["name"]: (each["turns"], each["input_tokens"]) for each in shown["agents"]}
    assert agents == {"triage": (0, 1000), "billing": (1, 2000), "research": (0, 1000)}
    models = {each["name"]: (each["turns"], each["cost"]) for each in shown["models"]}
    assert models == {"small": (0, 0.00028), "large": (1, 0.0018), "free": (0, None)}
    assert index.found(step_agent="research", step_model="free", agent="billing") == ["r1"]


def test_a_scheduled_turn_is_timed_from_its_time_and_a_queued_one_from_its_receipt(index):
    index.add("message.scheduled", not_before=moment(index.start + 100).isoformat())
    index.add("turn.started", after=100)
    index.add("message.queued", turn=2)
    assert [index.found(state=state) for state in ("running", "queued")] == [["r1"], ["r2"]]
    index.add("turn.completed", after=103)
    index.add("turn.started", turn=2, after=103)
    index.add("turn.completed", turn=2, after=104)
    assert [turn.seconds for turn in every_turn(index.db)] == [104, 3]
    assert index.found(min_s=4) == ["r2"]


def test_a_scheduled_turn_is_timed_from_its_time_after_its_first_event_has_expired(index):
    index.add("turn.started", after=100, not_before=moment(index.start + 100).isoformat())
    index.add("turn.completed", after=103)
    assert [turn.seconds for turn in every_turn(index.db)] == [3]


def test_a_refusal_counts_only_for_an_agent_of_its_client(index):
    index.add("turn.started", agent="unlisted")
    for turn, agent in enumerate(("advisor", "unlisted"), 2):
        index.add("turn.failed", turn=turn, after=turn, unstarted={"agent": agent}, **FAILURE)
    assert [turn.agent for turn in every_turn(index.db, state="failed")] == [None, "advisor"]


def test_settling_a_forks_call_leaves_the_original_unsettled(index):
    index.add("turn.started")
    index.add("tool.finished", call_id="a", status="outcome_unknown")
    index.add("tool.late_result", name="fork", call_id="a")
    assert index.found(waiting_for="settlement") == ["r1"]


def test_counts_that_no_server_should_report_spoil_nothing(index):
    index.add("turn.started")
    for count in (2**70, -5):
        index.add("step.finished", usage={"output_tokens": count, "cached_tokens": 9})
    total = figures(index.db)["total"]
    assert (total["output_tokens"], total["cached_tokens"]) == (2**31, 0)


def test_a_backlog_and_an_unknown_outcome_last_until_they_are_answered(index):
    def waits():
        shown = figures(index.db, executors=["library"])
        [backlog] = shown["executors"]
        waiting = backlog["sent"], backlog["deferred"], shown["unknown_outcomes"]
        found = (index.found(waiting_for=each) for each in ("executor", "deferred", "settlement"))
        assert [len(each) for each in found] == [each["calls"] for each in waiting]
        return [each["calls"] for each in waiting]

    index.add("turn.started")
    seen = []
    for kind, fields in {
        "tool.called": {},
        "tool.deferred": {},
        "tool.finished": {"status": "outcome_unknown"},
        "tool.late_result": {},
    }.items():
        index.add(kind, call_id="a", **fields)
        seen.append(waits())
        assert index.found(waiting_for="executor", executor="other") == []
    assert seen == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_a_delayed_hook_is_the_backlog_of_its_own_executor(index):
    def backlogs():
        shown = figures(index.db, executors=["library", "policy"])["executors"]
        found = [index.found(waiting_for="executor", executor=each["executor"]) for each in shown]
        assert found == [["r1"] * each["sent"]["calls"] for each in shown]
        return [len(each) for each in found]

    hook = {"hook": "policy.redact", "since": moment(index.start).isoformat()}
    index.add("hook.delayed", wait_id="h1", holds="message", **hook)
    assert (backlogs(), index.conversation.state) == ([0, 1], "running")
    assert index.found(request_id="r1", state="queued") == ["r1"]
    index.add("hook.ended", wait_id="h1", holds="message", **hook)
    index.add("turn.started")
    index.add("tool.called", call_id="a")
    assert backlogs() == [1, 0]
    index.add("hook.delayed", wait_id="h2", holds="note", held_call_id="a", **hook)
    assert backlogs() == [1, 1]
    index.add("hook.ended", wait_id="h2", holds="note", held_call_id="a", **hook)
    index.add("hook.delayed", wait_id="h3", holds="result", held_call_id="a", **hook)
    assert backlogs() == [0, 1]
    index.add("conversation.erased")
    assert backlogs() == [0, 0]


def test_a_turn_that_never_starts_is_timed_and_only_a_quick_refusal_is_no_latency(index):
    unstarted = {"unstarted": {"received_at": moment(index.start).isoformat()}}
    index.add("turn.failed", after=0.5, **unstarted, **FAILURE)
    index.add("turn.failed", turn=2, after=32, **unstarted, **FAILURE)
    index.add("message.scheduled", turn=3, not_before=moment(index.start + 100).isoformat())
    index.add("turn.cancelled", turn=3, after=40, **unstarted)
    assert [turn.seconds for turn in every_turn(index.db)] == [None, 32, 0.5]
    assert index.found(min_s=10) == ["r2"]
    assert figures(index.db)["total"]["p50_s"] == pytest.approx(32, rel=0.05)


@pytest.mark.parametrize("how", ["erased", "expired"])
def test_only_an_erased_turns_counts_stay_and_nothing_of_an_expired_one(index, tmp_path, how):
    ids = {"request_id": "secret-request"}
    index.add("turn.started", content="A secret.", user="secret-user", **ids)
    index.add("tool.finished", call_id="a", status="outcome_unknown", tool="secret_tool", **ids)
    index.add("turn.failed", **FAILURE, **ids)
    refused = {"agent": "secret-agent", "content": "A secret too."}
    index.add("turn.failed", turn=2, unstarted=refused, **FAILURE)
    assert len(index.found()) == 2
    if how == "erased":
        index.add("conversation.erased")
    while how == "expired" and writing.expire(index.db, index.start + 60):
        pass
    scrub(index.db)
    shown = figures(index.db)
    assert shown["total"]["failed"] == (2 if how == "erased" else 0)
    assert (index.found(), shown["unknown_outcomes"]["calls"]) == ([], 0)
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_conversation_runs_while_a_message_is_queued(index):
    index.add("message.queued", content="Anyone?")
    assert (index.conversation.state, index.conversation.preview) == ("running", "Anyone?")
    index.add("turn.cancelled", unstarted={"agent": "new"})
    assert (index.conversation.state, index.conversation.preview) == ("cancelled", "Anyone?")
    assert queries.waits(index.db, "web", "c") == []


def test_a_refused_turn_has_a_preview_and_its_conversation_keeps_its_user(index):
    index.add("turn.started", user="ann")
    index.add(
        "turn.failed", turn=2, unstarted={"agent": "librarian", "content": "Busy?"}, **FAILURE
    )
    assert index.conversation.preview == "Hello"
    index.add("turn.completed", after=1)
    index.add(
        "turn.failed", turn=3, after=2, unstarted={"agent": "typo", "content": "No?"}, **FAILURE
    )
    [listed] = queries.conversations(index.db, "web", limit=9, user="ann").conversations
    assert (listed.state, listed.preview, listed.user) == ("failed", "No?", "ann")
    refused = [(turn.preview, turn.agent) for turn in every_turn(index.db, state="failed")]
    assert refused == [("No?", None), ("Busy?", "librarian")]


def test_errors_are_counted_over_runs_and_refused_calls_for_their_own_executor(index):
    def call(agent, executor, status, *, asked=False, tool="search"):
        ids = {"call_id": f"{index.conversation.seq}", "agent": agent, "tool": tool}
        if asked:
            index.add("approval.requested", **ids)
        if executor:
            index.add("tool.called", executor=executor, **ids)
        index.add("tool.finished", status=status, **ids)

    index.add("turn.started")
    call("reader", "books", "ok")
    call("both", None, "invalid")
    call("both", None, "invalid", tool="made_up")
    call("buyer", None, "expired", asked=True, tool="order")
    for _ in range(7):
        call("buyer", None, "rejected", asked=True)
    for _ in range(3):
        call("clerk", "shop", "error")
    granted = {"reader": "books.*", "buyer": "shop.*", "both": ["books.s*", "maps.*"]}
    agents = {name: AgentConfig(model="m", tools=each) for name, each in granted.items()}
    uses = tools(index.db, ["web"], agents).tools
    assert [(u.tool, u.executor, u.calls, u.runs, u.errors) for u in uses] == [
        ("search", "shop", 10, 3, 3),
        ("search", "books", 2, 1, 0),
        ("made_up", None, 1, 0, 0),
        ("order", "shop", 1, 0, 0),
    ]
