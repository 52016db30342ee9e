"""What one client's costly schemas cost another: `make bench-schemas`."""

import asyncio
import json
import statistics
import time
import timeit
from itertools import count
from pathlib import Path

from bench.lab import TURN, Lab, open_lab, print_table
from bench.limits import reaches
from tests.checking.costly import large_cases, small_cases
from tests.rig.script import follow_plan
from turnwire_ops.testing import ScriptedModel
from turnwire_schemas.validation import Validator

CASES = small_cases() | large_cases()
ANSWERS = {name: json.dumps(case.value) for name, case in CASES.items()}
TREE_AND_CHAIN = ["a wrong leaf at depth 10", "17 chained anyOf"]
LOADS = {
    "A tree with a wrong leaf and a chain of 17 anyOf, 200 in a row": (TREE_AND_CHAIN * 100, 1),
    "The same, 200 at once": (TREE_AND_CHAIN * 100, 200),
    "Each small costly case, 5 times in a row": ([*small_cases()] * 5, 1),
    "Each large costly case, in a row": ([*large_cases()], 1),
}
"""The cases that a client sends, and how many it sends before it waits for them to end."""


async def answer(body):
    content = next(message["content"] for message in body["messages"] if message["role"] == "user")
    # The scripted server sends a word at a time, which is not what is measured here.
    return ANSWERS[content].replace(" ", "") if content in ANSWERS else await follow_plan(body)


def peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


async def send(rig, names: list[str], at_once: int) -> None:
    series = 'turnwire_turns_total{agent="costly"', 'turnwire_turns_total{agent=""'
    async with rig.producer() as producer:
        for number, name in enumerate(names, start=1):
            fields = {"conversation_id": str(number), "agent": "costly", "content": name}
            value = json.dumps(fields | {"response_schema": CASES[name].schema}).encode()
            await producer.send(rig.names.requests("default"), value, str(number).encode())
            if number % at_once == 0:
                await reaches(rig, series, number)


async def beside(lab: Lab, names: list[str], at_once: int) -> tuple[str, str, str]:
    agents = {"helper": {"model": "m", "tools": ["kit.*"]}, "costly": {"model": "m"}}
    config = {"agents": agents, "clients": {"default": {}, "other": {}}}
    async with lab.turnwire(**config) as rig, rig.client("other") as other:
        for _ in range(50):
            await other.ask(TURN)
        before_mb, seconds = peak_mb(rig.services[0].pid), []
        sending = asyncio.create_task(send(rig, names, at_once))
        while not sending.done():
            started = time.perf_counter()
            await other.ask(TURN)
            seconds.append(time.perf_counter() - started)
        await sending
        grown_mb = peak_mb(rig.services[0].pid) - before_mb
    return f"{statistics.median(seconds):.2f} s", f"{max(seconds):.2f} s", f"{grown_mb:.0f} MB"


def alone() -> None:
    def cpu_ms(check):
        return min(timeit.repeat(check, timer=time.thread_time, number=1, repeat=3)) * 1000

    rows = []
    for name, (schema, value, _) in CASES.items():
        validator = Validator(schema, is_stored=True)
        # Each differs a little, so that none comes from the cache.
        fresh = (schema | {"$comment": str(number)} for number in count())
        compiling = cpu_ms(lambda fresh=fresh: Validator(next(fresh), is_stored=True))
        checking = cpu_ms(lambda validator=validator, value=value: validator.problem(value))
        rows.append((name, f"{compiling:.1f} ms", f"{checking:.1f} ms"))
    print_table(("Case", "To compile or refuse", "To check"), *rows)


async def together(lab: Lab) -> None:
    async with ScriptedModel(answer) as model:
        lab.model_url = model.url
        rows = [(name, *await beside(lab, *load)) for name, load in LOADS.items()]
    print_table(("One client sends", "Another's median turn", "Slowest", "Generator grew"), *rows)


if __name__ == "__main__":
    alone()
    with open_lab() as lab:
        asyncio.run(together(lab))
