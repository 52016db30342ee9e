"""What each front-end protocol adds to a turn, against the same turn through `Client`.

They take turns, so that drift hits both. They are two clients, so neither reads for the other.
"""

import argparse
import json
import statistics
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import psutil
import uvloop

from bench.gateway import Http, gateway, median_ms
from bench.lab import TURN, WARM_UP, Lab, open_lab, print_table
from turnwire import Client
from turnwire.client import new_id

TARGET_MS = 2
AGENT = "helper"
QUESTION = {"role": "user", "content": TURN}

Way = Callable[[Any], Awaitable[Any]]
"""Runs a turn. It gets None for a conversation's first, and then what it returned last."""


async def direct(client: Client, name: str | None, *, stream: bool) -> str:
    name = name or new_id()
    if stream:
        async for _ in client.stream(TURN, conversation_id=name):
            pass
    else:
        await client.ask(TURN, conversation_id=name)
    return name


async def post(http: Http, path: str, body: dict[str, Any]) -> bytes:
    async with http.session.post(path, json=body) as response:
        answer = await response.read()
        assert response.ok and b'"error":{' not in answer and b"RUN_ERROR" not in answer, answer
        return answer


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
    frames = (await post(http, f"/v1/ag-ui/{AGENT}", thread)).split(b"data: ")
    end = json.loads(frames[-2])
    thread["messages"].append(
        {"id": end["messageId"], "role": "assistant", "content": "…", "metadata": end["metadata"]}
    )
    return thread


async def turn_ms(way: Way, *, is_later: bool, times: int) -> float:
    """A later turn is the second of its conversation, sent as soon as the first has ended."""
    if not is_later:
        return await median_ms(partial(way, None), times)
    return statistics.median(
        [await median_ms(partial(way, await way(None)), 1) for _ in range(times)]
    )


async def measure(lab: Lab, rounds: int, times: int) -> None:
    rows: list[tuple[object, ...]] = [("Turn", "ms added", f"≤ {TARGET_MS}", "Gateway's CPU, ms")]
    async with (
        lab.turnwire(clients={"default": {}, "direct": {}}) as rig,
        rig.client("direct") as client,
        gateway(lab, rig) as http,
    ):
        if rounds > 3:
            await lab.drive_turnwire(rig, WARM_UP)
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
            ways = partial(way, http), partial(direct, client, stream=stream)
            timed = partial(turn_ms, is_later=is_later, times=times)
            await timed(ways[0])
            before = sum(process.cpu_times()[:2])
            pairs = [[await timed(each) for each in ways] for _ in range(rounds)]
            cpu_ms = (
                1000 * (sum(process.cpu_times()[:2]) - before) / rounds / times / (1 + is_later)
            )
            added = statistics.median(through - alone for through, alone in pairs)
            rows.append(
                (name, f"{added:.2f}", "yes" if added <= TARGET_MS else "no", f"{cpu_ms:.2f}")
            )
    print_table(*rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="Up to 3 skip the warm-up.")
    parser.add_argument("--times", type=int, default=40, help="Turns of each kind in a round.")
    options = parser.parse_args()
    with open_lab() as running:
        uvloop.run(measure(running, options.rounds, options.times))
