"""Each rule of the checker fires on a small made-up log, and none on a sound one."""

import json

import pytest

from tests.chaos.checker import check
from tests.chaos.topics import Record

EXPIRY, IN_TIME, LATE = "1970-01-01T00:00:10Z", 9, 11


class Log:
    """One conversation of the client `north`. Each method adds a record."""

    def __init__(self):
        self.topics, self.runs, self.seq = {}, [], 0

    def found(self):
        return set(check(self.topics, "\n".join(self.runs))[1])

    def add(self, topic, seen_at=0, **value):
        record = Record({"conversation_id": "c"} | value, seen_at)
        self.topics.setdefault(f"ns.{topic}", []).append(record)
        return self

    def event(self, kind, turn="a", **fields):
        self.seq += 1
        common = {"type": kind, "request_id": turn, "seq": self.seq, "time": self.seq}
        return self.add("events.north", **common | fields)

    def send(self, turn="a", **fields):
        return self.add("requests.north", request_id=turn, **fields)

    def start(self, turn="a"):
        return self.send(turn).event("turn.started", turn)

    def complete(self, turn="a", turns=1, tag="@north"):
        return self.event("turn.completed", turn, content=json.dumps({"turns": turns, "tag": tag}))

    def ask(self, call_id="x"):
        return self.event("approval.requested", call_id=call_id, tool="charge", expires_at=EXPIRY)

    def decide(self, decision, seen_at=IN_TIME):
        return self.add("requests.north", seen_at, type="approval", call_id="x", decision=decision)

    def dispatch(self, call_id="x"):
        return self.add("calls.kit", type="call", call_id=call_id, expires_at=EXPIRY)

    def call(self, tool="charge", call_id="x"):
        return self.dispatch(call_id).event("tool.called", call_id=call_id, tool=tool)

    def run(self, kind="effect", call_id="x"):
        self.runs.append(f"{call_id} label {kind}")
        return self

    def result(self, status="ok", seen_at=IN_TIME):
        fields = {"type": "result", "call_id": "x", "status": status, "content": ""}
        return self.add("results.kit", seen_at, **fields)

    def finish(self, status="ok", kind="tool.finished", **fields):
        outcome = {"call_id": "x", "tool": "charge", "status": status, "content": ""}
        return self.event(kind, **outcome | fields)

    def late(self, status="ok"):
        return self.finish(status, "tool.late_result")


def turn():
    return Log().start()


def called():
    return turn().call()


def in_doubt():
    return called().run().finish("outcome_unknown")


def repeated(log):
    return log.call(call_id="y").finish("outcome_unknown", call_id="y").complete()


SOUND = {
    "a side effect": called().run().result().finish().complete(),
    "a repeated request": turn().send().event("request.repeated").complete(),
    "an approval": turn().ask().decide("approve").call().run().result().finish().complete(),
    "a late approval": turn().ask().decide("approve", LATE).finish("expired").complete(),
    "a late result": in_doubt().complete().result(seen_at=LATE).late(),
    "the executor's timeout": called().result("timeout").result().finish("timeout").complete(),
    "three crashes": called().run("crash").run("crash").run("crash").finish("error").complete(),
    "a repeat that asked": repeated(in_doubt().ask("y")),
    "a repeat once the outcome is known": repeated(in_doubt().result(seen_at=LATE).late()),
    "a cancel that overtakes a result": called()
    .run()
    .result()
    .send(type="cancel")
    .finish("outcome_unknown", time="then")
    .event("turn.cancelled", time="then"),
    "a cancel in the queue": turn()
    .send("b")
    .send("b", type="cancel")
    .event("turn.cancelled", "b")
    .complete()
    .start("c")
    .complete("c", turns=2),
}

BROKEN = [
    ("lost", turn()),
    ("answered twice", turn().send(type="cancel").complete().event("turn.cancelled")),
    ("not completed", turn().event("turn.failed")),
    ("not completed", turn().event("turn.cancelled")),
    ("broken seq", turn().event("step.finished", seq=1).complete()),
    ("out of order", Log().send("b").start().complete().start("b").complete("b", turns=2)),
    ("outside its turn", called().complete().finish("cancelled")),
    ("wrong history", turn().complete(turns=2)),
    ("on another client's topic", turn().complete(tag="@south")),
    ("on another client's topic", turn().event("request.repeated", "z").complete()),
    ("repeat with no approval", repeated(in_doubt())),
    ("call not finished", called().complete()),
    ("call not finished", turn().ask().complete()),
    ("call finished twice", called().finish("timeout").finish("timeout").complete()),
    ("call sent twice", called().dispatch().finish("timeout").complete()),
    ("side effect twice", in_doubt().run().complete()),
    ("side effect with no call", turn().run().finish("outcome_unknown").complete()),
    ("side effect with no approval", turn().ask().call().run().result().finish().complete()),
    ("side effect with no approval", turn().call("refund").run().result().finish().complete()),
    (
        "side effect after a rejection",
        turn().ask().decide("reject").decide("approve").call().run().result().finish().complete(),
    ),
    ("ran, but said not to have", called().run().finish("timeout").complete()),
    ("ran, but said not to have", in_doubt().late("cancelled").complete()),
    (
        "ran, but said not to have",
        called().run("crash").finish("timeout", content="It did not run.").complete(),
    ),
    ("ok with no side effect", called().result().finish().complete()),
    ("result that no executor gave", called().run().result().finish(content="other").complete()),
    (
        "too many crashes",
        called().run("crash").run("crash").run("crash").run("crash").finish("error").complete(),
    ),
    ("approval in time, but expired", turn().ask().decide("reject").finish("expired").complete()),
    ("result in time, but timed out", in_doubt().result().complete()),
    ("result in time, but timed out", called().result("error").finish("timeout").complete()),
    (
        "result in time, but timed out",
        in_doubt().result().send(type="cancel").event("turn.cancelled"),
    ),
]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_log_breaks_no_rule(name):
    assert SOUND[name].found() == set()


@pytest.mark.parametrize(("rule", "log"), BROKEN, ids=[rule for rule, _ in BROKEN])
def test_a_log_with_one_flaw_breaks_that_rule_alone(rule, log):
    assert log.found() == {rule}
