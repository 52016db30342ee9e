"""The agents of the fault suite, and what its messages have their model do."""

import json
import re

from tests.chaos.hooks import HOOKED_CLIENT, marked
from tests.rig.script import follow_plan, plan, questions
from turnwire_ops.testing import call

APPROVAL_TIMEOUT_S = 4
CLIENT_TIMEOUT_S = 3
_OVER_THE_LIMIT = {
    "tool": "kit.pay",
    "when": "sum(calls.filter(c, c.tool == 'pay').map(c, c.args.amount) + [args.amount]) > 100",
    "approvers": "finance",
}
_HOOKS = {kind: [f"guard.{kind}"] for kind in ("message", "result", "reply")}
_AGENT = {
    "model": ["m", "spare"],
    "tools": ["kit.*"],
    "approval_timeout_s": APPROVAL_TIMEOUT_S,
    "client_timeout_s": CLIENT_TIMEOUT_S,
    "require_approval": [_OVER_THE_LIMIT],
}
_UNHOOKED = {
    "helper": _AGENT | {"delegates": ["scout"], "handoffs": ["deputy"]},
    "deputy": _AGENT
    | {
        "delegates": ["scout"],
        "handoffs": ["helper"],
        "require_approval": ["kit.charge", _OVER_THE_LIMIT],
        "background_after_s": 0.3,
    },
    "scout": _AGENT | {"delegates": ["digger"]},
    "digger": _AGENT,
}


def _hooked(text):
    """Name each agent's twin, which has hooks."""
    return re.sub(f"({'|'.join(_UNHOOKED)})", r"\1_hooked", text)


AGENTS = _UNHOOKED | {
    name: agent | {"hooks": _HOOKS}
    for name, agent in json.loads(_hooked(json.dumps(_UNHOOKED))).items()
}
ASK_USER = {"name": "ask_user", "parameters": {"type": "object"}}

_PLAIN = [
    [],
    [["look"]],
    [["charge"]],
    [["charge", "look_quickly"]],
    [["look"], ["charge"]],
    [["look_quickly"]],
    [["charge_quickly"], ["charge_quickly"]],  # If the first is in doubt, the second must ask.
    [["refund"]],
    [["refund", "charge_quickly"]],
    [["pay"], ["pay"]],
]
"""The tools of each step. A pair is a sub-agent, with its own steps."""
_WAITING = [
    [[("scout", [["charge_quickly"]]), ("scout", [["refund"]])]],
    [[("scout", [[("digger", [["charge", "wire"]])]])]],
    [[("scout", [["pay"]])], ["pay"]],
    [["ask_user"]],
    [["ask_user", "charge"]],
    [["wire"]],
    [["wire_or_assume", "poll"]],
    [["wire_at_once"]],
    [["remind"]],
    [["transfer_to_deputy"], ["charge"]],
    [["transfer_to_deputy"], ["wire"], ["wire"]],  # If the first is pending, the second must ask.
    [["transfer_to_deputy"], [("scout", [["refund"]])], ["transfer_to_helper"]],
]
_WAITING_SHARE = 0.3


def first_agent(client):
    return _hooked("helper") if client == HOOKED_CLIENT else "helper"


def draw(random, labels, mark):
    """A message's fields. Each call takes one of `labels`, and each text has the client's mark."""
    steps = random.choice(_WAITING if random.random() < _WAITING_SHARE else _PLAIN)
    seconds, delay_s = random.choice([0, 0.05, 0.5]), random.choice([0, 0.1])

    def write(steps, tag):
        return plan(*([make(tool) for tool in step] for step in steps), delay_s=delay_s, tag=tag)

    def make(tool):
        if isinstance(tool, tuple):
            return call(tool[0], task=write(tool[1], next(labels)))
        if tool.startswith("transfer_to_"):
            return call(tool)
        amount = {"amount": random.choice([40, 60, 150])} if tool == "pay" else {}
        return call(tool, label=next(labels), seconds=seconds, **amount)

    content = write(steps, mark)
    if mark == f"@{HOOKED_CLIENT}":
        content = _hooked(content)
    message = {"content": marked(content, "message"), "stream": random.random() < 0.1}
    return message | ({"client_tools": [ASK_USER]} if "ask_user" in content else {})


class Script:
    """Follows the plan, or repeats how a background call has ended."""

    def __init__(self):
        self.suspect_prompts = []
        """Those in which a text may have a mark. All would not fit in memory."""

    async def __call__(self, body):
        texts = [str(message["content"]) for message in body["messages"]]
        if any("~" in text for text in texts):
            self.suspect_prompts.append(texts)
            body = json.loads(re.sub(r"~\w+", "", json.dumps(body)))
        asked = questions(body)
        if asked[-1].startswith("[SYSTEM NOTE] The background call"):
            reply = json.dumps({"heard": asked[-1], "turns": len(asked), "tag": ""})
        else:
            reply = await follow_plan(body)
        if isinstance(reply, str):
            return marked(reply, "reply", whose=asked[0])
        return [
            call(each.tool, task=marked(each.arguments["task"], "task"))
            if "task" in each.arguments
            else each
            for each in reply
        ]
