"""The world outside: it sends messages, cancels some, and answers the calls that wait for it.

All clients use the same conversation and request ids. Only their texts differ, which each marks as
its own with `@<client>`. Odd conversations miss the Java client's partitioner, and their deferred
results miss their handle's partition.
"""

import asyncio
import itertools
import json
import time
import zlib
from datetime import UTC, datetime, timedelta
from random import Random

from confluent_kafka import Producer

from tests.chaos import plans
from tests.chaos.evidence import OUTSIDER, TERMINAL
from tests.chaos.hooks import marked
from tests.chaos.tools import DEFERRED_S, SETTLED
from tests.rig.script import plan
from turnwire_ops.testing import call

CLIENTS = ("north", "south", "west")
_TURNS_PER_CONVERSATION = 5
_DECISIONS = [*[["approve"]] * 6, ["reject"], ["reject", "approve"], ["approve", "reject"], []]
_HOW_OFTEN = [1, 1, 1, 2, 2, 0]
_LATE = None
"""In place of a delay: once the call has ended."""


class Load:
    def __init__(self, settings, names, partitions, seed):
        self._names, self._partitions, self._seed = names, partitions, seed
        self._random = Random(seed)
        options = {"enable.idempotence": True, "partitioner": "murmur2", "message.timeout.ms": 0}
        self._producer = Producer(settings | options | {"linger.ms": 20})
        self._clients = {names.events(client): client for client in CLIENTS}
        self._crashes = itertools.count()
        self._timers = set()
        self._labels = {}
        """Of each open call."""
        self._once_ended = {}
        self.awaited = set()
        """The turns that have not ended, and the answers whose fate no event has told yet."""

    def close(self):
        for timer in self._timers:
            timer.cancel()
        self._producer.flush(60)

    async def send(self, *, turns, rate, until):
        """Keep the load up until there were enough turns and `until` is done."""
        started, random = time.monotonic(), self._random
        for sent, (client, conversation, turn) in enumerate(_turns(random)):
            if sent >= turns and until.done():
                return
            labels = (f"{conversation}.{turn}.{number}@{client}" for number in itertools.count())
            message = plans.draw(random, labels, f"@{client}")
            if random.random() < 0.05:
                due = datetime.now(UTC) + timedelta(seconds=random.uniform(0, 3))
                message["not_before"] = due.isoformat()
            self._start_turn(client, conversation, f"turn-{turn}", message)
            if random.random() < 0.05:
                cancel = {"type": "cancel", "request_id": f"turn-{turn}"}
                self._after(random.uniform(0, 1), self._publish, client, conversation, cancel)
            if sent % 5 == 0:
                await asyncio.sleep(max(0, started + sent / rate - time.monotonic()))

    def call_once(self, tool):
        """Have a tool called, in a conversation of its own."""
        conversation, client = -1 - next(self._crashes), CLIENTS[0]
        content = plan(call(tool, label=f"{conversation}@{client}"), tag=f"@{client}")
        self._start_turn(client, conversation, tool, {"content": content})

    def on_record(self, topic, value):
        if not (client := self._clients.get(topic)):
            return
        event = json.loads(value)
        kind, call_id = event["type"], event.get("call_id")
        if label := event.get("arguments", {}).get("label"):
            self._labels[call_id] = label
        if kind in TERMINAL:
            self.awaited.discard((client, event["conversation_id"], event["request_id"]))
        elif kind == "request.rejected":
            self.awaited.discard(event["request_id"])
        elif kind == "tool.late_result":
            self.awaited.discard(call_id)
        elif kind == "tool.finished":
            self._on_finished(event)
        elif react := self._reaction_to(event):
            react(client, event, Random(f"{self._seed} {kind} {self._labels.get(call_id)}"))

    def _reaction_to(self, event):
        if event.get("tool") == "wire_at_once" and event["type"] == "tool.deferred":
            return None  # Its result was sent when it showed its handle.
        if "~" in event.get("note", ""):
            return None  # It is no handle. The checker reports it.
        return {
            "approval.requested": self._decide,
            "tool.requested": self._answer,
            "tool.progress": self._overtake,
            "tool.deferred": self._finish,
            "tool.backgrounded": self._expect_telling,
        }.get(event["type"])

    def _on_finished(self, event):
        call_id = event["call_id"]
        self._labels.pop(call_id, None)
        self.awaited.discard(event.get("decision_id"))
        if event["content"].startswith(SETTLED) or event["status"] == "error":
            self.awaited.discard(call_id)
        for act, *arguments in self._once_ended.pop(call_id, ()):
            act(*arguments)

    def _start_turn(self, client, conversation, request_id, message):
        self.awaited.add((client, str(conversation), request_id))
        for _ in range(2 if self._random.random() < 0.03 else 1):
            self._publish(client, conversation, message | {"request_id": request_id})

    def _decide(self, client, asked, random):
        """Most decisions come soon, some about when the call expires, and some never."""
        seconds = random.choice([0, 0, 0, 0.5, 1, plans.APPROVAL_TIMEOUT_S - random.random()])
        place, about = (client, asked["conversation_id"]), {"call_id": asked["call_id"]}
        if groups := asked.get("approvers", []):
            outsider = {"type": "approval", "decision": "approve", "by": OUTSIDER}
            self._publish(*place, outsider | about)
        for number, decision in enumerate(random.choice(_DECISIONS)):
            approval = {"type": "approval", "decision": decision, "groups": groups, **about}
            self._after(seconds + number / 50, self._publish, *place, approval)

    def _answer(self, client, asked, random):
        call_id, acts = asked["call_id"], []
        for number in range(random.choice(_HOW_OFTEN)):
            ids = {"call_id": call_id, "request_id": f"answer-{number}-{call_id}"}
            content = marked(f"answer {number}@{client}", "result")
            result = {"type": "result", "content": content, **ids}
            self.awaited.add(ids["request_id"])
            acts.append((self._publish, client, asked["conversation_id"], result))
        self._at_some_time(random, call_id, plans.CLIENT_TIMEOUT_S, acts)

    def _finish(self, client, deferred, random):
        acts = self._settlements(client, deferred, random.choice(_HOW_OFTEN))
        self._at_some_time(random, deferred["call_id"], DEFERRED_S, acts)

    def _overtake(self, client, progress, random):
        for act, *arguments in self._settlements(client, progress, random.choice([1, 2])):
            act(*arguments)

    def _settlements(self, client, event, count):
        """The tools put their handle in the note."""
        handle, key = event["note"], event["conversation_id"]
        partition = (int(handle.partition(".")[2]) + int(key) % 2) % self._partitions
        if count:
            self.awaited.add(event["call_id"])
        result = {"type": "deferred_result", "handle": handle}
        contents = [marked(f"{SETTLED} {number}@{client}", "result") for number in range(count)]
        return [(self._report, partition, result | {"content": each}) for each in contents]

    def _expect_telling(self, client, moved, random):
        call_id, conversation = moved["call_id"], moved["conversation_id"]
        self.awaited.add((client, conversation, f"after-{call_id}"))
        if random.random() < 0.2:
            cancel = {"type": "cancel", "call_id": call_id, "request_id": f"cancel-{call_id}"}
            self.awaited.add(cancel["request_id"])
            self._after(random.uniform(0, 1), self._publish, client, conversation, cancel)

    def _at_some_time(self, random, call_id, timeout_s, acts):
        """Soon, or about when the call expires, or too late."""
        seconds = random.choice([0, 0, 0, 0.5, 1, timeout_s - random.random(), _LATE])
        if seconds is _LATE:
            self._once_ended[call_id] = acts
        else:
            for number, act in enumerate(acts):
                self._after(seconds + number / 50, *act)

    def _after(self, seconds, act, *arguments):
        def fire():
            self._timers.remove(timer)
            act(*arguments)

        timer = asyncio.get_running_loop().call_later(max(seconds, 0.001), fire)
        self._timers.add(timer)

    def _publish(self, client, conversation, request):
        key = str(conversation)
        value = json.dumps(request | {"conversation_id": key})
        foreign = {"partition": zlib.crc32(key.encode()) % self._partitions} if int(key) % 2 else {}
        self._producer.produce(self._names.requests(client), value, key, **foreign)
        self._producer.poll(0)

    def _report(self, partition, result):
        self._producer.produce(self._names.results("kit"), json.dumps(result), partition=partition)


def _turns(random):
    """Endless. Some conversations get several messages a second, and others one in ten seconds."""
    under_way, unused = {}, itertools.count()
    while True:
        place = int(100 * random.random() ** 3)
        conversation, turn = under_way.pop(place, None) or (next(unused), 0)
        if turn + 1 < _TURNS_PER_CONVERSATION:
            under_way[place] = conversation, turn + 1
        for client in CLIENTS:
            yield client, conversation, turn
