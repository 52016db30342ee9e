"""Runs turns under seeded faults, and has the checker judge them: `make chaos`."""

import argparse
import asyncio
import gc
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import uvloop

from tests.chaos import network, plans
from tests.chaos.checker import check
from tests.chaos.faults import Faults
from tests.chaos.load import CLIENTS, Load
from tests.chaos.relay import Relay
from tests.chaos.sabotage import SAFEGUARDS
from tests.chaos.topics import Witness
from tests.rig.services import Rig
from turnwire_ops.local.kafka import LocalKafka
from turnwire_ops.testing import ScriptedModel

PARTITIONS = 4
CONFIG = {
    "partitions": PARTITIONS,
    "clients": {client: {"agents": [plans.first_agent(client)]} for client in CLIENTS},
    "agents": plans.AGENTS,
    "executors": {"kit": {}, "guard": {}},
}


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    """How many hit, in each part of the schedule."""
    missed: list = field(default_factory=list)
    """The network's faults whose request never came."""
    exits: Counter = field(default_factory=Counter)
    seen: Counter = field(default_factory=Counter)
    violations: dict = field(default_factory=dict)


class Harm:
    """Spreads each part of a schedule over the same time, so that their faults overlap."""

    def __init__(self, faults, relay, random, report, say):
        self._faults, self._relay, self._random = faults, relay, random
        self._report, self._say = report, say

    async def follow(self, schedule, seconds):
        async with asyncio.TaskGroup() as tasks:
            for part, chosen in schedule.items():
                tasks.create_task(self._follow(part, chosen, seconds / len(chosen), tasks))

    async def _follow(self, part, chosen, every_s, tasks):
        started = time.monotonic()
        for number, fault in enumerate(chosen):
            calm_s = 0 if part == "network" else 2
            await asyncio.sleep(max(calm_s, started + (number + 0.5) * every_s - time.monotonic()))
            if part == "network":  # One that waits for a rare request must not hold up the rest.
                tasks.create_task(self._disturb(fault))
            else:
                self._say(f"{part}: {fault.__name__}")
                await fault(self._faults, part)
                self._report.faults[part] += 1

    async def _disturb(self, fault):
        if await fault(self._relay, self._random):
            self._say(f"network: {fault.__name__}")
            self._report.faults["network"] += 1
        else:
            self._report.missed.append(fault.__name__)


async def run(
    broker, folder, *, seed, turns, rate, schedule, sabotage=None, patience_s=90, say=lambda _: None
):
    """Return a `Report`.

    `schedule` lists the faults of the network, the brokers, the first model and each service. A
    turn is lost if it is open when no other has ended for `patience_s`. After a violation, `folder`
    gets the records.
    """
    report = Report()
    async with AsyncExitStack() as stack:
        script = plans.Script()
        servers = {
            n: await stack.enter_async_context(ScriptedModel(script)) for n in ("m", "spare")
        }
        models = {name: {"url": server.url, "name": name} for name, server in servers.items()}
        relay = await stack.enter_async_context(Relay(broker.bootstrap))
        env = {"TURNWIRE_KAFKA_BOOTSTRAP": relay.bootstrap, "SABOTAGE": sabotage or ""}
        launcher = "tests.chaos.sabotage" if sabotage else "turnwire_ops"
        rig = Rig(broker, folder, "", env=env, launcher=launcher, models=models, **CONFIG)
        stack.enter_context(rig)
        names, settings = rig.names, rig.librdkafka_settings() | {"reconnect.backoff.max.ms": 500}
        topics = [*map(names.requests, CLIENTS), *map(names.events, CLIENTS), names.results("kit")]
        witness = stack.enter_context(closing(Witness(settings, topics)))
        load = Load(settings, names, PARTITIONS, seed)
        faults = Faults(
            rig, load, Random(seed), servers["m"], hook_replicas=1 + ("hooks" in schedule)
        )
        for service in rig.services:
            await service.ready()
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(_watch(witness, load, faults))
            harm = Harm(faults, relay, Random(seed), report, _with_backlog(say, load))
            harming = tasks.create_task(harm.follow(schedule, turns / rate))
            with closing(load):
                await load.send(turns=turns, rate=rate, until=harming)
                await _settle(load, patience_s)
            watching.cancel()
        topics += [names.calls("kit"), *map(names.tokens, CLIENTS)]
        records = await asyncio.to_thread(witness.read, topics)
    report.exits = faults.exits
    report.seen, report.violations = check(
        records, rig.effects_file.read_text(), script.suspect_prompts
    )
    if report.violations:
        with (folder / "records.txt").open("w") as file:
            file.writelines(f"{topic} {each}\n" for topic in records for each in records[topic])
    return report


def _with_backlog(say, load):
    return lambda text: say(f"{len(load.awaited):5} open  {text}")


async def _watch(witness, load, faults):
    while True:
        for topic, value in witness.news():
            load.on_record(topic, value)
        faults.revive()
        await asyncio.sleep(0.05)


async def _settle(load, patience_s):
    left, since = len(load.awaited), time.monotonic()
    while load.awaited and time.monotonic() < since + patience_s:
        await asyncio.sleep(0.1)
        if len(load.awaited) < left:
            left, since = len(load.awaited), time.monotonic()


def long_schedule(random, count):
    percentages = {"generator": 21, "executor": 21, "hooks": 10, "model": 4, "broker": 3}
    shares = {role: count * percentage // 100 for role, percentage in percentages.items()}
    schedule = {role: (Faults.of(role) * n)[:n] for role, n in shares.items() if n}
    for chosen in schedule.values():
        random.shuffle(chosen)
    return schedule | {"network": network.mixture(random, count - sum(shares.values()))}


def describe(report):
    yield f"Faults that hit: {report.faults.total()} {dict(report.faults)}"
    yield f"Faults that missed: {report.missed or 'none'}"
    yield f"Services that stopped by themselves: {dict(report.exits) or 'none'}"
    yield f"Seen: {dict(sorted(report.seen.items()))}"
    yield f"Violations: {sum(map(len, report.violations.values())) or 'none'}"
    for kind, places in report.violations.items():
        yield f"  {kind}: {len(places)}, such as {', '.join(places[:5])}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--turns", type=int, default=50_000)
    parser.add_argument("--faults", type=int, default=270)
    parser.add_argument("--rate", type=int, default=60, help="turns sent each second")
    parser.add_argument("--sabotage", choices=SAFEGUARDS, help="a safeguard to take out")
    options = vars(parser.parse_args())
    schedule = long_schedule(Random(options["seed"]), options.pop("faults"))
    folder = Path(tempfile.mkdtemp(prefix="turnwire-chaos-"))
    print(f"Logs are in {folder}", flush=True)
    gc.set_threshold(100_000)  # A collection stops the relay.

    def say(text):
        print(time.strftime("%X"), text, flush=True)

    # Leaders spread out again soon after a restart, or a transaction would be one Produce.
    properties = {"leader.imbalance.check.interval.seconds": 15}
    with LocalKafka(folder / "kafka", nodes=3, properties=properties) as broker:
        report = uvloop.run(run(broker, folder, schedule=schedule, say=say, **options))
    print(*describe(report), sep="\n")
    sys.exit(bool(report.violations))


if __name__ == "__main__":
    main()
