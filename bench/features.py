"""Each feature through each interface, at its usual size and at ten times that.

`make bench-features`, or name some. A time that grows more than tenfold is a fault.
"""

import base64
import io
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from PIL import Image

from bench import filler
from bench.fronts import AGENT, QUESTION, post
from bench.gateway import gateway
from bench.lab import LOOKUP, TURN, Lab, Rows, report
from tests.rig.script import plan
from turnwire import ClientTool
from turnwire.client import new_id
from turnwire_ops.testing import call

TOOLS = ("--module", "bench.tools")
HELPER = {"model": "m", "tools": ["kit.*"]}

Action = Callable[[int], Awaitable[object]]
"""Does something once, at a size."""


async def growth(name: str, usual: int, action: Action, times: int = 9) -> tuple[str, str]:
    """The sizes take turns, so that drift hits both."""
    took: dict[int, list[float]] = {usual: [], 10 * usual: []}
    for _ in range(times):
        for size, times_s in took.items():
            started = time.perf_counter()
            await action(size)
            times_s.append(time.perf_counter() - started)
    small, large = (1000 * statistics.median(each) for each in took.values())
    return name.format(f"{usual:,}; {10 * usual:,}"), f"{small:.0f} ms; {large:.0f} ms"


def _earlier(turns: int) -> list[dict[str, Any]]:
    said = [("user", "Is it open on a Sunday?"), ("assistant", "It is, in the summer. " * 20)]
    return [{"role": role, "content": text, "id": new_id()} for role, text in said * turns]


def _photo(kilobytes: int) -> list[dict[str, Any]]:
    side, file = int((kilobytes * 1000) ** 0.5), io.BytesIO()
    Image.frombytes("L", (side, side), random.Random(0).randbytes(side * side)).save(file, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": url}}]


async def waits(lab: Lab) -> Rows:
    agents = {
        "helper": HELPER | {"delegates": ["scout"], "handoffs": ["scout"]},
        "scout": HELPER | {"description": "Looks things up."},
    }
    async with (
        lab.turnwire(serves=TOOLS, agents=agents, clients={"default": {}}) as rig,
        rig.client() as client,
    ):
        ask = partial(client.ask, agent="helper")

        def delegating(count: int) -> Awaitable[object]:
            return ask(plan([call("scout", task=plan(LOOKUP, tag=f"{n}")) for n in range(count)]))

        def with_client_tools(count: int) -> Awaitable[object]:
            tools = [ClientTool(name=f"own_{n}", description="Asks.") for n in range(count)]
            calls = [call(tool.name) for tool in tools]
            return ask(plan(calls), client_tools=tools, on_call=lambda _: "Oslo")

        def handing_over(turns: int) -> Awaitable[object]:
            return ask(plan(call("transfer_to_scout")), history=_earlier(turns))

        async def approving(count: int) -> None:
            content = plan([call("refund", label=f"{n}") for n in range(count)])
            async for item in client.stream(content, agent="helper", tokens=False):
                if item.type == "approval.requested":
                    await client.approve(item.conversation_id, item.call_id)

        yield await growth("`Client`: {} sub-agents at once", 3, delegating)
        yield await growth("`Client`: {} client tools, all called", 3, with_client_tools)
        yield await growth("`Client`: a handoff, with {} turns of `history`", 20, handing_over)
        yield await growth("`Client`: {} approvals, one after another", 3, approving)


async def stored(lab: Lab) -> Rows:
    async with lab.turnwire() as rig, rig.client() as client, gateway(lab, rig) as http:
        for turns in (20, 200):
            for _ in range(turns):
                await client.ask(TURN, conversation_id=f"{turns}")
            await filler.run(rig, "export", f"{turns}", output=rig.folder / f"{turns}.jsonl")

        async def get(part: str, turns: int) -> None:
            assert await http.get(f"/v1/conversations/{turns}/{part}")

        async def fork_and_erase(turns: int) -> None:
            await client.erase((await client.fork(f"{turns}")).conversation_id)

        def command(*words: str) -> Action:
            return lambda turns: filler.run(rig, *(word.format(turns) for word in words))

        export, config = f"{rig.folder}/{{}}.jsonl", f"{rig.folder}/turnwire.yaml"
        actions: dict[str, Action] = {
            "`Client`: the whole history": lambda turns: client.history(f"{turns}"),
            "`Client`: the last turn's prompts": lambda turns: client.prompts(f"{turns}"),
            "`Client`: a fork and its erasure": fork_and_erase,
            "HTTP: a page of history": partial(get, "history"),
            "HTTP: the last turn's prompts": partial(get, "prompts"),
            "HTTP: a page of the transcript": partial(get, "transcript"),
            "`turnwire export`": command("export", "{}"),
            "`turnwire inspect --prompt`": command("inspect", "{}", "--prompt"),
            "`turnwire replay`": command("replay", export, "--config", config),
        }
        for name, action in actions.items():
            yield await growth(f"{name}, of {{}} turns", 20, action, 3 if "turnwire" in name else 9)


async def control(lab: Lab) -> Rows:
    rule = {"tool": "kit.*", "when": "size(calls.filter(c, c.tool == 'echo')) > 99"}
    hooks = dict.fromkeys(("message", "result", "reply"), "kit.keep")
    agents = {"helper": HELPER | {"hooks": hooks, "require_approval": rule}}
    async with lab.turnwire(serves=TOOLS, agents=agents) as rig, rig.client() as client:

        def calling(count: int) -> Awaitable[object]:
            return client.ask(plan([call("echo", text=f"{n}") for n in range(count)]))

        def resuming(turns: int) -> Awaitable[object]:
            return client.ask(TURN, history=_earlier(turns))

        name = "`Client`, with a rule and all three hooks: {}"
        yield await growth(f"{name} calls at once", 3, calling)
        yield await growth(f"{name} turns of `history`", 20, resuming)
        yield await growth(f"{name} KB of text", 10, lambda size: client.ask("word " * 200 * size))


async def front_ends(lab: Lab) -> Rows:
    async with lab.turnwire() as rig, rig.client() as client, gateway(lab, rig) as http:

        def completing(messages: list[Any], **fields: object) -> Awaitable[object]:
            body = {"model": AGENT, "messages": messages, **fields}
            return post(http, "/v1/chat/completions", body)

        def responding(turns: int) -> Awaitable[object]:
            body = {"model": AGENT, "input": [*_earlier(turns), QUESTION]}
            return post(http, "/v1/responses", body)

        def running(turns: int) -> Awaitable[object]:
            messages = [*_earlier(turns), QUESTION | {"id": new_id()}]
            body = {"threadId": new_id(), "runId": "r", "messages": messages}
            return post(http, f"/v1/agents/{AGENT}/ag-ui", body)

        def offering(count: int) -> Awaitable[object]:
            fields = {"type": "object", "properties": {new_id(): {"type": "string"}}}
            own = [{"name": f"own_{n}", "parameters": fields} for n in range(count)]
            return completing([QUESTION], tools=[{"type": "function", "function": f} for f in own])

        photos = {size: _photo(size) for size in (200, 2000)}
        actions: dict[str, tuple[int, Action]] = {
            "Chat completions: {} earlier turns": (
                20,
                lambda n: completing([*_earlier(n), QUESTION]),
            ),
            "Responses: {} earlier turns": (20, responding),
            "AG-UI: {} earlier turns": (20, running),
            "Chat completions: {} new tools of the caller's": (10, offering),
            "Chat completions: a photo of {} KB": (
                200,
                lambda size: completing([{"role": "user", "content": photos[size]}]),
            ),
            "`Client`: a photo of {} KB": (200, lambda size: client.ask(photos[size])),
        }
        for name, (usual, action) in actions.items():
            yield await growth(name, usual, action)


if __name__ == "__main__":
    report(waits, stored, control, front_ends)
