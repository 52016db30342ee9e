"""The generator's real partitions over logs in memory. Run it under `simulate`.

Each topic is read by a task of its own, at seeded moments, so inputs interleave in any way.
A crash loses what was not committed, and the next owner starts from the state log.
"""

import asyncio
import json
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from functools import wraps
from random import Random
from types import SimpleNamespace
from unittest.mock import Mock

import msgspec
from aiokafka import ConsumerRecord, TopicPartition
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from tests.conversation.driver import HOURS, NOTIFY, RENEW
from tests.simulation.loop import simulate
from turnwire.runtime.kafka import partition_of
from turnwire_generator.commit.outbox import Outbox, RecordLimit
from turnwire_generator.commit.pending import PendingCommit
from turnwire_generator.commit.scheduler import CommitScheduler
from turnwire_generator.conversation import Catalogs
from turnwire_generator.inference.fallback import ServedModel
from turnwire_generator.inference.quotas import Quotas
from turnwire_generator.partitions.intake import Intake
from turnwire_generator.partitions.partition import Partition
from turnwire_generator.partitions.shared import Shared
from turnwire_generator.prompt import Answer, ToolCall, UserMessage
from turnwire_generator.state import formats
from turnwire_generator.state.cache import Cache, cache_file
from turnwire_generator.topics import input_topics
from turnwire_schemas.calls import Catalog
from turnwire_schemas.config import Config

PARTITIONS = 2
MARKER = None
"""Stands in a log where a transaction ended. It takes an offset, and no reader sees it."""


def simulated(test):
    return wraps(test)(lambda **parameters: simulate(test(**parameters)))


def after(seconds):
    return datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()


class ObligingModel:
    """Calls the tools that the user's message names, and then replies.

    A sub-agent is named with its task, as in `research:notify`.
    """

    def __init__(self):
        self.prompts = []

    async def answer(self, prompt, **_):
        self.prompts.append(prompt)
        await asyncio.sleep(0.05)
        last = prompt.messages[-1]
        words = last.content.split() if isinstance(last, UserMessage) else []
        calls = [
            ToolCall(name, {"task": task} if task else {})
            for tool in prompt.tools
            for name, _, task in (word.partition(":") for word in words)
            if name == tool.name
        ]
        return Answer("" if calls else "done", tuple(calls))


class Simulation:
    def __init__(self, seed=0, cache_dir=None, **settings):
        """With no `cache_dir`, each owner builds its cache anew."""
        self.random, self.cache_dir = Random(seed), cache_dir
        self.settings = {
            "partitions": PARTITIONS,
            "models": {"m": {"url": "http://127.0.0.1/v1", "name": "m"}},
            "agents": {"a": {"model": "m", "tools": ["lib.*"], "approval_timeout_s": 20}},
            "executors": {"lib": None},
            "clients": {"default": None, "other": None},
            **settings,
        }
        self.names = Config.model_validate(self.settings).names
        self.model, self.limit = ObligingModel(), RecordLimit()
        self.models = {}
        """By name, those that are not `model`."""
        self.logs = defaultdict(list)
        self.held = set()
        """The topics that are not being read, as behind a backlog."""
        self.unreadable = set()
        self.is_rolling_out = False
        self.owners, self.partitions = {}, {}
        self.start()

    def start(self, *numbers):
        for number in numbers or range(PARTITIONS):
            self.owners[number] = asyncio.create_task(self._own(number))

    def crash(self, *numbers):
        for number in numbers or list(self.owners):
            owner = self.owners.pop(number)
            if not owner.cancel():
                owner.result()

    async def wait(self, seconds):
        await asyncio.sleep(seconds)
        for owner in self.owners.values():
            if owner.done():
                owner.result()

    def send(self, conversation="c", *, client="default", astray=False, **fields):
        """With `astray`, the request lands on a partition that has to forward it."""
        number = (partition_of(conversation, PARTITIONS) + astray) % PARTITIONS
        value = json.dumps({"conversation_id": conversation, **fields}).encode()
        self.append(self.names.requests(client), number, None, value)

    def approve(self, asked, **options):
        fields = {"type": "approval", "call_id": asked["call_id"], "decision": "approve"}
        self.send(asked["conversation_id"], **fields, **options)

    def answer(self, call, content="fine"):
        result = {key: call[key] for key in ("call_id", "reply_to")}
        value = json.dumps(result | {"status": "ok", "content": content}).encode()
        self.append(self.names.results("lib"), call["reply_to"]["partition"], None, value)

    def report(self, call, kind, *, astray=False, **fields):
        """Publish by the call's handle. With `astray`, on a partition that has to forward it."""
        number = call["reply_to"]["partition"]
        value = json.dumps({"type": kind, "handle": f"{call['call_id']}.{number}", **fields})
        self.append(self.names.results("lib"), (number + astray) % PARTITIONS, None, value.encode())

    def defer(self, call, seconds, **fields):
        self.report(call, "deferral", expires_at=after(seconds), **fields)

    def append(self, topic, number, key, value, headers=()):
        log, at = self.logs[topic, number], int(time.time() * 1000)
        log.append(ConsumerRecord(topic, number, len(log), at, 1, key, value, None, 0, 0, headers))

    def records(self, topic):
        logs = [self.logs[topic, number] for number in range(PARTITIONS)]
        return sorted((r for log in logs for r in log if r), key=lambda record: record.timestamp)

    def events(self, *types, client="default"):
        events = [json.loads(record.value) for record in self.records(self.names.events(client))]
        return [event for event in events if not types or event["type"] in types]

    def calls(self):
        calls = [json.loads(record.value) for record in self.records(self.names.calls("lib"))]
        return [call for call in calls if call["type"] == "call"]

    def statuses(self):
        return [event["status"] for event in self.events("tool.finished")]

    def endings(self):
        endings = self.events("turn.completed", "turn.failed", "turn.cancelled")
        return [event.get("error", {}).get("code", event["type"]) for event in endings]

    def state(self):
        """The conversations in the state topic, once it is compacted."""
        latest = {record.key.decode(): record.value for record in self.records(self.names.state)}
        return {
            key: value
            for key, value in latest.items()
            if value and key.partition("/")[2].partition("/")[2]
        }

    async def _own(self, number):
        shared, scheduler = self._shared(), CommitScheduler()
        state = TopicPartition(self.names.state, number)
        with closing(Cache(cache_file(self.cache_dir, *state))) as cache:
            checkpoint = self._restore(number, cache)
            outbox = Outbox(shared.config, number, self.limit)
            partition = self.partitions[number] = Partition(
                shared, number, PendingCommit(state, cache, checkpoint, outbox, scheduler)
            )
            try:
                await partition.resume()
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(partition.run())
                    tasks.create_task(self._commit(partition.pending, scheduler))
                    for topic in input_topics(shared.config):
                        tasks.create_task(self._read(partition, topic))
            finally:
                partition.conversations.model_calls.abort_all()

    def _shared(self):
        config = Config.model_validate(self.settings)
        catalogs, quotas = Catalogs(config), Quotas(config)
        for name in config.executors:
            catalogs.add(name, Catalog(tools=[HOURS, RENEW, NOTIFY]))
        return Shared(
            config=config,
            kafka=None,
            cache_dir=None,
            tombstone_retention_s=0,
            catalogs=catalogs,
            intake=Intake(config, ALWAYS_OFF),
            queues={
                name: ServedModel(
                    name, self.models.get(name, self.model), model.max_concurrency or 100, quotas
                )
                for name, model in config.models.items()
            },
            quotas=quotas,
            tokens=SimpleNamespace(producer=SimpleNamespace(send=self._produce)),
            observer=Mock(),
            record_limit=self.limit,
            offsets=SimpleNamespace(ends=self._ends),
            is_rolling_out=lambda: self.is_rolling_out,
        )

    def _restore(self, number, cache):
        position = cache.position()
        unread = self.logs[self.names.state, number][position.offset if position else 0 :]
        latest = {record.key: record for record in unread if record}
        last = latest.pop(formats.CHECKPOINT_KEY, None)
        for key, record in latest.items():
            slot, _, conversation = key.partition(b"/")
            row = formats.row(conversation, slot.decode(), record.value, record.timestamp / 1000)
            cache.write([row])
        if last is None:
            return formats.Checkpoint("lineage", PARTITIONS, {})
        return msgspec.json.decode(last.value, type=formats.Checkpoint)

    async def _produce(self, topic, value, key, partition, headers):
        self.append(topic, partition, key, value, headers)

    async def _ends(self, sources):
        if self.unreadable & {source.topic for source in sources}:
            await asyncio.sleep(5)
            return {}
        ends = {source: len(self.logs[source]) for source in sources}
        await self._delay()
        return ends

    async def _read(self, partition, topic):
        log, pending = self.logs[topic, partition.number], partition.pending
        while True:
            await self._delay()
            if topic not in self.held:
                start = pending.offsets.get(topic, 0)
                batch = log[start : start + self.random.randint(1, 8)]
                if records := [record for record in batch if record is not MARKER]:
                    partition.absorb(topic, records)
                partition.reach(topic, start + len(batch))

    async def _commit(self, pending, scheduler):
        while True:
            await scheduler.next_commit()
            if not (entry := pending.begin_commit(save=True)):
                continue
            await self._delay()
            for key, value in entry.state:
                self.append(*pending.state, key, value)
            for each in entry.records:
                self.append(each.topic, each.partition, each.key, each.value, each.headers)
            for target in {(each.topic, each.partition) for each in entry.records}:
                self.logs[target].append(MARKER)
            await self._delay()
            pending.end_commit(entry, len(self.logs[pending.state]) - 1)

    async def _delay(self):
        await asyncio.sleep(self.random.choice([0.001, 0.02, 0.1]))
