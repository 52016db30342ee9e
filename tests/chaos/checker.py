"""Judges a run from the outside: by its topics, and by the tools' own log.

It shares no code with the product. Each rule yields the name of what it found, and where.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime

TERMINAL = ("turn.completed", "turn.failed", "turn.cancelled")
MOST_CRASHES = 3
_IN_A_TURN = (
    "step.finished",
    "approval.requested",
    "tool.called",
    "tool.finished",
    "turn.completed",
)
_NEEDS_APPROVAL = ("refund",)
_READ_ONLY = ("look", "look_quickly", "crash")


@dataclass
class Conversation:
    client: str = ""
    requests: list = field(default_factory=list)
    events: list = field(default_factory=list)

    def request_ids(self, kind):
        sent = [each["request_id"] for each in self.requests if each.get("type", "message") == kind]
        return list(dict.fromkeys(sent))


@dataclass
class Call:
    """All that bears one call's id. Decisions and results are records, with when they were seen."""

    events: list = field(default_factory=list)
    dispatches: list = field(default_factory=list)
    decisions: list = field(default_factory=list)
    results: list = field(default_factory=list)
    effects: int = 0
    crashes: int = 0
    ended_by_cancel: bool = False

    def all(self, *kinds):
        return [event for event in self.events if event["type"] in kinds]


def check(topics, tool_log):
    """Return the counts of what happened, and where each kind of violation was found.

    Args:
        topics: Each topic's records, as pairs of a value and the time when it was first seen.
        tool_log: A line for each run of a tool: the call's id, its label, and `effect` or `crash`.
    """
    runs = [line.split() for line in tool_log.splitlines()]
    conversations, calls = _gather(topics, runs)
    violations = defaultdict(list)
    for (client, name), conversation in conversations.items():
        for rule in (_endings, _order, _privacy, _repeats):
            for found, request_id in rule(conversation):
                violations[found].append(f"{client}/{name}/{request_id}")
    for call_id, call in calls.items():
        for rule in (_once, _approved, _truthful, _in_time):
            for found in rule(call):
                violations[found].append(call_id)
    # By label, because a turn that ran twice would have made a second call, with another id.
    for label, times in Counter(label for _, label, kind in runs if kind == "effect").items():
        if times > 1:
            violations["side effect twice"].append(label)
    return _count(conversations.values(), calls.values()), dict(violations)


def _gather(topics, runs):
    conversations, calls = defaultdict(Conversation), defaultdict(Call)
    for topic, records in topics.items():
        _, kind, owner = topic.split(".")
        for record in records:
            value = record[0]
            if kind in ("requests", "events"):
                conversation = conversations[owner, value["conversation_id"]]
                conversation.client = owner
                getattr(conversation, kind).append(value)
            if not value.get("call_id") or value["type"] in ("withdrawal", "request.rejected"):
                continue
            call = calls[value["call_id"]]
            if kind in ("requests", "results"):
                (call.decisions if kind == "requests" else call.results).append(record)
            else:
                (call.events if kind == "events" else call.dispatches).append(value)
    for call_id, _, kind in runs:
        calls[call_id].effects += kind == "effect"
        calls[call_id].crashes += kind == "crash"
    for conversation in conversations.values():
        # What one decision publishes has one time.
        events = conversation.events
        cancels = {_moment(event) for event in events if event["type"] == "turn.cancelled"}
        for event in events:
            if event["type"] == "tool.finished" and _moment(event) in cancels:
                calls[event["call_id"]].ended_by_cancel = True
    return conversations, calls


def _moment(event):
    return event["request_id"], event["time"]


def _endings(conversation):
    endings = [event for event in conversation.events if event["type"] in TERMINAL]
    times = Counter(event["request_id"] for event in endings)
    for request_id in conversation.request_ids("message"):
        if times[request_id] != 1:
            yield "answered twice" if times[request_id] else "lost", request_id
    for event in endings:
        kind, request_id = event["type"], event["request_id"]
        as_asked = kind == "turn.cancelled" and request_id in conversation.request_ids("cancel")
        if kind != "turn.completed" and not as_asked:
            yield "not completed", request_id


def _order(conversation):
    """Turns run one at a time as they were sent. Each reply says how many the model has seen."""
    waiting, running, started = conversation.request_ids("message"), None, 0
    for seq, event in enumerate(conversation.events, 1):
        kind, request_id = event["type"], event["request_id"]
        if event["seq"] != seq:
            yield "broken seq", request_id
            return
        if kind == "turn.started":
            if running or waiting[:1] != [request_id]:
                yield "out of order", request_id
            running, started = request_id, started + 1
        elif kind in _IN_A_TURN and request_id != running:
            yield "outside its turn", request_id
        if kind == "turn.completed" and f'"turns": {started},' not in event["content"]:
            yield "wrong history", request_id
        if kind in TERMINAL:
            waiting = [each for each in waiting if each != request_id]
            running = None if request_id == running else running


def _privacy(conversation):
    """Each client marks its texts with `@<client>`."""
    sent = conversation.request_ids("message")
    for event in conversation.events:
        marks = set(re.findall(r"@(\w+)", f"{event.get('content')} {event.get('arguments')}"))
        is_known = event["request_id"] in sent or event["type"] == "request.rejected"
        if marks - {conversation.client} or not is_known:
            yield "on another client's topic", event["request_id"]


def _repeats(conversation):
    """While a call's outcome is unknown, its turn must ask before it calls that tool again."""
    unknown, asked = {}, set()
    for event in conversation.events:
        kind, use = event["type"], (event["request_id"], event.get("tool"))
        if kind == "tool.finished" and event["status"] == "outcome_unknown":
            unknown[event["call_id"]] = use
        elif kind == "tool.late_result":
            unknown.pop(event["call_id"], None)
        elif kind == "approval.requested":
            asked.add(event["call_id"])
        elif kind == "tool.called" and use in unknown.values() and event["call_id"] not in asked:
            yield "repeat with no approval", event["request_id"]


def _once(call):
    if len(call.all("tool.finished")) != 1:
        yield "call finished twice" if call.all("tool.finished") else "call not finished"
    if len(call.dispatches) > 1:
        yield "call sent twice"
    if call.effects and not call.all("tool.called"):
        yield "side effect with no call"
    if call.crashes > MOST_CRASHES:
        yield "too many crashes"


def _approved(call):
    """The first decision is the one that counts."""
    must_ask = any(event["tool"] in _NEEDS_APPROVAL for event in call.events)
    if call.effects and (must_ask or call.all("approval.requested")):
        if not call.decisions:
            yield "side effect with no approval"
        elif call.decisions[0][0]["decision"] != "approve":
            yield "side effect after a rejection"


def _truthful(call):
    for event in call.all("tool.finished", "tool.late_result"):
        status, content = event["status"], event["content"]
        denies = status not in ("ok", "outcome_unknown")
        if (call.effects and denies) or (call.crashes and "did not run" in content):
            yield "ran, but said not to have"
        if status == "ok" and event["tool"] not in _READ_ONLY and not call.effects:
            yield "ok with no side effect"
        if status == "ok" and content not in [value["content"] for value, _ in call.results]:
            yield "result that no executor gave"


def _in_time(call):
    """The first result counts, also if it is the executor's own word that the call timed out."""
    for finished in () if call.ended_by_cancel else call.all("tool.finished"):
        status = finished["status"]
        if status == "expired" and _came_in_time(call.decisions, call.all("approval.requested")):
            yield "approval in time, but expired"
        if (
            status in ("timeout", "outcome_unknown")
            and _came_in_time(call.results, call.dispatches)
            and call.results[0][0]["status"] != status
        ):
            yield "result in time, but timed out"


def _came_in_time(answers, questions):
    if not (answers and questions):
        return False
    return answers[0][1] < datetime.fromisoformat(questions[0]["expires_at"]).timestamp()


def _count(conversations, calls):
    seen = Counter()
    for conversation in conversations:
        seen["turns"] += len(conversation.request_ids("message"))
        kinds = ("turn.cancelled", "request.repeated", "approval.requested", "tool.late_result")
        seen.update(event["type"] for event in conversation.events if event["type"] in kinds)
    for call in calls:
        seen.update(f"calls {event['status']}" for event in call.all("tool.finished"))
        seen.update({"side effects": call.effects, "crashes of read-only calls": call.crashes})
    return seen
