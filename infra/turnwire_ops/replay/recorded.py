"""The turns of an exported conversation, and the calls that each agent made in them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from turnwire_generator.conversation.offering import SEARCH
from turnwire_schemas.exports import Exported
from turnwire_schemas.history import Entry, MadeCall, Setup, StepBasis

Threads = dict[str, list[Entry]]


@dataclass(frozen=True, slots=True, eq=False)
class RecordedCall:
    made: MadeCall
    step: int
    """Calls with the same one were made at once."""
    result: Entry | None
    """None if the call was open when it was exported."""


@dataclass(frozen=True, slots=True)
class RecordedTurn:
    number: int
    """Its place among the conversation's turns, from 1."""
    entries: list[Entry]
    """From its first message to its reply."""
    threads: Threads
    """Those of the whole conversation."""
    setups: dict[str, Setup]

    @property
    def ending(self) -> Entry | None:
        """Its reply, or why it has none. None if it was open."""
        last = self.entries[-1]
        return last if last.role == "assistant" and not last.calls else None

    def steps(self, entries: list[Entry] | None = None) -> Iterator[StepBasis]:
        """With those of its sub-agents."""
        for entry in self.entries if entries is None else entries:
            if entry.step:
                yield entry.step
            for call in entry.calls:
                yield from self.steps(self.threads.get(call.id, []))

    def calls(self, entries: list[Entry]) -> list[RecordedCall]:
        """A search for tools is how the model got to a call, and is none itself."""
        results = {entry.call_id: entry for entry in entries if entry.role == "tool"}
        return [
            RecordedCall(call, entry.index, results.get(call.id))
            for entry in entries
            for call in entry.calls
            if call.name != SEARCH.name or self._has_own_search(entry)
        ]

    def _has_own_search(self, entry: Entry) -> bool:
        setup = self.setups.get(entry.step.setup) if entry.step else None
        opening = self.entries[0].turn
        tools = [*(setup.tools if setup else ()), *(opening.client_tools if opening else ())]
        return any(tool.name == SEARCH.name for tool in tools)


def turns_of(exported: Exported) -> Iterator[RecordedTurn]:
    threads: Threads = defaultdict(list)
    for entry in exported.conversation.entries:
        threads[entry.thread].append(entry)
    turns: list[list[Entry]] = []
    has_ended = True
    for entry in threads[""]:
        if entry.role == "user" or entry.opens_turn:
            turns.append([entry])
            has_ended = False
        elif not has_ended:
            turns[-1].append(entry)
            has_ended = _ends(turns[-1][0], entry)
    for number, entries in enumerate(turns, 1):
        yield RecordedTurn(number, entries, threads, exported.setups)


def _ends(first: Entry, entry: Entry) -> bool:
    """An answer that could not be used has no step: the note after it has."""
    is_reply = entry.role == "assistant" and not entry.calls
    return is_reply and (entry.failed or entry.step is not None or first.turn is None)
