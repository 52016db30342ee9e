"""One partition's conversations, committed or not.

A read sees the recent writes over the cache. Every change is in one of the two, so a decoded
conversation can always be dropped. Recent writes go to the cache in bulk, as many are soon
replaced, and never while a transaction that saves it is under way: once that is committed, so is
all that the cache holds.
"""

import heapq
import math
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from functools import partial

import msgspec

from turnwire_generator.conversation import Address, Conversation, Seen
from turnwire_generator.conversation.inputs import RequestArrived
from turnwire_generator.conversation.screening import Screening
from turnwire_generator.conversation.state import Queued, Thread, UnknownOutcome
from turnwire_generator.pictures import changed, images_of
from turnwire_generator.prompt import StoredMessage
from turnwire_generator.state import formats, migrations, setups
from turnwire_generator.state.cache import Cache, Kind
from turnwire_generator.state.formats import conversation_key, encode, numbered
from turnwire_generator.state.histories import Histories, decode_messages
from turnwire_generator.state.listing import Listing
from turnwire_generator.values import Value, replace
from turnwire_schemas.history import Setup

Slots = dict[str, bytes]
Writes = dict[str, bytes | None]
"""One conversation's changed slots. None deletes."""

_KEPT_DECODED = 512
_LONG_HISTORY = 16
_MAX_RECENT_BYTES = 256 * 1024
_SLOT_BYTES = 200
"""What a slot takes in memory beside its value."""
_NEW = Conversation()

_decode_head = msgspec.json.Decoder(Conversation).decode
_decode_unknown = msgspec.json.Decoder(UnknownOutcome).decode
_decode_thread = msgspec.json.Decoder(Thread).decode
_decode_screening = msgspec.json.Decoder(Screening).decode
_decode_queued = msgspec.json.Decoder(Queued).decode
_decode_message = msgspec.json.Decoder(StoredMessage).decode


class Store:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._unsent: dict[Address, Writes] = {}
        self._recent: dict[Address, Writes] = {}
        self._recent_bytes = 0
        self._changed_at: dict[Address, float] = {}
        self._agents: dict[tuple[str, str], str] = {}
        self._decoded: OrderedDict[Address, Conversation] = OrderedDict()
        self._histories = Histories(self._read)
        self._shared: set[tuple[str, str]] = set()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def conversation(self, address: Address, *, to_change: bool = True) -> Conversation:
        """Without `to_change`, one in an older format is not written back, and so stays as idle."""
        if (known := self._decoded.get(address)) is not None:
            return known
        slots = self._read(address, "", "m")
        if not slots:
            return _NEW
        if not formats.is_current(slots["head"]):
            upgraded = migrations.upgrade(self._read(address, "", "~"))
            slots = {slot: value for slot, value in sorted((slots | upgraded).items()) if value}
            if to_change:
                self._change(address, upgraded)
        head = _decode_head(slots["head"])
        unknown = [*map(_decode_unknown, _family(slots, "doubt.").values())]
        waiting = [*map(_decode_queued, _family(slots, "line.").values())]
        return replace(
            head,
            unknown_outcomes=tuple(sorted(unknown, key=lambda each: each.ticket.received_at)),
            queue=tuple([each for each in waiting if not each.is_scheduled]),
            scheduled=tuple([each for each in waiting if each.is_scheduled]),
            threads={name: _decode_thread(v) for name, v in _family(slots, "call.").items()},
            screenings={name: _decode_screening(v) for name, v in _family(slots, "hook.").items()},
            has_waits=False,
        )

    def with_unknown_outcome(self, call_id: str) -> Address | None:
        slot = f"doubt.{call_id}"
        if recent := next((each for each, writes in self._recent.items() if slot in writes), None):
            return recent
        key = self._cache.with_unknown_outcome(slot)
        return formats.address_of(key) if key else None

    def messages(self, address: Address, thread: str, start: int, end: int) -> list[StoredMessage]:
        first, last = formats.message_slot(thread, start), formats.message_slot(thread, end)
        if end - start >= _LONG_HISTORY:
            return self._histories.messages(address, first, last)
        # No message is written before an earlier turn's, so if the first is recent, all are.
        are_recent = self._recent.get(address, {}).get(first)
        return decode_messages(self._read(address, first, last, cached=not are_recent))

    def everything(self, address: Address) -> Iterator[tuple[str, int, StoredMessage]]:
        slots = self._read(address, "message.", "message/") | self._read(address, "run.", "run/")
        for slot, value in slots.items():
            yield *formats.place_of(slot), _decode_message(value)

    def walk(
        self, address: Address, thread: str, first: int | None, *, backwards: bool = False
    ) -> Iterator[tuple[int, StoredMessage, int]]:
        """A thread's messages from `first` on, each with its index and its bytes, images too."""
        start, end = formats.message_slot(thread, 0), formats.message_slot(thread, 0)[:-10] + ":"
        if first is not None:
            slot = formats.message_slot(thread, first)
            start, end = (start, f"{slot}.") if backwards else (slot, end)
        for slot, value in self.slots(address, start, end, backwards=backwards):
            message = _decode_message(value)
            size = len(value) + sum(image.size for image in images_of(message))
            yield formats.place_of(slot)[1], message, size

    def has_thread(self, address: Address, thread: str) -> bool:
        return any(self.slots(address, f"run.{thread}.", f"run.{thread}/"))

    def slots(
        self, address: Address, start: str, end: str, *, backwards: bool = False
    ) -> Iterator[tuple[str, bytes]]:
        """Those from `start` up to `end`, each read as it is taken. A write ends its use."""
        recent = self._recent.get(address, {})
        newer = [(slot, v) for slot, v in recent.items() if start <= slot < end and v]
        cached = self._cache.scan(conversation_key(address), start, end, backwards=backwards)
        older = (each for each in cached if each[0] not in recent)
        return heapq.merge(older, sorted(newer, reverse=backwards), reverse=backwards)

    def image(self, address: Address, image_id: str) -> str:
        """Empty if there is none."""
        return (self._get(address, formats.image_slot(image_id)) or b"").decode()

    def apart_from_images(
        self, address: Address, message: StoredMessage
    ) -> tuple[StoredMessage, Slots]:
        """A new message as it is stored, and the slots of those of its images that are not yet."""
        urls = {formats.image_slot(image.id): image.url for image in images_of(message)}
        new = {slot: url.encode() for slot, url in urls.items() if not self._get(address, slot)}
        return changed(message, lambda image: replace(image, url="")), new

    def setup(self, client: str, setup_id: str) -> Setup | None:
        return setups.decode(setup_id, partial(self._get, Address(client, "")))

    def agent_in(self, client: str, setup_id: str) -> str | None:
        key = client, setup_id
        if key not in self._agents and (setup := self.setup(*key)):
            self._agents[key] = setup.agent
        return self._agents.get(key)

    def unshared(self, client: str, setup: Setup) -> Slots:
        """The slots of a setup that are not stored yet."""
        if (client, setup.id) in self._shared:
            return {}
        shelf = Address(client, "")
        if self._get(shelf, setups.slot_of(setup.id)):
            self._shared.add((client, setup.id))
            return {}
        return {slot: v for slot, v in setups.encode(setup).items() if not self._get(shelf, slot)}

    def share(self, client: str, slots: Slots) -> None:
        self._change(Address(client, ""), {**slots})

    def queued(self, address: Address, number: int) -> RequestArrived:
        return formats.decode_arrival(self._get(address, numbered("request", number)) or b"")[1]

    def seen(self, address: Address, request_id: str) -> Seen | None:
        value = self._get(address, formats.seen_slot(request_id))
        return formats.decode_seen(value) if value else None

    def erasure(self, address: Address, pending: Writes) -> Writes:
        """The writes that leave only `seq` and hashed request ids."""
        slots = [*self._read(address, "message.", "seen/"), *pending]
        return {slot: formats.NO_OUTCOME if slot.startswith("seen.") else None for slot in slots}

    def write(self, address: Address, conversation: Conversation, writes: Writes) -> None:
        self._change(address, writes)
        self._decoded[address] = conversation
        self._decoded.move_to_end(address)
        if len(self._decoded) > _KEPT_DECODED:
            self._decoded.popitem(last=False)

    def open_conversations(self) -> Iterator[Address]:
        for key, _ in self._cache.oldest(Kind.OPEN_HEAD, math.inf, -1):
            yield formats.address_of(key)

    def written_before(self, kind: Kind, before: float, limit: int) -> list[tuple[Address, str]]:
        return self._unchanged(self._cache.oldest(kind, before, limit))

    def expired(self, before: float, limit: int) -> list[tuple[Address, str]]:
        """The heads of conversations that have been idle for their own time to live."""
        return self._unchanged(self._cache.expired(before, limit))

    def delete(self, address: Address, slot: str) -> None:
        self._change(address, {slot: None})
        self._decoded.pop(address, None)

    def begin_commit(self, *, save: bool) -> list[tuple[bytes, bytes | None]]:
        """Return the keys and values for the state topic. With `save`, the cache catches up."""
        records = [
            (b"%b/%b" % (slot.encode(), key), value)
            for key, writes in _by_key(self._unsent)
            for slot, value in writes.items()
        ]
        self._unsent = {}
        self._recent_bytes += sum([_SLOT_BYTES + len(value or b"") for _, value in records])
        if save or self._recent_bytes > _MAX_RECENT_BYTES:
            self._flush()
        return records

    def listing(self) -> Listing:
        """The cache's indexes, with the recent writes. Not while a commit is saving the cache."""
        self._flush()
        return self._cache.listing

    def _flush(self) -> None:
        times = map(self._changed_at.__getitem__, self._recent)
        self._cache.write(
            formats.row(key, slot, value, at)
            for (key, writes), at in zip(_by_key(self._recent), times, strict=True)
            for slot, value in writes.items()
        )
        self._recent, self._changed_at, self._recent_bytes = {}, {}, 0

    def _change(self, address: Address, writes: Writes) -> None:
        self._histories.note_change(address, writes)
        self._unsent.setdefault(address, {}).update(writes)
        self._recent.setdefault(address, {}).update(writes)
        if "head" in writes or address not in self._changed_at:
            self._changed_at[address] = time.time()

    def _unchanged(self, rows: list[tuple[bytes, str]]) -> list[tuple[Address, str]]:
        """The cache's word counts only for slots that have no newer write."""
        slots = [(formats.address_of(key), slot) for key, slot in rows]
        return [each for each in slots if each[1] not in self._recent.get(each[0], ())]

    def _get(self, address: Address, slot: str) -> bytes | None:
        if slot in (recent := self._recent.get(address, {})):
            return recent[slot]
        return self._cache.read(conversation_key(address), slot, f"{slot}.").get(slot)

    def _read(self, address: Address, start: str, end: str, *, cached: bool = True) -> Slots:
        """The slots from `start` up to `end`, in order."""
        slots = self._cache.read(conversation_key(address), start, end) if cached else {}
        if address not in self._recent:
            return slots
        merged = slots | self._recent[address]
        return {
            slot: value
            for slot in sorted(merged)
            if start <= slot < end and (value := merged[slot])
        }


def _by_key(changes: dict[Address, Writes]) -> Iterator[tuple[bytes, Writes]]:
    return zip(map(conversation_key, changes), changes.values(), strict=True)


def _family(slots: Slots, prefix: str) -> Slots:
    return {slot.removeprefix(prefix): v for slot, v in slots.items() if slot.startswith(prefix)}


def differences(before: Conversation, after: Conversation) -> Writes:
    """The writes that store `after`. Its lists cost bytes only as they change."""
    head, has_waits = (
        after,
        bool(after.scheduled or after.threads or after.screenings or after.incoming),
    )
    if has_waits or after.queue or after.unknown_outcomes:
        head = replace(
            after,
            queue=(),
            scheduled=(),
            threads={},
            screenings={},
            unknown_outcomes=(),
            has_waits=has_waits,
        )
    writes: Writes = {"head": encode(head)}
    if after.unknown_outcomes is not before.unknown_outcomes:
        # A copy's have other slots, so that a result by handle finds the original.
        old, new = (
            {u.call_id if u.executor else f"{u.call_id}.copy": u for u in each.unknown_outcomes}
            for each in (before, after)
        )
        writes |= _changed("doubt.", old, new)
    if after.threads is not before.threads:
        writes |= _changed("call.", before.threads, after.threads)
    if after.screenings is not before.screenings:
        writes |= _changed("hook.", before.screenings, after.screenings)
    if after.queue is not before.queue or after.scheduled is not before.scheduled:
        had, has = ({q.number: q for q in (*c.queue, *c.scheduled)} for c in (before, after))
        for number in had.keys() - has.keys():
            writes[numbered("line", number)] = writes[numbered("request", number)] = None
        for number in has.keys() - had.keys():
            writes[numbered("line", number)] = encode(has[number])
    return writes


def _changed(prefix: str, old: Mapping[str, Value], new: Mapping[str, Value]) -> Writes:
    changed = {prefix + name: encode(v) for name, v in new.items() if v is not old.get(name)}
    return {**{prefix + name: None for name in old.keys() - new.keys()}, **changed}
