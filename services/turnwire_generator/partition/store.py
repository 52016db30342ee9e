"""One partition's conversations, committed or not.

A read sees three layers: writes that wait for the next transaction, those of the transaction under
way, and the cache. Every change is in one of them, so a decoded conversation can always be dropped.
"""

import math
from collections import OrderedDict
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from turnwire_generator.conversation import Address, Conversation, Seen
from turnwire_generator.conversation.inputs import RequestArrived
from turnwire_generator.conversation.state import Doubt, Queued
from turnwire_generator.partition import formats
from turnwire_generator.partition.cache import Cache, Kind
from turnwire_generator.partition.formats import conversation_key, encode, numbered
from turnwire_generator.prompt import StoredMessage

Writes = dict[str, bytes | None]
"""One conversation's changed slots. None deletes."""

_KEPT_DECODED = 512

_decode_head = msgspec.json.Decoder(Conversation).decode
_decode_doubts = msgspec.json.Decoder(tuple[Doubt, ...]).decode
_decode_queued = msgspec.json.Decoder(Queued).decode
_decode_messages = msgspec.json.Decoder(list[StoredMessage]).decode


class Store:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._waiting: dict[bytes, Writes] = {}
        self._committing: dict[bytes, Writes] = {}
        self._decoded: OrderedDict[Address, Conversation] = OrderedDict()

    def conversation(self, address: Address) -> Conversation:
        if (known := self._decoded.get(address)) is not None:
            return known
        slots = self._read(address, "", "m")
        if not slots:
            return Conversation()
        head, doubts = _decode_head(slots.pop("head")), _decode_doubts(slots.pop("doubts", b"[]"))
        return replace(head, doubts=doubts, queue=tuple(map(_decode_queued, slots.values())))

    def messages(self, address: Address, start: int) -> list[StoredMessage]:
        values = self._read(address, numbered("message", start), "message/").values()
        return _decode_messages(b"[%b]" % b",".join(values))

    def shelved(self, address: Address, number: int) -> RequestArrived:
        slot = numbered("request", number)
        return formats.decode_arrival(self._read(address, slot, f"{slot}.")[slot])[1]

    def seen(self, address: Address, request_id: str) -> Seen | None:
        slot = formats.seen_slot(request_id)
        value = self._read(address, slot, f"{slot}.").get(slot)
        return formats.decode_seen(value) if value else None

    def erasure(self, address: Address, pending: Writes) -> Writes:
        """The writes that leave only `seq` and hashed request ids."""
        slots = [*self._read(address, "message.", "seen/"), *pending]
        return {slot: formats.NO_OUTCOME if slot.startswith("seen.") else None for slot in slots}

    def write(self, address: Address, conversation: Conversation, writes: Writes) -> None:
        self._waiting.setdefault(conversation_key(address), {}).update(writes)
        self._decoded[address] = conversation
        self._decoded.move_to_end(address)
        if len(self._decoded) > _KEPT_DECODED:
            self._decoded.popitem(last=False)

    def open_conversations(self) -> Iterator[Address]:
        for key, _ in self._cache.oldest(Kind.OPEN_HEAD, math.inf, -1):
            yield formats.address_of(key)

    def idle_since(self, before: float, limit: int) -> list[Address]:
        return [formats.address_of(key) for key, _ in self._aged(Kind.IDLE_HEAD, before, limit)]

    def forget_seen(self, before: float, limit: int) -> bool:
        """Return whether there were any request ids that old."""
        aged = self._aged(Kind.SEEN, before, limit)
        for key, slot in aged:
            self._waiting.setdefault(key, {})[slot] = None
        return bool(aged)

    def begin_commit(self) -> list[tuple[bytes, bytes | None]]:
        """Return the keys and values for the state topic."""
        self._committing, self._waiting = self._waiting, {}
        return [
            (b"%b/%b" % (slot.encode(), key), value)
            for key, writes in self._committing.items()
            for slot, value in writes.items()
        ]

    def end_commit(self, now: float) -> None:
        self._cache.write(
            (key, slot, value, formats.kind_of(slot, value), now)
            for key, writes in self._committing.items()
            for slot, value in writes.items()
        )
        self._committing = {}

    def _aged(self, kind: Kind, before: float, limit: int) -> list[tuple[bytes, str]]:
        """The cache's word counts only for slots that have no newer write."""
        layers = (self._waiting, self._committing)
        rows = self._cache.oldest(kind, before, limit)
        return [row for row in rows if not any(row[1] in each.get(row[0], ()) for each in layers)]

    def _read(self, address: Address, start: str, end: str) -> dict[str, bytes]:
        """The slots from `start` up to `end`, in order."""
        key = conversation_key(address)
        slots = dict(self._cache.read(key, start, end))
        if not (key in self._waiting or key in self._committing):
            return slots
        merged = slots | self._committing.get(key, {}) | self._waiting.get(key, {})
        wanted = sorted([slot for slot in merged if start <= slot < end])
        return {slot: value for slot in wanted if (value := merged[slot]) is not None}


def differences(before: Conversation, after: Conversation) -> Writes:
    """The writes that store `after`. The queue and the doubts cost bytes only as they change."""
    head = replace(after, queue=(), doubts=()) if after.queue or after.doubts else after
    writes: Writes = {"head": encode(head)}
    if after.doubts != before.doubts:
        writes["doubts"] = encode(after.doubts) if after.doubts else None
    if after.queue is not before.queue:
        old, new = ({queued.number: queued for queued in c.queue} for c in (before, after))
        for number in old.keys() - new.keys():
            writes[numbered("line", number)] = writes[numbered("request", number)] = None
        for number in new.keys() - old.keys():
            writes[numbered("line", number)] = encode(new[number])
    return writes
