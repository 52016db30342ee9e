"""Turns a decision into bytes.

An input takes effect whole or not at all, so all is encoded and measured before any is kept.
"""

from typing import assert_never

from msgspec import Struct

from turnwire_generator.commit.outbox import Outbox, Outgoing
from turnwire_generator.conversation import Address, Conversation, commands
from turnwire_generator.pictures import images_of
from turnwire_generator.state import formats
from turnwire_generator.state.cache import ERASURE
from turnwire_generator.state.store import Slots, Store, Writes, differences

_UNHURRIED = frozenset(
    {"turn.started", "step.finished", "tool.called", "tool.finished", "agent.changed"}
)
"""The events that no one waits for, which are held for the next commit."""


class TooLargeError(Exception):
    """A record would not fit its topic."""


class Changes(Struct):
    after: Conversation
    writes: Writes
    records: list[Outgoing]
    for_the_model: list[commands.ModelCommand]
    observed: list[commands.Note]
    shared: Slots
    erases: bool = False
    is_awaited: bool = False
    size: int = 0
    """Of the writes and records together, in bytes."""


def encode_changes(
    address: Address,
    before: Conversation,
    after: Conversation,
    decided: list[commands.Command],
    store: Store,
    outbox: Outbox,
) -> Changes:
    changes = Changes(after, {}, [], [], [], {})
    writes, records = changes.writes, changes.records
    for command in decided:
        if isinstance(command, commands.Publish):
            records.append(outbox.event(address.client, command))
            changes.observed.append(command)
            changes.is_awaited |= command.event.type not in _UNHURRIED
        elif isinstance(command, commands.Remember):
            message = command.message
            if images_of(message):
                message, images = store.apart_from_images(address, message)
                writes |= images
            slot = formats.message_slot(command.thread, command.index)
            writes[slot] = formats.encode_message(message)
        elif isinstance(command, commands.ModelCommand):
            changes.for_the_model.append(command)
        elif isinstance(command, commands.Share):
            changes.shared |= store.unshared(address.client, command.setup)
        elif isinstance(command, commands.Dispatch):
            records += outbox.call(command)
            changes.is_awaited = True
        elif isinstance(command, commands.MarkSeen):
            outcome = command.outcome.encode() if command.outcome else formats.NO_OUTCOME
            writes[formats.seen_slot(command.request_id)] = outcome
        elif isinstance(command, commands.StoreQueued):
            slot = formats.numbered("request", command.number)
            writes[slot] = formats.encode_arrival(address, command.arrival)
        elif isinstance(command, commands.Forward):
            target = Address(address.client, command.conversation_id)
            records.append(outbox.forward(target, command.arrival))
            changes.is_awaited = True
        elif isinstance(command, commands.Forget):
            writes |= store.erasure(address, writes)
            changes.erases = True
        elif isinstance(command, commands.Note):
            changes.observed.append(command)
        else:
            assert_never(command)
    if after is not before:
        writes |= differences(before, after)
    if changes.erases:
        writes[ERASURE] = None  # Last, so that a restore has applied all the rest by then.
    sizes = [*map(len, filter(None, writes.values())), *[len(record.value) for record in records]]
    sizes += map(len, changes.shared.values())
    changes.size, limit = sum(sizes), outbox.limit.bytes
    if changes.size > limit and max(sizes) > limit:
        raise TooLargeError(outbox.limit.problem(max(sizes)))
    return changes
