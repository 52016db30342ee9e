"""What each front-end protocol adds to a turn, against the same turn through `POST …/messages`.

They take turns, so that drift hits both.
"""

import argparse
import json
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

import psutil
import uvloop

from bench.gateway import Http, gateway
from bench.lab import TURN, WARM_UP, Lab, open_lab, print_table
from turnwire.client import new_id

TARGET_MS = 2
AGENT = "helper"
QUESTION = {"role": "user", "content": TURN}

Way = Callable[[Any], Awaitable[Any]]
"""Runs a turn. It gets None for a conversation's first, and then what it returned last."""


async def post(http: Http, path: str, body: dict[str, Any]) -> bytes:
    async with http.session.post(path, json=body) as response:
        answer = await response.read()
        assert response.ok and b'"error":{' not in answer and b"RUN_ERROR" not in answer, answer
        return answer


async def message(http: Http, name: str | None, *, stream: bool) -> str:
    name = name or new_id()
    await post(http, f"/v1/conversations/{name}/messages", {"content": TURN, "stream": stream})
    return name


async def completion(http: Http, _earlier: None, *, stream: bool) -> None:
    body = {"model": AGENT, "messages": [QUESTION], "stream": stream}
    await post(http, "/v1/chat/completions", body)


async def response(http: Http, previous: str | None, *, stream: bool) -> str:
    body = {"model": AGENT, "input": TURN, "stream": stream, "previous_response_id": previous}
    answer = await post(http, "/v1/responses", body)
    return answer.split(b'"id":"')[1].split(b'"')[0].decode()


async def run(http: Http, thread: dict[str, Any] | None) -> dict[str, Any]:
    thread = thread or {"threadId": new_id(), "runId": "r", "messages": []}
    thread["messages"].append(QUESTION | {"id": new_id()})
    frames = (await post(http, f"/v1/agents/{AGENT}/ag-ui", thread)).split(b"data: ")
    end = json.loads(frames[-2])
    thread["messages"].append(
        {"id": end["messageId"], "role": "assistant", "content": "…", "metadata": end["metadata"]}
    )
    return thread


async def timed(way: Way, process: psutil.Process, *, is_later: bool) -> tuple[float, float]:
    """A turn's time and the gateway's CPU, in ms. A later turn follows its first at once."""
    earlier = await way(None) if is_later else None
    cpu, started = sum(process.cpu_times()[:2]), time.perf_counter()
    await way(earlier)
    return 1000 * (time.perf_counter() - started), 1000 * (sum(process.cpu_times()[:2]) - cpu)


async def measure(lab: Lab, seconds: float, warm_up_s: float) -> None:
    rows: list[tuple[object, ...]] = [
        ("Turn", "Pairs", "`messages`, ms", "Added, ms", "Gateway's CPU, ms", "For `messages`")
    ]
    async with lab.turnwire() as rig, gateway(lab, rig) as http:
        if warm_up_s:
            await lab.drive_turnwire(rig, replace(WARM_UP, warm_up_s=warm_up_s))
        process = psutil.Process(http.pid)
        for name, way, stream, is_later in (
            ("Chat completions", partial(completion, stream=False), False, False),
            ("Chat completions, streamed", partial(completion, stream=True), True, False),
            ("Responses", partial(response, stream=False), False, False),
            ("Responses, streamed", partial(response, stream=True), True, False),
            ("Responses, a later turn", partial(response, stream=False), False, True),
            ("AG-UI", run, True, False),
            ("AG-UI, a later turn", run, True, True),
        ):
            ways = partial(way, http), partial(message, http, stream=stream)
            for each in ways * 3:
                await each(None)
            pairs, until = [], time.monotonic() + seconds
            while time.monotonic() < until:
                pairs.append([await timed(each, process, is_later=is_later) for each in ways])
            figures = (
                statistics.median(plain[0] for _, plain in pairs),
                statistics.median(front[0] - plain[0] for front, plain in pairs),
                *(statistics.mean(pair[side][1] for pair in pairs) for side in (0, 1)),
            )
            rows.append((name, len(pairs), *(f"{figure:.1f}" for figure in figures)))
    print_table(*rows)
    print(f"\nThe target is at most {TARGET_MS} ms added.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=7, help="For each row.")
    parser.add_argument("--warm-up", type=float, default=20, help="Seconds of load, for Kafka.")
    options = parser.parse_args()
    with open_lab() as running:
        uvloop.run(measure(running, options.seconds, options.warm_up))
