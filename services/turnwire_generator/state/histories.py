"""The long histories that were last read, so that a step reads only what is new since."""

from collections import OrderedDict
from collections.abc import Callable, Iterable

import msgspec

from turnwire_generator.conversation import Address
from turnwire_generator.prompt import StoredMessage

_MAX_BYTES = 4 * 1024 * 1024
"""As stored. Decoded, they take about three times as much."""

_decode = msgspec.json.Decoder(list[StoredMessage]).decode

Read = Callable[[Address, str, str], dict[str, bytes]]
"""The slots from one up to another, in order."""


def decode_messages(slots: dict[str, bytes]) -> list[StoredMessage]:
    return _decode(b"[%b]" % b",".join(slots.values()))


class _History(msgspec.Struct):
    first: str
    end: str
    messages: list[StoredMessage]
    size: int = 0


class Histories:
    def __init__(self, read: Read) -> None:
        self._read = read
        self._kept: OrderedDict[Address, _History] = OrderedDict()
        self._size = 0

    def messages(self, address: Address, first: str, end: str) -> list[StoredMessage]:
        """Those in the slots from `first` up to `end`."""
        history = self._drop(address)
        if not (history and history.first == first and history.end <= end):
            history = _History(first, first, [])
        news = self._read(address, history.end, end)
        history.messages += decode_messages(news)
        history.end, history.size = end, history.size + sum(map(len, news.values()))
        if history.size <= _MAX_BYTES:
            self._kept[address] = history
            self._size += history.size
        while self._size > _MAX_BYTES:
            self._drop(next(iter(self._kept)))
        return list(history.messages)

    def note_change(self, address: Address, slots: Iterable[str]) -> None:
        kept = self._kept.get(address)
        if kept and any(kept.first <= slot < kept.end for slot in slots):
            self._drop(address)

    def _drop(self, address: Address) -> _History | None:
        if history := self._kept.pop(address, None):
            self._size -= history.size
        return history
