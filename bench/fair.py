"""What one client's load costs another: `make bench-fair`, or name some of its parts.

`BURST=2000` makes it shorter. It exits with 1 if a figure misses its target.
"""

import asyncio
import json
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from bench.lab import LOOKUP, TURN, Lab, Rows, report
from bench.limits import TOOLS, reaches
from tests.rig.script import plan
from tests.rig.services import Rig, until
from turnwire import Client
from turnwire_ops.testing import ScriptedModel, call

BURST = int(os.environ.get("BURST", "20000"))
CLIENTS = {"default": {}, "other": {}}
missed: list[str] = []


def judged(name: str, figure: str, *, is_met: bool) -> tuple[str, str]:
    missed.extend([] if is_met else [name])
    return name, figure if is_met else f"{figure} (MISSED)"


async def burst(rig: Rig, content: str, count: int = BURST, client: str = "default", **fields):
    async with rig.producer(f"client.{client}") as producer:
        for number in range(count):
            name = f"burst-{number}"
            value = json.dumps({"conversation_id": name, "content": content, **fields}).encode()
            await producer.send(rig.names.requests(client), value, name.encode())
        await producer.flush()


async def timed(client: Client, content: str = TURN, **options: str) -> float:
    started = time.perf_counter()
    await client.ask(content, **options)
    return time.perf_counter() - started


async def until_ended(rig: Rig, client: Client, **options: str) -> list[float]:
    """Time lone turns, one after another, for as long as the burst lasts."""
    seconds: list[float] = []
    series = 'turnwire_turns_total{agent="bulk"'
    ending = asyncio.create_task(reaches(rig, series, BURST))
    while not ending.done():
        seconds.append(await timed(client, **options))
    await ending
    return seconds


def spread(name: str, seconds: list[float], limit_s: float = 1) -> tuple[str, str]:
    figure = f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
    return judged(name, f"{figure}, of {len(seconds)}", is_met=max(seconds) < limit_s)


@asynccontextmanager
async def system(lab: Lab, **config: object) -> AsyncIterator[tuple[Rig, Client]]:
    agents = {name: {"model": "m", "tools": ["kit.*"]} for name in ("helper", "bulk")}
    async with (
        lab.turnwire(serves=TOOLS, agents=agents, clients=CLIENTS, **config) as rig,
        rig.client("other") as other,
    ):
        for _ in range(20):
            await other.ask(TURN)
        yield rig, other


async def instant(lab: Lab) -> Rows:
    async with system(lab) as (rig, other):
        # In a thread with a loop of its own, so that sending it does not delay the lone client.
        sending = asyncio.to_thread(asyncio.run, burst(rig, TURN, agent="bulk"))
        started = time.perf_counter()
        _, seconds = await asyncio.gather(sending, until_ended(rig, other))
        yield spread(f"A lone turn beside another client's burst of {BURST:,}", seconds)
        yield "That burst", f"{time.perf_counter() - started:.0f} s"


async def at_start(lab: Lab) -> Rows:
    async with system(lab) as (rig, other):
        await asyncio.to_thread(rig.services[0].stop, timeout_s=20)
        await burst(rig, TURN, agent="bulk")
        rig.services[0].start()
        await rig.services[0].ready()
        seconds = await until_ended(rig, other)
        yield spread("The same, with the burst in Kafka when the generator starts", seconds)


async def users(lab: Lab) -> Rows:
    async with system(lab) as (rig, _), rig.client() as client:
        await client.ask(TURN)
        await burst(rig, TURN, agent="bulk", user="bulk")
        first = await timed(client, user="lone")
        yield "Another user of the same client, right behind the burst", f"{first:.1f} s"
        yield spread("That user's later turns", await until_ended(rig, client, user="lone"))


async def slow_tool(lab: Lab) -> Rows:
    async with system(lab) as (rig, other):
        await burst(rig, plan(call("block")), BURST // 10)
        await reaches(rig, "turnwire_backlog{", BURST // 20)
        seconds = [await timed(other, plan(call("block"))) for _ in range(10)]
        yield spread(f"Beside {BURST // 10:,} calls of the same tool, of 0.1 s each", seconds)


class SlowModel:
    """Each call takes 50 ms. A message is its sender's name, and padding."""

    def __init__(self) -> None:
        self.running = self.most_at_once = 0
        self.tokens = Counter[str]()
        self.starts: list[tuple[float, str]] = []

    async def __call__(self, body):
        messages = body["messages"]
        sender = next(each for each in messages if each["role"] == "user")["content"].split()[0]
        self.starts.append((time.time(), sender))
        self.running += 1
        self.most_at_once = max(self.most_at_once, self.running)
        await asyncio.sleep(0.05)
        self.running -= 1
        self.tokens[sender] += len(json.dumps(body)) // 4
        return "done" if messages[-1]["role"] == "tool" else LOOKUP


@asynccontextmanager
async def slow_model(
    lab: Lab, slots: int, **config: object
) -> AsyncIterator[tuple[Rig, SlowModel]]:
    script = SlowModel()
    async with ScriptedModel(script) as server:
        model = {"url": server.url, "name": "scripted", "max_concurrency": slots}
        async with lab.turnwire(models={"m": model}, **config) as rig:
            yield rig, script


async def passed_by(client: Client, model: SlowModel, **options: str) -> int:
    """The most calls of the burst that began while one step of a lone turn waited."""
    most = 0
    for _ in range(10):
        first = len(model.starts)
        events = [event async for event in client.stream("lone", tokens=False, **options)]
        asked = [e.time.timestamp() for e in events if e.type in ("turn.started", "tool.finished")]
        starts = model.starts[first:]
        for since, began in zip(asked, [at for at, who in starts if who == "lone"], strict=True):
            most = max(most, sum(since < at < began for at, _ in starts))
    return most


async def steps(lab: Lab) -> Rows:
    async with (
        slow_model(lab, 1, clients=CLIENTS) as (rig, model),
        rig.client() as same,
        rig.client("other") as other,
    ):
        await burst(rig, "burst", user="bulk")
        await reaches(rig, "turnwire_open_turns", BURST * 9 // 10)
        for whose, client in (("another client", other), ("another user", same)):
            count = await passed_by(client, model, user="lone")
            name = f"With one slot: calls of the burst that pass a waiting step of {whose}"
            yield judged(name, f"at most {count}", is_met=count <= 1)


async def weights(lab: Lab) -> Rows:
    clients = {"default": {"weight": 1}, "other": {"weight": 3}}
    async with slow_model(lab, 8, clients=clients) as (rig, model):
        await burst(rig, "light " + "x" * 4000, 2000)
        with suppress(AssertionError):
            await until(lambda: model.most_at_once == 8, timeout_s=10)
        most = model.most_at_once
        yield judged("Slots that one client alone uses, of 8", str(most), is_met=most == 8)
        await burst(rig, "heavy", 4000, "other")
        await until(lambda: model.tokens["heavy"])
        model.tokens.clear()
        await asyncio.sleep(15)
        ratio = model.tokens["heavy"] / model.tokens["light"]
        name = "Tokens at weight 3, for each at weight 1, whose prompts are longer"
        yield judged(name, f"{ratio:.2f}", is_met=abs(ratio / 3 - 1) <= 0.1)


if __name__ == "__main__":
    report(instant, at_start, users, slow_tool, steps, weights)
    sys.exit(bool(missed))
