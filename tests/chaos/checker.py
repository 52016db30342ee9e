"""Judges a run from the outside: by its topics, and by the tools' own log.

It shares no code with the product. Each rule yields the name of what it found, and where.
"""

import re
from collections import Counter, defaultdict

from tests.chaos import control_rules, wait_rules
from tests.chaos.evidence import TERMINAL, came_in_time, gather

MOST_CRASHES = 3
_IN_A_TURN = (
    "step.finished",
    "approval.requested",
    "tool.called",
    "tool.requested",
    "tool.deferred",
    "tool.progress",
    "tool.backgrounded",
    "tool.finished",
    "agent.changed",
    "turn.completed",
)
_COUNTED = (
    "turn.cancelled",
    "request.repeated",
    "approval.requested",
    "tool.late_result",
    "tool.requested",
    "tool.deferred",
    "tool.backgrounded",
    "agent.changed",
    "message.scheduled",
)
_NEEDS_APPROVAL = ("refund",)
_READ_ONLY = ("look", "look_quickly", "crash", "poll", "remind")
_NO_EXECUTORS = ("scout", "digger", "ask_user", "transfer_to_helper", "transfer_to_deputy")


def check(topics, tool_log, prompts=()):
    """Return the counts of what happened, and where each kind of violation was found.

    Args:
        topics: Each topic's records, as pairs of a value and the time when it was first seen.
        tool_log: A line for each run of a tool: the call's id, its label, and `effect` or `crash`.
        prompts: The texts of the messages of any prompts that are to be judged.
    """
    runs = [line.split() for line in tool_log.splitlines()]
    conversations, calls = gather(topics, runs)
    violations = defaultdict(list)
    for found, place in control_rules.unhooked(topics, prompts):
        violations[found].append(place)
    rules = _endings, _order, _privacy, _repeats, control_rules.limit, *wait_rules.OF_A_CONVERSATION
    for (client, name), conversation in conversations.items():
        for rule in rules:
            for found, request_id in rule(conversation):
                violations[found].append(f"{client}/{name}/{request_id}")
    for call_id, call in calls.items():
        for rule in (_once, _approved, _truthful, _in_time, *wait_rules.OF_A_CALL):
            for found in rule(call):
                violations[found].append(call_id)
    # By label, because a turn that ran twice would have made a second call, with another id.
    for label, times in Counter(label for _, label, kind in runs if kind == "effect").items():
        if times > 1:
            violations["side effect twice"].append(label)
    return _count(conversations.values(), calls.values()), dict(violations)


def _endings(conversation):
    endings = conversation.all(*TERMINAL)
    times = Counter(event["request_id"] for event in endings)
    for request_id in conversation.turns():
        if times[request_id] != 1:
            yield "answered twice" if times[request_id] else "lost", request_id
    for event in endings:
        kind, request_id = event["type"], event["request_id"]
        as_asked = kind == "turn.cancelled" and request_id in conversation.sent("cancel")
        if kind != "turn.completed" and not as_asked:
            yield "not completed", request_id


def _order(conversation):
    """Turns run one at a time as they were sent. Each reply says how many the model has seen.

    A scheduled message, and the turn after a background call, may come between any two.
    """
    scheduled = {event["request_id"] for event in conversation.all("message.scheduled")}
    waiting = [each for each in conversation.sent("message") if each not in scheduled]
    running, started, in_background = None, 0, set()
    for seq, event in enumerate(conversation.events, 1):
        kind, request_id, call_id = event["type"], event["request_id"], event.get("call_id")
        if event["seq"] != seq:
            yield "broken seq", request_id
            return
        if kind == "turn.started":
            is_next = waiting[:1] == [request_id] or request_id in scheduled
            if running or not (is_next or call_id in in_background):
                yield "out of order", request_id
            running, started = request_id, started + 1
        elif kind in _IN_A_TURN and request_id != running and call_id not in in_background:
            yield "outside its turn", request_id
        if kind == "tool.backgrounded":
            in_background.add(call_id)
        if kind == "turn.completed" and f'"turns": {started},' not in event["content"]:
            yield "wrong history", request_id
        if kind in TERMINAL:
            waiting = [each for each in waiting if each != request_id]
            running = None if request_id == running else running


def _privacy(conversation):
    """Each client marks its texts with `@<client>`."""
    sent = conversation.turns()
    for event in conversation.events:
        marks = set(re.findall(r"@(\w+)", f"{event.get('content')} {event.get('arguments')}"))
        is_known = event["request_id"] in sent or event["type"] == "request.rejected"
        if marks - {conversation.client} or not is_known:
            yield "on another client's topic", event["request_id"]


def _repeats(conversation):
    """While a side effect is unknown or pending, its turn must ask before it calls that tool."""
    unknown, asked = {}, set()
    for event in conversation.events:
        kind, use = event["type"], (event["request_id"], event.get("tool"))
        is_pending = kind == "tool.backgrounded" and event["tool"] not in _READ_ONLY
        if is_pending or (kind == "tool.finished" and event["status"] == "outcome_unknown"):
            unknown[event["call_id"]] = use
        elif kind in ("tool.finished", "tool.late_result"):
            unknown.pop(event["call_id"], None)
        elif kind == "approval.requested":
            asked.add(event["call_id"])
        elif kind == "tool.called" and use in unknown.values() and event["call_id"] not in asked:
            yield "repeat with no approval", event["request_id"]


def _once(call):
    if len(call.all("tool.finished")) != 1:
        yield "call finished twice" if call.all("tool.finished") else "call not finished"
    if len(call.all("tool.late_result")) > 1:
        yield "late result twice"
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
        if not (decisions := call.got("approval")):
            yield "side effect with no approval"
        elif decisions[0][0]["decision"] != "approve":
            yield "side effect after a rejection"


def _truthful(call):
    given = [value["content"] for value, _ in call.got("result", "deferred_result")]
    given += [value.get("default") for value, _ in call.got("deferral")]
    for event in call.all("tool.finished", "tool.late_result"):
        status, content = event["status"], event["content"]
        denies = status not in ("ok", "outcome_unknown")
        if (call.effects and denies) or (call.crashes and "did not run" in content):
            yield "ran, but said not to have"
        if status == "ok" and event["tool"] not in _NO_EXECUTORS:
            if event["tool"] not in _READ_ONLY and not call.effects:
                yield "ok with no side effect"
            if content not in given and not (any(given) and call.is_withheld(event)):
                yield "result that no executor gave"


def _in_time(call):
    """An executor's first word counts, also if it is that the call timed out, or is deferred."""
    words, asked = call.got("result", "deferral"), call.all("approval.requested")
    for finished in () if call.ended_by_cancel else call.all("tool.finished"):
        status = finished["status"]
        if status == "expired" and came_in_time(call.got("approval"), asked):
            yield "approval in time, but expired"
        if (
            status in ("timeout", "outcome_unknown")
            and came_in_time(words, call.dispatches)
            and words[0][0].get("status") != status
            and not call.all("tool.deferred")
        ):
            yield "result in time, but timed out"


def _count(conversations, calls):
    seen = Counter()
    for conversation in conversations:
        seen["turns"] += len(conversation.sent("message"))
        seen.update(event["type"] for event in conversation.all(*_COUNTED))
        for event in conversation.events:
            seen["steps on the fallback"] += event.get("model") == "spare"
            seen["approvals by a rule's group"] += bool(event.get("approvers"))
    for call in calls:
        finished, called = call.all("tool.finished"), call.all("tool.called")
        seen.update(f"calls {event['status']}" for event in finished)
        seen.update({"side effects": call.effects, "crashes of read-only calls": call.crashes})
        for event in called:
            seen["sub-agents"] += event.get("executor") == ""
            seen["side effects in sub-agents"] += call.effects * ("parent_call_id" in event)
        if call.got("deferred_result") and not call.all("tool.deferred"):
            seen["results ahead of their deferral"] += 1
        if call.ended_by_cancel and call.all("tool.backgrounded"):
            seen["cancelled background calls"] += 1
    return seen
