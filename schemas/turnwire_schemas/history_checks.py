"""Whether a conversation's entries and its head make a history that a model can be sent."""

from collections.abc import Container, Iterator

from turnwire_schemas.history import SUMMARIES, Entry, Head
from turnwire_schemas.limits import json_problem

_Thread = dict[int, Entry]


def history_problem(head: Head, entries: list[Entry], setups: Container[str]) -> str | None:
    return next(_problems(head, entries, setups), None)


def _problems(head: Head, entries: list[Entry], setups: Container[str]) -> Iterator[str]:
    threads: dict[str, _Thread] = {"": {}}
    for entry in entries:
        thread, name = threads.setdefault(entry.thread, {}), _name(entry.thread, entry.index)
        if entry.index <= next(reversed(thread), -1):
            yield f"{name} is repeated or out of order"
        if (entry.role == "summary") != (entry.thread == SUMMARIES):
            yield f"{name}: summaries, and nothing else, belong in the thread {SUMMARIES!r}"
        if entry.calls and entry.role != "assistant":
            yield f"{name} has calls, and is not the assistant's"
        if entry.step and entry.step.setup not in setups:
            yield f"{name} names the setup {entry.step.setup!r}, which no earlier line holds"
        if flaw := next(filter(None, [json_problem(call.arguments) for call in entry.calls]), None):
            yield f"{name} has arguments that cannot be stored: {flaw}"
        thread[entry.index] = entry
    summaries = threads.pop(SUMMARIES, {})
    made = {call.id for entry in entries for call in entry.calls}
    for call in head.open_calls:
        if call.index is not None and call.thread not in threads:
            yield f"the open call {call.id!r} is of a thread that has no entries"
    for name, thread in threads.items():
        if name and name not in made:
            yield f"no call has the id of the thread {name!r}"
        kept = {c.index: c.id for c in head.open_calls if c.thread == name and c.index is not None}
        length = max([*thread, *kept], default=-1) + 1
        if not name and length != head.length:
            yield f"head.length is {head.length}, and its history has {length} places"
        yield from _gaps(name, thread, kept, length)
    window = head.window
    if max([window.summarized, window.preamble, window.start, *summaries]) > head.length:
        yield "its window or a summary reaches past the end of its history"
    if window.summarized and window.summarized not in summaries:
        yield f"head.window names the summary {window.summarized}, which is missing"


def _gaps(name: str, thread: _Thread, kept: dict[int, str], length: int) -> Iterator[str]:
    """Each call is followed by its result, or by the place that is `kept` for it."""
    due: list[str] = []
    for index in range(length):
        entry = thread.get(index)
        if (entry is None) == (index not in kept):
            yield f"{_name(name, index)} is {'the place of an open call' if entry else 'missing'}"
        answered = entry.call_id if entry and entry.role == "tool" else kept.get(index)
        wanted = due.pop() if due else None
        if answered != wanted:
            what = "a result that no call asked for"
            yield f"{_name(name, index)} is {f'not the result of {wanted!r}' if wanted else what}"
        if entry and entry.calls:
            due = [call.id for call in reversed(entry.calls)]
    if due:
        yield f"the call {due[-1]!r} has no result"


def _name(thread: str, index: int) -> str:
    return f"entry {index} of the thread {thread!r}" if thread else f"entry {index}"
