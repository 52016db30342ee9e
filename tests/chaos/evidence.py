"""Sorts the records of a run, and the tools' log, by conversation and by call."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

TERMINAL = ("turn.completed", "turn.failed", "turn.cancelled")
OUTSIDER = "outsider"
"""An approver who is in no group."""
_OF_HOOKS = re.compile(r"~(?:message|task|result|reply)|_hooked")


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()


@dataclass
class Conversation:
    client: str = ""
    requests: list = field(default_factory=list)
    events: list = field(default_factory=list)

    def all(self, *kinds):
        return [event for event in self.events if event["type"] in kinds]

    def sent(self, kind):
        """By id. Of those that were repeated, the first."""
        found = {}
        for each in self.requests:
            if each.get("type", "message") == kind:
                found.setdefault(each["request_id"], each)
        return found

    def turns(self):
        """The ids of those that are owed: one for each message, and for each background call."""
        told = [f"after-{event['call_id']}" for event in self.all("tool.backgrounded")]
        return [*self.sent("message"), *told]


@dataclass
class Call:
    """All that bears one call's id."""

    events: list = field(default_factory=list)
    dispatches: list = field(default_factory=list)
    answers: list = field(default_factory=list)
    """The records of its client and its executor's topic, each with when it was seen."""
    effects: int = 0
    crashes: int = 0
    ended_by_cancel: bool = False

    def is_withheld(self, event):
        """A cancel came while a hook had the result, of which only the status is left."""
        is_its_end = self.ended_by_cancel and event["type"] == "tool.finished"
        return is_its_end and event["content"].startswith("[The text was withheld.")

    def all(self, *kinds):
        return [event for event in self.events if event["type"] in kinds]

    def got(self, *kinds):
        """A client's `result` is a `client_result` here."""
        return [(value, seen_at) for kind, value, seen_at in self.answers if kind in kinds]


def _plain(value):
    """As it would be with no hooks: without marks, and with the usual agents."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return _OF_HOOKS.sub("", value) if isinstance(value, str) else value


def gather(topics, runs):
    conversations, calls = defaultdict(Conversation), defaultdict(Call)
    for topic, records in topics.items():
        _, kind, owner = topic.split(".")
        for written, seen_at in records:
            if (value := _plain(written)).get("by") == OUTSIDER:
                continue
            if kind in ("requests", "events"):
                conversation = conversations[owner, value["conversation_id"]]
                conversation.client = owner
                getattr(conversation, kind).append(value)
            call_id = value.get("call_id") or value.get("handle", "").partition(".")[0]
            if not call_id or value["type"] in ("withdrawal", "request.rejected", "turn.started"):
                continue
            call = calls[call_id]
            if (kind, value["type"]) == ("requests", "result"):
                call.answers.append(("client_result", value, seen_at))
            elif kind in ("requests", "results"):
                call.answers.append((value["type"], value, seen_at))
            else:
                (call.events if kind == "events" else call.dispatches).append(value)
    for call_id, _, kind in runs:
        calls[call_id].effects += kind == "effect"
        calls[call_id].crashes += kind == "crash"
    for conversation in conversations.values():
        # What one decision publishes has one time.
        moments = {_moment(event) for event in conversation.all("turn.cancelled")}
        cancels = conversation.sent("cancel")
        for event in conversation.all("tool.finished"):
            if _moment(event) in moments or event.get("decision_id") in cancels:
                calls[event["call_id"]].ended_by_cancel = True
    return conversations, calls


def _moment(event):
    return event["request_id"], event["time"]


def came_in_time(answers, questions):
    """Whether the first answer could be read before the first question expired."""
    return bool(answers and questions) and answers[0][1] < seconds(questions[0]["expires_at"])
