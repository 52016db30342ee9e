"""The clients: they send messages, cancel some, and decide on the calls that wait for them.

All use the same conversation and request ids. Only their texts differ, which each marks as its own
with `@<client>`. Odd conversations miss the Java client's partitioner.
"""

import asyncio
import itertools
import json
import time
import zlib
from random import Random

from confluent_kafka import Producer

from tests.chaos.checker import TERMINAL
from tests.rig.script import plan
from turnwire_ops.testing import call

CLIENTS = ("north", "south", "west")
APPROVAL_TIMEOUT_S = 4
_TURNS_PER_CONVERSATION = 5
_PLANS = [
    [],
    [["look"]],
    [["charge"]],
    [["charge", "look_quickly"]],
    [["look"], ["charge"]],
    [["look_quickly"]],
    [["charge_quickly"], ["charge_quickly"]],  # If the first is in doubt, the second must ask.
    [["refund"]],
    [["refund", "charge_quickly"]],
]
"""The tools of each step."""
_DECISIONS = [*[["approve"]] * 6, ["reject"], ["reject", "approve"], ["approve", "reject"], []]


class Load:
    def __init__(self, settings, names, partitions, seed):
        self._names, self._partitions, self._seed = names, partitions, seed
        self._random = Random(seed)
        options = {"enable.idempotence": True, "partitioner": "murmur2", "message.timeout.ms": 0}
        self._producer = Producer(settings | options | {"linger.ms": 20})
        self._clients = {names.events(client): client for client in CLIENTS}
        self._crashes = itertools.count()
        self._timers = set()
        self.open_turns = set()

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
            seconds = random.choice([0, 0.05, 0.5])
            steps = [
                [call(tool, label=next(labels), seconds=seconds) for tool in step]
                for step in random.choice(_PLANS)
            ]
            self._start_turn(client, conversation, f"turn-{turn}", steps)
            if random.random() < 0.05:
                cancel = {"type": "cancel", "request_id": f"turn-{turn}"}
                self._publish_after(random.uniform(0, 1), client, conversation, cancel)
            if sent % 5 == 0:
                await asyncio.sleep(max(0, started + sent / rate - time.monotonic()))

    def call_once(self, tool):
        """Have a tool called, in a conversation of its own."""
        conversation, client = -1 - next(self._crashes), CLIENTS[0]
        self._start_turn(client, conversation, tool, [call(tool, label=f"{conversation}@{client}")])

    def on_record(self, topic, value):
        if client := self._clients.get(topic):
            event = json.loads(value)
            if event["type"] in TERMINAL:
                self.open_turns.discard((client, event["conversation_id"], event["request_id"]))
            elif event["type"] == "approval.requested":
                self._decide(client, event)

    def _start_turn(self, client, conversation, request_id, steps):
        content = plan(*steps, delay_s=self._random.choice([0, 0.1]), tag=f"@{client}")
        self.open_turns.add((client, str(conversation), request_id))
        for _ in range(2 if self._random.random() < 0.03 else 1):
            self._publish(client, conversation, {"request_id": request_id, "content": content})

    def _decide(self, client, asked):
        """Most decisions come soon, some about when the call expires, and some never."""
        random = Random(f"{self._seed} {asked['arguments']['label']}")
        seconds = random.choice([0, 0, 0, 0.5, 1, APPROVAL_TIMEOUT_S - random.random()])
        for number, decision in enumerate(random.choice(_DECISIONS)):
            approval = {"type": "approval", "call_id": asked["call_id"], "decision": decision}
            self._publish_after(seconds + number / 50, client, asked["conversation_id"], approval)

    def _publish_after(self, seconds, *arguments):
        def publish():
            self._timers.remove(timer)
            self._publish(*arguments)

        timer = asyncio.get_running_loop().call_later(max(seconds, 0.001), publish)
        self._timers.add(timer)

    def _publish(self, client, conversation, request):
        key = str(conversation)
        value = json.dumps(request | {"conversation_id": key})
        foreign = {"partition": zlib.crc32(key.encode()) % self._partitions} if int(key) % 2 else {}
        self._producer.produce(self._names.requests(client), value, key, **foreign)
        self._producer.poll(0)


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
