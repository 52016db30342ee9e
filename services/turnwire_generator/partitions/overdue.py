"""The conversations that are due. Each is looked at only when it may be able to go on."""

import heapq
from collections import OrderedDict
from collections.abc import Callable

from turnwire_generator.conversation import Address
from turnwire_generator.partitions.clock import Reach


class Overdue:
    def __init__(self) -> None:
        self._ready: OrderedDict[str, OrderedDict[Address, None]] = OrderedDict()
        """By client, the one whose turn is next first."""
        self._parked: dict[Address, tuple[Reach, float]] = {}
        """Each waits for an input to be read up to its time."""
        self._lines: dict[Reach, list[tuple[float, Address]]] = {}
        """Heaps. An entry counts only while it agrees with `_parked`."""

    def add(self, address: Address) -> None:
        if address not in self._parked:
            self._ready.setdefault(address.client, OrderedDict())[address] = None

    def discard(self, address: Address) -> None:
        self._parked.pop(address, None)
        if ready := self._ready.get(address.client):
            ready.pop(address, None)

    def take(self) -> Address | None:
        """Remove the next one that is ready, round by client."""
        while self._ready:
            client, ready = self._ready.popitem(last=False)
            if ready:
                self._ready[client] = ready
                return ready.popitem(last=False)[0]
        return None

    def park(self, address: Address, reach: Reach, due_at: float) -> None:
        self._parked[address] = reach, due_at
        heapq.heappush(self._lines.setdefault(reach, []), (due_at, address))

    def unpark(self, address: Address) -> None:
        if self._parked.pop(address, None):
            self.add(address)

    def wake(self, read_to: Callable[[Reach, float], float]) -> None:
        """Make ready those whose input has been read far enough."""
        for reach, line in self._lines.items():
            while line:
                due_at, address = line[0]
                if self._parked.get(address) == (reach, due_at):
                    if read_to(reach, due_at) < due_at:
                        break
                    self.unpark(address)
                heapq.heappop(line)
