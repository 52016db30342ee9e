"""What rules, hooks and a fallback cost, and what turns notice when their first model is killed."""

import argparse
import asyncio
import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import uvloop

from bench.lab import BUSY, LONE, LOOKUP, TURN, WARM_UP, Lab, Rows, open_lab, print_table
from tests.conversation.driver import Driver, call, ids, spec
from tests.rig.script import plan
from turnwire import Client, StepFinished, TurnCompleted
from turnwire_ops.local.ports import free_port

TOOLS = ("--module", "bench.tools")
HELPER = {"model": "m", "tools": ["kit.*"]}
RULES = {
    "on one argument": "args.amount > 100",
    "that adds up the turn's calls": (
        "sum(calls.filter(c, c.tool == 'pay').map(c, c.args.amount) + [args.amount]) > 100"
    ),
}
CALLS_IN_A_STEP = 5


def step_cpu_s(rule: str | None) -> float:
    """The least that the core takes to admit the calls of one step."""
    pay = spec("pay", {"amount": {"type": "integer"}}, needs_approval=False)
    rules = [{"tool": "lib.pay", "when": rule}] if rule else []
    times = []
    for _ in range(300):
        driver = Driver(tools=[pay], agent={"require_approval": rules})
        for _ in range(2):  # The first turn builds what is kept.
            driver.say()
            started = time.process_time()
            made = driver.answer(*[call("pay", amount=n) for n in range(CALLS_IN_A_STEP)])
            times.append(time.process_time() - started)
            for call_id in ids(made):
                driver.result(call_id)
            driver.reply()
    return min(times)


async def rules() -> Rows:
    without = step_cpu_s(None)
    for name, rule in RULES.items():
        more_us = 1e6 * (step_cpu_s(rule) - without) / CALLS_IN_A_STEP
        yield f"A rule {name}, in a step of {CALLS_IN_A_STEP} calls", f"{more_us:.0f} µs a call"


async def hooks(lab: Lab, scale: float) -> Rows:
    hooked = HELPER | {"hooks": {"message": "kit.keep"}}
    controlled = hooked | {"require_approval": {"tool": "kit.*", "when": "size(calls) > 9"}}
    models = {name: {"url": lab.model_url, "name": name} for name in ("m", "spare")}
    cases: dict[str, tuple[dict[str, Any], str]] = {
        "A turn with one read-only call": ({"helper": HELPER}, TURN),
        "... beside an agent with hooks and rules": ({"helper": HELPER, "other": controlled}, TURN),
        "... with a fallback model": ({"helper": HELPER | {"model": ["m", "spare"]}}, TURN),
        "... with a hook": ({"helper": hooked}, TURN),
        "... with a second call, and its step": ({"helper": HELPER}, plan(LOOKUP, LOOKUP)),
    }
    for name, (agents, message) in cases.items():
        phases = [replace(p, message=message, seconds=scale * p.seconds) for p in (LONE, BUSY)]
        async with lab.turnwire(serves=TOOLS, agents=agents, models=models) as rig:
            lone, busy = await lab.drive_turnwire(rig, *phases)
        cpu = ", ".join(f"{busy.cpu_ms[n]:.2f} in the {n}" for n in ("generator", "executor"))
        yield name, f"{lone.median_ms:.1f} ms alone; ms of CPU at {BUSY.at_once} at once: {cpu}"


async def fallback(lab: Lab, scale: float, users: int) -> Rows:
    """Each step takes the model 0.2 s. Half of the turns are streamed, and half of them queue."""
    port, limit = free_port(), {"max_concurrency": users // 2}
    models = {
        "m": {"url": f"http://127.0.0.1:{port}/v1", "name": "m", **limit},
        "spare": {"url": lab.model_url, "name": "spare", **limit},
    }
    turns: list[tuple[float, float, bool]] = []
    """When each ended, how long it took, and whether it completed."""
    last_on_spare, is_over = 0.0, False

    async def user(client: Client, *, streams: bool) -> None:
        nonlocal last_on_spare
        while not is_over:
            started = time.monotonic()
            async for item in client.stream(plan(LOOKUP, delay_s=0.2), tokens=streams):
                if isinstance(item, StepFinished) and item.model == "spare":
                    last_on_spare = time.monotonic()
            now = time.monotonic()
            turns.append((now, now - started, isinstance(item, TurnCompleted)))

    with ExitStack() as stack:
        command = sys.executable, "-m", "bench.servers", "model", port
        first = stack.enter_context(lab.process("first-model", *command, port=port))
        agents = {"helper": HELPER | {"model": ["m", "spare"]}}
        async with (
            lab.turnwire(serves=TOOLS, agents=agents, models=models) as rig,
            rig.client() as client,
            asyncio.TaskGroup() as tasks,
        ):
            for number in range(users):
                tasks.create_task(user(client, streams=bool(number % 2)))
            await asyncio.sleep(5 + 10 * scale)
            killed_at = time.monotonic()
            first.kill()
            await asyncio.sleep(5 + 10 * scale)
            restarted_at = time.monotonic()
            first.start()
            await asyncio.sleep(15)
            is_over = True
    usual_s = statistics.median(took for at, took, _ in turns if killed_at - 5 < at < killed_at)
    after = [took for at, took, _ in turns if at >= killed_at]
    failed = sum(not completed for _, _, completed in turns)
    yield f"The first model killed under {users} turns at once", f"{failed} of {len(turns)} failed"
    yield (
        f"The slowest turn after that, over the usual {usual_s:.2f} s",
        f"{max(after) - usual_s:.2f} s more",
    )
    yield "From its restart to the fallback's last answer", f"{last_on_spare - restarted_at:.1f} s"


async def show(rows: Rows) -> None:
    async for name, figure in rows:
        print(f"| {name} | {figure} |", flush=True)


async def measure(lab: Lab, parts: list[str], scale: float, users: int) -> None:
    if "hooks" in parts:
        async with lab.turnwire() as rig:
            await lab.drive_turnwire(rig, replace(WARM_UP, warm_up_s=scale * WARM_UP.warm_up_s))
        await show(hooks(lab, scale))
    if "fallback" in parts:
        await show(fallback(lab, scale, users))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rules", "hooks", "fallback"])
    parser.add_argument("--scale", type=float, default=1, help="of how long each is measured")
    parser.add_argument("--users", type=int, default=200, help="turns at once, for `fallback`")
    options = parser.parse_args()
    print_table(("Measure", "Measured"))
    if "rules" in options.parts:
        asyncio.run(show(rules()))
    if options.parts != ["rules"]:
        with open_lab() as lab:
            uvloop.run(measure(lab, **vars(options)))


if __name__ == "__main__":
    main()
