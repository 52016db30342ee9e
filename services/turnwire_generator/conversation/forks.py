"""The source's side of a fork: it sends the new conversation a copy, and does not change."""

from collections.abc import Iterator
from functools import partial

from turnwire_generator.conversation import portable
from turnwire_generator.conversation.commands import Forward
from turnwire_generator.conversation.fitting import opens_turn
from turnwire_generator.conversation.inputs import ForkPart, RequestArrived
from turnwire_generator.conversation.state import MAIN
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.prompt import AssistantMessage, Correction, StoredMessage, UserMessage
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.history import SUMMARIES, Entry, Head, Setup, Window
from turnwire_schemas.parts import parts_of
from turnwire_schemas.requests import Fork


class _CannotForkError(Exception):
    pass


def send_copy(t: Transition, ticket: Ticket, fork: Fork) -> None:
    try:
        parts = [*_parts(t, fork)]
    except _CannotForkError as cause:
        error = Error.of(ErrorCode.NOT_APPLICABLE, str(cause))
        parts = [ForkPart(conversation_id=fork.conversation_id, fork=fork, error=error)]
    t.commands += [Forward(fork.conversation_id, RequestArrived(ticket, part)) for part in parts]


def _parts(t: Transition, fork: Fork) -> Iterator[ForkPart]:
    stored = [*t.world.archive.everything(t.address)]
    end = _end(t, {index: each for thread, index, each in stored if thread == MAIN}, fork.through)
    load = partial(t.world.archive.image, t.address)
    entries = _kept([portable.entry_of(*each, load) for each in stored], end)
    ids = dict.fromkeys(entry.step.setup for entry in entries if entry.step)
    setups = {
        each: found for each in ids if (found := t.world.archive.setup(t.address.client, each))
    }
    head = _head(t, entries, setups, end)
    for contents in parts_of(setups.values(), entries, head, t.world.config.kafka.limits):
        yield ForkPart(conversation_id=fork.conversation_id, fork=fork, **contents)


def _end(t: Transition, history: dict[int, StoredMessage], through: str | None) -> int:
    """The first message that the fork does not get."""
    conversation = t.conversation
    if conversation.incoming or not conversation.length:
        raise _CannotForkError("source: this conversation holds nothing yet, or was erased.")
    if through is None:
        starts = [index for index, message in history.items() if opens_turn(message)]
        if end := starts[-1] if conversation.turn else conversation.length:
            return end
        raise _CannotForkError("source: its only turn has not ended.")
    has_begun = False
    for index, message in history.items():
        if isinstance(message, UserMessage | Correction) and message.turn:
            has_begun = has_begun or message.turn.request_id == through
        elif has_begun and _ends_turn(message):
            return index + 1
    raise _CannotForkError(
        "through: that turn has not ended."
        if has_begun
        else "through: the source has no such turn. Those stored in format version 1 have no ids."
    )


def _ends_turn(message: StoredMessage) -> bool:
    if not isinstance(message, AssistantMessage) or message.calls:
        return False
    return message.failed or message.step is not None


def _kept(entries: list[Entry], end: int) -> list[Entry]:
    """The history up to `end`, with its summaries and its sub-agents' histories."""
    threads: dict[str, list[Entry]] = {}
    for entry in entries:
        threads.setdefault(entry.thread, []).append(entry)
    kept = [entry for entry in threads.pop(MAIN) if entry.index < end]
    kept += [entry for entry in threads.pop(SUMMARIES, ()) if entry.index <= end]
    for entry in kept:  # It grows, by one level of sub-agents after another.
        for call in entry.calls:
            kept += threads.pop(call.id, ())
    return kept


def _head(t: Transition, entries: list[Entry], setups: dict[str, Setup], end: int) -> Head:
    head = portable.head_of(t.conversation)
    window, agent = head.window, head.agent
    if end < head.length:
        summarized = max([e.index for e in entries if e.thread == SUMMARIES], default=0)
        window = Window(summarized=summarized, preamble=min(window.preamble, end))
        steps = [e.step for e in entries if e.thread == MAIN and e.step and e.step.setup in setups]
        agent = agent and (setups[steps[-1].setup].agent if steps else "")
    made = {call.id for entry in entries for call in entry.calls}
    return Head(
        user=head.user,
        agent=agent,
        ttl_s=head.ttl_s,
        length=end,
        window=window,
        open_calls=[call for call in head.open_calls if call.id in made],
        unknown_outcomes=head.unknown_outcomes,
    )
