"""How far a partition's inputs have been read, as a time. Nothing expires beyond it.

To learn that a topic has been read to a time, the clock asks for its end offset after that time,
and waits until the partition has absorbed that much. It asks only when something is due.

A request or a deferred result can also lie unread on another partition, whose owner will forward
it. So before a wait for one expires, the clock probes the other partitions. Each answers through
the forwarded topic once it has read to its own end, and so behind all that it had to forward.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from aiokafka import TopicPartition

from turnwire_generator.commit.pending import PendingCommit
from turnwire_generator.state.formats import PROBE_KEY, Probe, ProbeAnswer, encode
from turnwire_generator.topics import input_topics
from turnwire_schemas.config import Config

EndOffsets = Callable[[list[TopicPartition]], Awaitable[dict[TopicPartition, int]]]
Topics = tuple[str, ...]

_PROBES_PER_S = 100
"""In the whole namespace, for one set of topics, if every partition has something due."""


class Reach(NamedTuple):
    """A topic to be read: on this partition, or on all."""

    topic: str
    is_everywhere: bool


class Clock:
    def __init__(self, config: Config, pending: PendingCommit, end_offsets: EndOffsets) -> None:
        self._inputs = set(input_topics(config))
        self._pending = pending
        self._end_offsets = end_offsets
        self._number = pending.state.partition
        self._others = [number for number in range(config.partitions) if number != self._number]
        self._probe_every_s = max(1, config.partitions * len(self._others) / _PROBES_PER_S)

        self._read_to: dict[str, float] = {}
        self._wanted: set[str] = set()
        self._ends: dict[str, tuple[float, int]] = {}
        """For each topic that is being caught up with, a time and its end offset at that time."""
        self._asking: set[str] = set()
        self._failed: set[str] = set()
        """Each is asked about alone, as one topic that cannot be read fails a whole question."""

        self._answers: dict[tuple[Topics, int], float] = {}
        self._awaited: dict[Topics, float] = {}
        self._probed_at: dict[Topics, float] = {}
        self._unanswered: dict[tuple[Topics, int], tuple[Probe, float]] = {}
        """The other partitions' probes, each with when it was read."""

    def here(self, topics: Iterable[str], wanted: float) -> float:
        """How far this partition of `topics` has been read. It will get to `wanted`."""
        times = {topic: self._read_to.get(topic, 0) for topic in topics}
        self._wanted.update(topic for topic, read_to in times.items() if read_to < wanted)
        return min(times.values(), default=time.time())

    def everywhere(self, topics: Topics, wanted: float) -> float:
        """How far every partition of these topics has been read and forwarded."""
        answers = [self._answers.get((topics, number), 0) for number in self._others]
        if any(answer < wanted for answer in answers):
            self._awaited[topics] = wanted
        return min([self.here(topics, wanted), *answers])

    def read_to(self, reach: Reach, wanted: float) -> float:
        return (self.everywhere if reach.is_everywhere else self.here)((reach.topic,), wanted)

    def on_probe(self, probe: Probe | ProbeAnswer) -> None:
        key = probe.topics, probe.sender
        if isinstance(probe, ProbeAnswer):
            self._answers[key] = max(probe.asked_at, self._answers.get(key, 0))
        elif self._inputs.issuperset(probe.topics):
            self._unanswered.setdefault(key, (probe, time.time()))

    def advance(self, tasks: asyncio.TaskGroup) -> None:
        """Work towards what is wanted."""
        self._send_probes()
        topics = self._wanted - self._ends.keys() - self._asking
        self._asking |= topics
        for group in filter(None, [topics - self._failed, *[{t} for t in topics & self._failed]]):
            tasks.create_task(self._find_ends(group))
        for topic, (asked_at, end) in list(self._ends.items()):
            if self._pending.offsets.get(topic, 0) >= end:
                self._read_to[topic] = asked_at
                self._wanted.discard(topic)
                del self._ends[topic]
        self._answer_probes()

    async def _find_ends(self, topics: set[str]) -> None:
        asked_at = time.time()
        ends = await self._end_offsets([TopicPartition(topic, self._number) for topic in topics])
        self._ends |= {source.topic: (asked_at, end) for source, end in ends.items()}
        self._failed = self._failed - topics if ends else self._failed | topics
        self._asking -= topics

    def _send_probes(self) -> None:
        """They are sent again until answered, as an owner that crashes forgets them."""
        now = time.time()
        for topics, wanted in list(self._awaited.items()):
            behind = [n for n in self._others if self._answers.get((topics, n), 0) < wanted]
            if not behind:
                del self._awaited[topics]
            elif now - self._probed_at.get(topics, 0) >= self._probe_every_s:
                self._probed_at[topics] = now
                for number in behind:
                    self._send(number, Probe(topics, self._number, now))

    def _answer_probes(self) -> None:
        for key, (probe, read_at) in list(self._unanswered.items()):
            if self.here(probe.topics, read_at) >= read_at:
                self._send(probe.sender, ProbeAnswer(probe.topics, self._number, probe.asked_at))
                del self._unanswered[key]

    def _send(self, number: int, probe: Probe | ProbeAnswer) -> None:
        self._pending.send(self._pending.outbox.to_owner(number, PROBE_KEY, encode(probe)))
