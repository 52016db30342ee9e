"""What is waiting right now, worked out when Prometheus asks."""

import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from turnwire_generator.conversation.waits import (
    ForAgent,
    ForApproval,
    ForClient,
    ForDeferred,
    ForExecutor,
)
from turnwire_generator.partitions.partition import Partition
from turnwire_generator.partitions.shared import Shared


class Gauges(Collector):
    def __init__(self, shared: Shared, serving: dict[int, Partition]) -> None:
        self._shared = shared
        self._serving = serving

    def collect(self) -> Iterator[GaugeMetricFamily]:
        tracked = [
            each
            for partition in self._serving.values()
            for each in partition.conversations.tracker.open.values()
        ]
        calls, now = [call for each in tracked for call in each.calls], time.time()
        kinds = Counter(call.kind for call in calls)
        ages: dict[str, list[float]] = {name: [] for name in self._shared.config.executors}
        for call in calls:
            if call.kind is ForExecutor:
                ages.setdefault(call.executor, []).append(now - call.since)
        for name, description, value in (
            ("partitions", "Partitions being served", len(self._serving)),
            ("open_turns", "Open turns", sum(each.is_busy for each in tracked)),
            ("waiting_approvals", "Calls to approve", kinds[ForApproval] + kinds[ForAgent]),
            ("waiting_client_calls", "Calls that a client is to answer", kinds[ForClient]),
            ("deferred_calls", "Calls that wait for a deferred result", kinds[ForDeferred]),
            ("background_calls", "Calls in the background", sum(c.in_background for c in calls)),
            ("scheduled_messages", "Messages not yet due", sum(t.scheduled for t in tracked)),
        ):
            yield GaugeMetricFamily(f"turnwire_{name}", description, value)
        backlog = {name: len(waits) for name, waits in ages.items()}
        oldest = {name: max(waits, default=0) for name, waits in ages.items()}
        queued = {name: len(queue) for name, queue in self._shared.queues.items()}
        by_client = dict.fromkeys(self._shared.config.clients, 0)
        turns, waiting = Counter(by_client), Counter(by_client)
        for partition in self._serving.values():
            turns.update(partition.conversations.tracker.turns)
        for queue in self._shared.queues.values():
            waiting.update(queue.waiting_by_client)
        for label, name, description, values in (
            ("executor", "backlog", "Calls dispatched and not yet answered", backlog),
            ("executor", "backlog_age_seconds", "The age of the oldest unanswered call", oldest),
            ("model", "model_queue", "Turns that wait for room at the model", queued),
            ("client", "client_open_turns", "Turns that are open or queued", turns),
            ("client", "client_model_queue", "Turns that wait for a slot or for tokens", waiting),
        ):
            family = GaugeMetricFamily(f"turnwire_{name}", description, labels=[label])
            for key, number in values.items():
                family.add_metric([key], number)
            yield family
