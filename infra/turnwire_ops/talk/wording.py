"""Puts a call into words for the person who decides on it. None of it is shortened or hidden."""

import json
from datetime import datetime

from turnwire_ops.terminal import spelled
from turnwire_schemas.base import JsonObject
from turnwire_schemas.events import (
    ApprovalRequested,
    StepEvent,
    ToolCalled,
    ToolFinished,
    ToolRequested,
)
from turnwire_schemas.repeats import EarlierCall

_RESULT_CHARS = 300


def asker(event: StepEvent) -> str:
    """Names a sub-agent, before what it does."""
    return f"[{spelled(event.agent)}] " if event.agent else ""


def clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M %Z}"


def signature(call: ApprovalRequested | ToolCalled | ToolRequested) -> str:
    return f"{spelled(call.tool)}({exact(call.arguments)})"


def all_of(call: ApprovalRequested) -> str:
    """All that the tool will get."""
    if call.context is None:
        return f"{signature(call)} with a context that was not recorded"
    return signature(call) + (f" with context {exact(call.context)}" if call.context else "")


def warning(earlier: EarlierCall | None) -> str | None:
    if earlier is None:
        return None
    given = "" if earlier.arguments is None else f", with {exact(earlier.arguments)},"
    subject = f"An earlier call of this tool{given}"
    if earlier.status == "pending":
        return f"{subject} is still pending in the background. Approving could do it twice."
    if earlier.content is None:
        return f"{subject} may have gone through. Approving could do it twice."
    result = spelled(earlier.content[:_RESULT_CHARS]) + "…" * (len(earlier.content) > _RESULT_CHARS)
    if earlier.status == "ok":
        when = "in the background" if earlier.in_background else "after all"
        return f"{subject} went through {when}. Approving does it again. Its result: {result}"
    past = "was in the background" if earlier.in_background else "had an unknown outcome"
    return f"{subject} {past}, and has since ended as {earlier.status}: {result}"


def fate(call: ApprovalRequested, ending: ToolCalled | ToolFinished) -> str:
    """How a call's wait ended, and who ended it."""
    by = f" by {spelled(ending.decided_by)}" if ending.decided_by else ""
    if isinstance(ending, ToolCalled):
        is_edited = signature(ending) != signature(call)
        return f"The call was approved{by}" + (f" as {signature(ending)}." if is_edited else ".")
    if ending.status == "rejected":
        return f"The call was rejected{by}. {ending.content}"
    approved = f"was approved{by}, but " if by else ""
    return f"The call {approved}ended as {ending.status}. {ending.content}"


def exact(value: JsonObject) -> str:
    return spelled(json.dumps(value, ensure_ascii=False))
