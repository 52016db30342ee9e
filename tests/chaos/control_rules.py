"""The checker's rules for hooks and approval rules."""

import json
import re
from collections import Counter

LIMIT = 100
"""What a turn may `pay` in all, with its sub-agents, before `finance` has to approve."""
_UNHOOKED = re.compile(r"~(message|result|reply)")
"""A task's mark is not among them: it is also an argument, which hooks leave as it is."""


def unhooked(topics, prompts):
    """Each text has a mark until its hook has taken it off."""
    for topic, records in topics.items():
        if (kind := topic.split(".")[1]) in ("events", "tokens"):
            for value, _ in records:
                if found := _UNHOOKED.search(json.dumps(value)):
                    place = f"{value['conversation_id']}/{value['request_id']}/{value['type']}"
                    yield f"unhooked {found[1]} in {kind}", place
    for texts in prompts:
        for text in texts:
            if found := _UNHOOKED.search(text):
                yield f"unhooked {found[1]} in a prompt", text[-80:]
            elif text.endswith("~task"):
                yield "unhooked task in a prompt", text[-80:]


def limit(conversation):
    """A payment that takes its turn past the limit is put to `finance` first."""
    paid, amounts, asked = Counter(), {}, set()
    for event in conversation.events:
        kind, request_id, call_id = event["type"], event["request_id"], event.get("call_id")
        if event.get("tool") != "pay":
            continue
        if kind == "approval.requested" and event.get("approvers") == ["finance"]:
            asked.add(call_id)
        elif kind == "tool.called":
            amounts[call_id] = event["arguments"]["amount"]
            if paid[request_id] + amounts[call_id] > LIMIT and call_id not in asked:
                yield "rule ignored", request_id
        elif kind == "tool.finished" and event["status"] in ("ok", "outcome_unknown"):
            paid[request_id] += amounts.get(call_id, 0)
