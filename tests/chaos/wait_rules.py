"""The checker's rules for sub-agents, handoffs, schedules, and calls that others answer later."""

from collections import Counter

from tests.chaos.evidence import came_in_time, seconds

FIRST_AGENT = "helper"
STRICT_AGENT, ITS_RULE = "deputy", "charge"
"""This agent needs approval for this tool, though the tool declares none."""


def sub_agents(conversation):
    """Each works while its call is open, from a fresh history, and its reply ends that call."""
    running, in_background = {}, set()
    for event in conversation.events:
        kind, call_id, parent = event["type"], event.get("call_id"), event.get("parent_call_id")
        is_inside = parent in running and running[parent]["tool"] == event.get("agent")
        may_be_late = kind in ("tool.late_result", "hook.delayed", "hook.ended")
        if parent and not (is_inside or call_id in in_background or may_be_late):
            yield "outside its sub-agent", event["request_id"]
        if kind == "tool.backgrounded":
            in_background.add(call_id)
        elif kind == "tool.called" and event.get("executor") == "":
            running[call_id] = event
        elif kind == "tool.finished" and (called := running.pop(call_id, None)):
            tag = called["arguments"]["task"].rpartition('"tag": ')[2]
            is_its_reply = event["content"].endswith(f'"turns": 1, "tag": {tag}')
            if event["status"] != "cancelled" and not is_its_reply:
                yield "not the sub-agent's reply", event["request_id"]


def usage(conversation):
    """A turn's usage is that of all its steps, at any depth."""
    spent = Counter()
    for event in conversation.all("step.finished"):
        spent[event["request_id"]] += event["usage"]["output_tokens"]
    for event in conversation.all("turn.completed"):
        if event["usage"]["output_tokens"] != spent[event["request_id"]]:
            yield "wrong usage", event["request_id"]


def handoffs(conversation):
    """A handoff lasts, and the new agent's rules hold from its first step."""
    agent, asked = FIRST_AGENT, set()
    for event in conversation.events:
        kind = event["type"]
        if kind == "agent.changed":
            agent = event["agent"]
        elif kind == "turn.started" and not event.get("call_id") and event["agent"] != agent:
            yield "handoff forgotten", event["request_id"]
        elif kind == "approval.requested":
            asked.add(event["call_id"])
        elif kind == "tool.called" and event["call_id"] not in asked:
            caller = event.get("agent", agent)
            if (caller, event["tool"]) == (STRICT_AGENT, ITS_RULE):
                yield "rule ignored after a handoff", event["request_id"]


def schedule(conversation):
    messages = conversation.sent("message")
    for event in conversation.all("turn.started"):
        due = messages.get(event["request_id"], {}).get("not_before")
        if due and seconds(event["time"]) < seconds(due):
            yield "started early", event["request_id"]


def telling(conversation):
    """The turn that tells of a background call follows its end. Its reply repeats what it heard."""
    statuses = {}
    for event in conversation.events:
        kind, request_id = event["type"], event["request_id"]
        if kind == "tool.finished":
            statuses[f"after-{event['call_id']}"] = event["status"]
        elif request_id.startswith("after-") and kind == "turn.completed":
            status = statuses.get(request_id)
            if f"Its status is {status}," not in event["content"]:
                yield "told wrongly", request_id


def receipts(conversation):
    """A client's result, or its cancel of a call, either decides the call or is rejected."""
    times = Counter(event.get("decision_id") for event in conversation.all("tool.finished"))
    times.update(event["request_id"] for event in conversation.all("request.rejected"))
    for request_id, request in (conversation.sent("result") | conversation.sent("cancel")).items():
        if request.get("call_id") and times[request_id] != 1:
            yield "answer with no single receipt", request_id


def client_call(call):
    """The first answer counts, if it came in time."""
    asked, answers = call.all("tool.requested"), call.got("client_result")
    for finished in call.all("tool.finished") if asked and not call.ended_by_cancel else ():
        if finished["status"] == "ok":
            if not answers or finished["content"] != answers[0][0]["content"]:
                yield "not the client's first answer"
        elif came_in_time(answers, asked):
            yield "client's answer in time, but timed out"
        elif seconds(finished["time"]) < seconds(asked[0]["expires_at"]):
            yield "expired early"


def deferred_call(call):
    """The first result ends it if it came in time, and is a late result if not."""
    deferred, results = call.all("tool.deferred"), call.got("deferred_result")
    contents = [value["content"] for value, _ in results]
    for event in call.all("tool.finished", "tool.late_result"):
        if event["content"] in contents and event["content"] != contents[0]:
            yield "not the first deferred result"
    for finished in call.all("tool.finished") if deferred else ():
        is_its_result = finished["content"] in contents or call.is_withheld(finished)
        if is_its_result or finished["status"] == "error":
            continue
        if results and not call.all("tool.late_result"):
            yield "late result not published"
        if call.ended_by_cancel:
            continue
        defaults = [value.get("default") for value, _ in call.got("deferral")]
        if came_in_time(results, deferred):
            yield "deferred result in time, but expired"
        elif seconds(finished["time"]) < seconds(deferred[0]["expires_at"]):
            yield "expired early"
        elif any(defaults) and finished["status"] != "ok":
            yield "default ignored"


OF_A_CONVERSATION = (sub_agents, usage, handoffs, schedule, telling, receipts)
OF_A_CALL = (client_call, deferred_call)
