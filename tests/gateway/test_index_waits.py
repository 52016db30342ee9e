"""What the index makes of calls and messages that wait, without Kafka."""

from contextlib import closing

import pytest

from tests.gateway.records import Topic
from turnwire_gateway.index import queries, writing
from turnwire_gateway.index.database import connect
from turnwire_gateway.index.tools import tools


class Indexed:
    """Each event is a batch of its own, so whatever waits is stored and read back."""

    def __init__(self, db):
        self.db, self._topic = db, Topic()

    def add(self, kind, call_id=None, **fields):
        writing.add(self.db, "web", [self._topic.event("c", kind, call_id=call_id, **fields)], 0)
        return self.conversation.state

    @property
    def conversation(self):
        return queries.conversation(self.db, "web", "c")

    @property
    def inbox(self):
        return {call.call_id: call for call in queries.inbox(self.db, "web", limit=9).approvals}


@pytest.fixture
def index(tmp_path):
    with closing(connect(tmp_path / "index.sqlite")) as db:
        yield Indexed(db)


@pytest.mark.parametrize("ending", ["tool.called", "tool.finished", "conversation.erased"])
def test_a_background_approval_outlasts_its_turn_with_its_new_expiry(index, ending):
    index.add("turn.started")
    index.add("approval.requested", "a")
    index.add("tool.backgrounded", "a")
    assert index.add("turn.completed") == "waiting"
    assert (index.inbox["a"].in_background, index.inbox["a"].expires_at.year) == (True, 2200)
    index.add(ending, "a" if ending.startswith("tool") else None)
    assert index.inbox == {}


def test_the_state_follows_a_background_call_and_the_turns_around_it(index):
    assert [
        index.add("turn.started", content="Refund me."),
        index.add("tool.called", "a"),
        index.add("tool.deferred", "a"),
        index.add("tool.progress", "a"),
        index.add("tool.backgrounded", "a"),
        index.add("turn.completed"),
        index.add("tool.finished", "a"),
        index.add("turn.started", "a", turn=2, content=""),
        index.add("turn.completed", turn=2),
    ] == [
        *("running", "running", "waiting", "waiting", "running"),
        *("waiting", "completed", "running", "completed"),
    ]
    assert index.conversation.preview == "Refund me."


def test_a_conversation_is_scheduled_while_only_messages_wait(index):
    assert [
        index.add("message.scheduled", turn=1),
        index.add("message.scheduled", turn=2),
        index.add("turn.started", turn=1),
        index.add("turn.completed", turn=1),
        index.add("turn.cancelled", turn=2),
        index.add("message.scheduled", turn=3),
        index.add("conversation.erased"),
    ] == ["scheduled", "scheduled", "running", "scheduled", "cancelled", "scheduled", "erased"]


def test_tools_are_told_apart_by_who_answers_and_timed_from_their_dispatch(index):
    index.add("tool.called", "a", at=1, tool="research", executor="")
    index.add("tool.requested", "b", at=2)
    index.add("tool.called", "c", at=3)
    index.add("tool.deferred", "c", at=4)
    called = {"a": "research", "b": "locate", "c": "renew", "d": "research"}
    for call_id, tool in called.items():
        index.add("tool.finished", call_id, at=10, tool=tool)
    uses = tools(index.db, ["web"], {}).tools
    assert [(u.tool, u.executor, u.answered_by, u.calls, u.p50_s) for u in uses] == [
        ("research", "", "sub-agent", 2, 9),
        ("locate", None, "client", 1, 8),
        ("renew", "library", "executor", 1, 7),
    ]


def test_a_repeat_of_a_pending_call_follows_what_becomes_of_that_call(index):
    index.add("approval.requested", "a", arguments={"n": 1}, context={})
    index.add("tool.backgrounded", "a")
    index.add("approval.requested", "b", turn=2, reason="pending", earlier_call_id="a", context={})
    earlier = index.inbox["b"].earlier_call
    assert (earlier.status, earlier.arguments) == ("pending", {"n": 1})
    assert index.inbox["a"].earlier_call is None
    index.add("tool.called", "a", arguments={"n": 2})
    index.add("tool.finished", "a")
    earlier = index.inbox["b"].earlier_call
    assert (earlier.status, earlier.arguments, earlier.content) == ("ok", {"n": 2}, "Done.")
    assert index.inbox["b"].reason == "pending"


def test_a_pending_call_is_warned_of_once_its_repeat_has_run_first(index):
    for call_id, arguments in {"a": {"n": 1}, "other": {"n": 2}, "b": {"n": 1}}.items():
        index.add("approval.requested", call_id, arguments=arguments, context={})
        index.add("tool.backgrounded", call_id)
    index.add("tool.called", "b", arguments={"n": 1})
    index.add("tool.finished", "b")
    assert index.inbox["a"].earlier_call.call_id == "b"
    assert index.inbox["other"].earlier_call is None


def test_a_deferred_call_that_is_given_up_is_warned_of_even_once_its_dispatch_has_expired(index):
    index.add("tool.called", "a", at=1, arguments={"n": 1})
    index.add("tool.deferred", "a", at=5)
    index.add("tool.finished", "a", at=6, status="outcome_unknown")
    index.add("approval.requested", "b", at=7)
    assert index.inbox["b"].earlier_call.arguments == {"n": 1}
    writing.expire(index.db, 2)
    assert index.inbox["b"].earlier_call.arguments is None
