"""Runs turns under seeded faults, and has the checker judge them: `make chaos`."""

import argparse
import asyncio
import json
import logging
import sys
import tempfile
import time
import zlib
from collections import Counter
from pathlib import Path
from random import Random

import uvloop

from tests.chaos.checker import check
from tests.chaos.faults import Faults
from tests.rig.script import follow_plan, plan
from tests.rig.services import Rig
from turnwire_ops.local.kafka import LocalKafka
from turnwire_ops.testing import ScriptedModel, call

PARTITIONS = 4
TURNS_PER_CONVERSATION = 5
CALM_S = {"generator": 3, "executor": 3, "broker": 40}


def requests(random):
    """Endless requests, each with its partition if it is to miss the Java client's partitioner."""
    for first in range(0, sys.maxsize, 10):
        for turn in range(TURNS_PER_CONVERSATION):
            for conversation in range(first, first + 10):
                label, seconds = f"{conversation}.{turn}", random.choice([0, 0.05, 0.5])
                charge = call("charge", label=label, seconds=seconds)
                echo = call("echo", text=label, seconds=seconds)
                steps = random.choice([[], [echo], [charge], [[charge, echo]], [echo, charge]])
                key = str(conversation).encode()
                request = {
                    "conversation_id": str(conversation),
                    "request_id": label,
                    "content": plan(*steps, delay_s=random.choice([0, 0.1])),
                }
                partition = zlib.crc32(key) % PARTITIONS if conversation % 2 else None
                yield json.dumps(request).encode(), key, partition


async def send(rig, random, *, turns, rate, faults_done):
    """Keep the load up until there were enough turns and the last fault is over."""
    topic, started = rig.names.requests("default"), time.monotonic()
    async with rig.producer(enable_idempotence=True, request_timeout_ms=120_000) as producer:
        for sent, (value, key, partition) in enumerate(requests(random)):
            if sent >= turns and faults_done.done():
                break
            for _ in range(2 if random.random() < 0.03 else 1):
                await producer.send(topic, value, key, partition)
            if sent % 10 == 0:
                await asyncio.sleep(max(0, started + sent / rate - time.monotonic()))
        await producer.flush()


async def harm(faults, role, chosen, tally, say):
    for fault in chosen:
        await asyncio.sleep(CALM_S[role] if len(chosen) > 5 else 2)
        tally["unprompted exits"] += faults.revive(role)
        say(f"{role}: {fault.__name__}")
        await fault(faults, role)
        tally["faults"] += 1


async def run(broker, folder, *, seed, turns, rate, schedule, sabotage=None, say=lambda _: None):
    """`schedule` lists, for the brokers and each service, the faults that it suffers in turn."""
    options = (
        {"env": {"SABOTAGE": sabotage}, "launcher": "tests.chaos.sabotage"} if sabotage else {}
    )
    async with ScriptedModel(follow_plan) as model:
        with Rig(broker, folder, model.url, partitions=PARTITIONS, **options) as rig:
            faults, tally = Faults(rig, Random(seed)), Counter()
            for service in rig.services:
                await service.ready()
            harming = asyncio.gather(
                *(harm(faults, *each, tally, say) for each in schedule.items())
            )
            await send(rig, Random(seed), turns=turns, rate=rate, faults_done=harming)
            await harming
            verdict, stalls = None, 0
            while stalls < 10 and not (verdict and "lost" not in verdict[1]):
                await asyncio.sleep(3)
                tally["unprompted exits"] += sum(map(faults.revive, schedule))
                arguments = rig.librdkafka_settings(), rig.names.namespace, rig.effects_file
                last, verdict = verdict, await asyncio.to_thread(check, *arguments)
                stalls = stalls + 1 if verdict == last else 0
    return verdict[0] + tally, verdict[1]


def long_schedule(random, count):
    shares = {"generator": count * 46 // 100, "executor": count * 46 // 100}
    shares["broker"] = count - sum(shares.values())
    schedule = {role: (Faults.of(role) * share)[:share] for role, share in shares.items()}
    for chosen in schedule.values():
        random.shuffle(chosen)
    return schedule


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--turns", type=int, default=50_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--rate", type=int, default=120, help="turns sent each second")
    options = parser.parse_args()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # The sender retries through outages.
    folder = Path(tempfile.mkdtemp(prefix="turnwire-chaos-"))
    print(f"Logs are in {folder}")
    with LocalKafka(folder / "kafka", nodes=3) as broker:
        seen, violations = uvloop.run(
            run(
                broker,
                folder,
                seed=options.seed,
                turns=options.turns,
                rate=options.rate,
                schedule=long_schedule(Random(options.seed), options.faults),
                say=lambda text: print(time.strftime("%X"), text, flush=True),
            )
        )
    print(f"Seen: {dict(seen)}\nViolations: {dict(violations) or 'none'}")
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
