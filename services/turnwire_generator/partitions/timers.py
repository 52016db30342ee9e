"""Tells conversations that their time has come, once their inputs have been read that far."""

import asyncio
import time
from collections.abc import Callable

from turnwire_generator.conversation import Address
from turnwire_generator.conversation.inputs import Input, TimePassed
from turnwire_generator.conversation.rollout import ROLLOUT_S
from turnwire_generator.conversation.waits import ForExecutor
from turnwire_generator.partitions.clock import Clock, Reach
from turnwire_generator.partitions.shared import Shared
from turnwire_generator.partitions.tracking import Tracked, Tracker
from turnwire_schemas.names import Names

_LOOKS_A_TICK = 500
"""Where very many are due together, the others wait for the next tick."""
_LOOKS_AT_ONCE = 4
"""Between two rounds of the event loop."""


class Timers:
    def __init__(
        self,
        shared: Shared,
        tracker: Tracker,
        clock: Clock,
        feed: Callable[[Address, Input], object],
    ) -> None:
        self._shared = shared
        self._tracker = tracker
        self._clock = clock
        self._feed = feed

    async def pass_time(self) -> None:
        overdue = self._tracker.overdue
        self._tracker.pass_to(time.time())
        overdue.wake(self._clock.read_to)
        for count in range(1, _LOOKS_A_TICK + 1):
            if (address := overdue.take()) is None:
                return
            self._look_at(address, self._tracker.open[address])
            if count % _LOOKS_AT_ONCE == 0:
                await asyncio.sleep(0)

    def _look_at(self, address: Address, tracked: Tracked) -> None:
        if (topics := self._inputs(address.client, tracked)) is not None:
            times = self._times(topics, address.client, tracked)
            until = min(times.values(), default=time.time())
            if until < tracked.due_at:
                self._tracker.overdue.park(
                    address, min(times, key=times.__getitem__), tracked.due_at
                )
                return
            self._feed(address, TimePassed(until))
        self._tracker.look_again(address, tracked.due_at)

    def _inputs(self, client: str, tracked: Tracked) -> list[str] | None:
        """The topics of its client and executors, or None if it is to wait for a rollout."""
        config = self._shared.config
        clients = (client,) if client in config.clients else ()
        executors = {wait.executor for wait in tracked.calls if wait.executor}
        if not (clients and executors <= config.executors.keys()):
            # This replica does not read those inputs. The one that replaces it may.
            if self._shared.is_rolling_out() and time.time() < tracked.due_at + ROLLOUT_S:
                return None
            executors &= config.executors.keys()
        return [*map(config.names.requests, clients), *map(config.names.results, executors)]

    def _times(self, topics: list[str], client: str, tracked: Tracked) -> dict[Reach, float]:
        """How far each has been read, wherever that matters."""
        until = self._clock.here(topics, tracked.due_at)
        anywhere = _may_prevent(tracked, until, client, self._shared.config.names)
        reaches = [Reach(topic, is_everywhere=topic in anywhere) for topic in topics]
        return {reach: self._clock.read_to(reach, tracked.due_at) for reach in reaches}


def _may_prevent(tracked: Tracked, until: float, client: str, names: Names) -> set[str]:
    """The topics where a record on any partition can prevent what is due by `until`."""
    topics = {
        names.results(call.executor) if call.executor else names.requests(client)
        for call in tracked.calls
        if call.expires_at <= until and call.kind is not ForExecutor
    }
    return topics | {names.requests(client)} if tracked.scheduled_at <= until else topics
