"""A model that follows the plan in the user's message, and so keeps no state of its own."""

import asyncio
import json

from turnwire_ops.testing import Call

_ASIDES = ("[SYSTEM NOTE] The outcome", "(Noted.)", "(No reply.)")
"""What a late result adds to a prompt. It is neither a message of the user's nor a step."""


def plan(*steps, delay_s=0, tag=""):
    """A message that makes the model take `steps`, each a call or a list of them, then report."""
    groups = [step if isinstance(step, list) else [step] for step in steps]
    calls = [[[each.tool, each.arguments] for each in group] for group in groups]
    return json.dumps({"steps": calls, "delay_s": delay_s, "tag": tag})


def _messages(body):
    return [each for each in body["messages"] if not str(each.get("content")).startswith(_ASIDES)]


def questions(body):
    """What began each turn that the model sees."""
    return [each["content"] for each in _messages(body) if each["role"] == "user"]


async def follow_plan(body):
    """The report is JSON: this turn's results, and how many user messages the model has seen."""
    messages = _messages(body)
    asked = [number for number, message in enumerate(messages) if message["role"] == "user"]
    content, since = messages[asked[-1]]["content"], messages[asked[-1] + 1 :]
    if not str(content).startswith('{"steps"'):
        return f"You said: {str(content)[:200]}"
    wanted = json.loads(content)
    if wanted["delay_s"]:
        await asyncio.sleep(wanted["delay_s"])
    step = sum(message["role"] == "assistant" for message in since)
    if step < len(wanted["steps"]):
        return [Call(*each) for each in wanted["steps"][step]]
    results = [message["content"][-200:] for message in since if message["role"] == "tool"]
    return json.dumps({"results": results, "turns": len(asked), "tag": wanted["tag"]})
