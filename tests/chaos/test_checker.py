"""Each rule of the checker fires on a small made-up log, and none on a sound one."""

import json

import pytest

from tests.chaos.checker import check
from tests.chaos.topics import Record

EXPIRY, IN_TIME, LATE = "1970-01-01T00:00:10Z", 9, 11
EARLY = "1970-01-01T00:00:09Z"
INSIDE = {"parent_call_id": "s", "agent": "scout"}
WITHHELD = "[The text was withheld. The turn was cancelled.]"


class Log:
    """One conversation of the client `north`. Each method adds a record."""

    def __init__(self):
        self.topics, self.runs, self.prompts, self.seq = {}, [], [], 0

    def found(self):
        return set(check(self.topics, "\n".join(self.runs), self.prompts)[1])

    def add(self, topic, seen_at=0, **value):
        record = Record({"conversation_id": "c"} | value, seen_at)
        self.topics.setdefault(f"ns.{topic}", []).append(record)
        return self

    def event(self, kind, turn="a", **fields):
        self.seq += 1
        common = {"type": kind, "request_id": turn, "seq": self.seq, "time": EXPIRY}
        return self.add("events.north", **common | fields)

    def send(self, turn="a", **fields):
        return self.add("requests.north", request_id=turn, **fields)

    def start(self, turn="a", **fields):
        return self.send(turn).begin(turn, **fields)

    def begin(self, turn="a", **fields):
        return self.event("turn.started", turn, **{"agent": "helper"} | fields)

    def complete(self, turn="a", turns=1, tag="@north", tokens=0):
        content, usage = json.dumps({"turns": turns, "tag": tag}), {"output_tokens": tokens}
        return self.event("turn.completed", turn, content=content, usage=usage)

    def ask(self, call_id="x"):
        return self.event("approval.requested", call_id=call_id, tool="charge", expires_at=EXPIRY)

    def decide(self, decision, seen_at=IN_TIME):
        return self.add("requests.north", seen_at, type="approval", call_id="x", decision=decision)

    def dispatch(self, call_id="x"):
        return self.add("calls.kit", type="call", call_id=call_id, expires_at=EXPIRY)

    def call(self, tool="charge", call_id="x", **fields):
        return self.dispatch(call_id).event("tool.called", call_id=call_id, tool=tool, **fields)

    def run(self, kind="effect", call_id="x"):
        self.runs.append(f"{call_id} label {kind}")
        return self

    def result(self, status="ok", seen_at=IN_TIME):
        fields = {"type": "result", "call_id": "x", "status": status, "content": ""}
        return self.add("results.kit", seen_at, **fields)

    def finish(self, status="ok", kind="tool.finished", **fields):
        outcome = {"call_id": "x", "tool": "charge", "status": status, "content": ""}
        return self.event(kind, **outcome | fields)

    def late(self, status="ok", content=""):
        return self.finish(status, "tool.late_result", content=content)

    def step(self, **fields):
        return self.event("step.finished", usage={"output_tokens": 5}, **fields)

    def delegate(self):
        fields = {"call_id": "s", "tool": "scout", "arguments": {"task": '{"tag": "s@north"}'}}
        return self.event("tool.called", executor="", **fields)

    def reply(self, status="ok", turns=1, tag="s@north"):
        content = json.dumps({"turns": turns, "tag": tag})
        return self.finish(status, call_id="s", tool="scout", content=content)

    def hand_over(self):
        return self.event("agent.changed", agent="deputy")

    def schedule(self, turn="a"):
        return self.send(turn, not_before=EXPIRY).event("message.scheduled", turn)

    def request(self):
        return self.event("tool.requested", call_id="x", tool="ask_user", expires_at=EXPIRY)

    def answer(self, name, seen_at=IN_TIME):
        return self.send(name, seen_at=seen_at, type="result", call_id="x", content=name)

    def accept(self, name):
        return self.finish(tool="ask_user", content=name, decision_id=name)

    def reject(self, name):
        return self.event("request.rejected", name)

    def report(self, kind, seen_at=IN_TIME, **fields):
        return self.add("results.kit", seen_at, type=kind, handle="x.0", **fields)

    def defer(self, **fields):
        self.report("deferral", **fields)
        return self.event("tool.deferred", call_id="x", tool="charge", expires_at=EXPIRY)

    def settle(self, content="paid", seen_at=IN_TIME):
        return self.report("deferred_result", seen_at, content=content)

    def prompt(self, text):
        self.prompts.append([text])
        return self

    def pay(self, call_id, amount):
        self.event("tool.called", call_id=call_id, tool="pay", arguments={"amount": amount})
        return self.finish(
            "outcome_unknown" if call_id == "y" else "ok", call_id=call_id, tool="pay"
        )

    def background(self):
        return self.event("tool.backgrounded", call_id="x", tool="charge")

    def tell(self, status="ok", turns=2):
        self.begin("after-x", call_id="x")
        return self.complete("after-x", turns, tag=f"Its status is {status},")


def turn():
    return Log().start()


def called():
    return turn().call()


def in_doubt():
    return called().run().finish("outcome_unknown")


def repeated(log):
    return log.call(call_id="y").finish("outcome_unknown", call_id="y").complete()


def deferred(**fields):
    return called().run().defer(**fields)


def in_background():
    return deferred().background().complete()


def timed_out(log, **fields):
    return log.finish("timeout", tool="ask_user", **fields)


SOUND = {
    "a sub-agent": turn().delegate().step(**INSIDE).reply().step().complete(tokens=10),
    "a cancelled sub-agent": turn().delegate().reply("cancelled", tag="").complete(),
    "a handoff": turn().hand_over().complete().start("b", agent="deputy").complete("b", turns=2),
    "a scheduled message": Log().schedule("b").start().complete().begin("b").complete("b", turns=2),
    "a client's answers": turn()
    .request()
    .answer("1")
    .answer("2")
    .accept("1")
    .reject("2")
    .complete(),
    "a client's late answer": timed_out(turn().request()).answer("1", LATE).reject("1").complete(),
    "deferred results": deferred().settle().settle("again").finish(content="paid").complete(),
    "an overtaken deferral": called()
    .run()
    .settle()
    .report("deferral")
    .finish(content="paid")
    .complete(),
    "a default, then a result": deferred(default="now")
    .finish(content="now")
    .settle(seen_at=LATE)
    .late(content="paid")
    .complete(),
    "a background call": in_background().settle().finish(content="paid").tell(),
    "a cancelled background call": in_background()
    .send("stop", type="cancel", call_id="x")
    .finish("outcome_unknown", decision_id="stop", time=EARLY)
    .tell("outcome_unknown"),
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
    .finish("outcome_unknown", time=EARLY)
    .event("turn.cancelled", time=EARLY),
    "a cancel while a hook has the result": deferred()
    .settle()
    .send(type="cancel")
    .finish(content=WITHHELD, time=EARLY)
    .event("turn.cancelled", time=EARLY),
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
    ("broken seq", turn().step(seq=1).complete(tokens=5)),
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
        in_doubt().result().send(type="cancel").event("turn.cancelled", time=EARLY),
    ),
    ("outside its sub-agent", turn().delegate().reply().step(**INSIDE).complete(tokens=5)),
    ("not the sub-agent's reply", turn().delegate().reply(tag="other@north").complete()),
    ("not the sub-agent's reply", turn().delegate().reply(turns=2).complete()),
    ("not the sub-agent's reply", turn().delegate().reply("error", tag="").complete()),
    ("call not finished", turn().delegate().complete()),
    ("wrong usage", turn().delegate().step(**INSIDE).reply().step().complete(tokens=5)),
    ("handoff forgotten", turn().hand_over().complete().start("b").complete("b", turns=2)),
    ("rule ignored after a handoff", turn().hand_over().call().run().result().finish().complete()),
    ("started early", Log().schedule().begin(time=EARLY).complete()),
    ("lost", Log().schedule()),
    (
        "not the client's first answer",
        turn().request().answer("1").answer("2").reject("1").accept("2").complete(),
    ),
    (
        "answer with no single receipt",
        turn().request().answer("1").answer("2").accept("1").complete(),
    ),
    (
        "answer with no single receipt",
        turn().send("stop", type="cancel", call_id="x").call().finish("timeout").complete(),
    ),
    (
        "client's answer in time, but timed out",
        timed_out(turn().request().answer("1")).reject("1").complete(),
    ),
    ("expired early", timed_out(turn().request(), time=EARLY).complete()),
    ("expired early", deferred(default="now").finish(content="now", time=EARLY).complete()),
    ("default ignored", deferred(default="now").finish("outcome_unknown").complete()),
    ("result that no executor gave", called().run().result().finish(content=WITHHELD).complete()),
    ("result that no executor gave", deferred().finish(content="now").complete()),
    ("result in time, but timed out", in_doubt().report("deferral").complete()),
    (
        "not the first deferred result",
        deferred().settle().settle("again").finish(content="again").complete(),
    ),
    (
        "deferred result in time, but expired",
        deferred(default="now").settle().finish(content="now").late(content="paid").complete(),
    ),
    (
        "late result not published",
        deferred().finish("outcome_unknown").settle(seen_at=LATE).complete(),
    ),
    ("late result twice", in_doubt().complete().result(seen_at=LATE).late().late()),
    ("unhooked message in events", Log().start(content="Hi~message").complete()),
    (
        "unhooked reply in tokens",
        turn().add("tokens.north", type="token", request_id="a", text="Hi~reply").complete(),
    ),
    ("unhooked result in a prompt", turn().prompt("saw~result").complete()),
    ("unhooked task in a prompt", turn().prompt("Go~task").complete()),
    ("rule ignored", turn().pay("x", 60).run().result().pay("y", 60).complete()),
    (
        "side effect with no approval",
        turn()
        .ask()
        .add("requests.north", type="approval", call_id="x", decision="approve", by="outsider")
        .call()
        .run()
        .result()
        .finish()
        .complete(),
    ),
    ("lost", in_background().settle().finish(content="paid")),
    ("answered twice", in_background().settle().finish(content="paid").tell().tell(turns=3)),
    ("told wrongly", in_background().settle().finish(content="paid").tell("error")),
    ("told wrongly", in_background().tell().settle().finish(content="paid")),
    (
        "repeat with no approval",
        repeated(deferred().background()).settle().finish(content="paid").tell(),
    ),
]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_log_breaks_no_rule(name):
    assert SOUND[name].found() == set()


@pytest.mark.parametrize(("rule", "log"), BROKEN, ids=[rule for rule, _ in BROKEN])
def test_a_log_with_one_flaw_breaks_that_rule_alone(rule, log):
    assert log.found() == {rule}
