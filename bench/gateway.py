"""What the gateway adds to a turn, and to a first token."""

import json
import statistics
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import aiohttp

from bench.lab import TURN, Lab
from tests.rig.services import Rig, until
from turnwire_ops.local.ports import free_port
from turnwire_ops.testing import ScriptedModel

CONSOLE = {"list": "/v1/conversations", "inbox": "/v1/approvals", "tools": "/v1/tools"}


class Http:
    def __init__(self, session: aiohttp.ClientSession, pid: int) -> None:
        self.session, self.pid = session, pid

    async def get(self, path: str) -> bytes:
        async with self.session.get(path) as response:
            return await response.read() if response.ok else b""

    async def message(self, content: str, conversation_id: str = "") -> str:
        path = f"/v1/conversations/{conversation_id or uuid.uuid4().hex}/messages"
        async with self.session.post(path, json={"content": content}) as response:
            return (await response.json())["content"]

    async def completion(self, content: str) -> str:
        async with self._chat(content, stream=False) as response:
            return (await response.json())["choices"][0]["message"]["content"]

    async def first_token_at(self, content: str) -> float:
        times = []
        async with self._chat(content, stream=True) as response:
            async for line in response.content:
                chunk = json.loads(line[5:]) if line.startswith(b"data: {") else {}
                if chunk.get("choices") and chunk["choices"][0]["delta"].get("content"):
                    times.append(time.perf_counter())
        return times[0]

    def _chat(self, content: str, *, stream: bool):
        body = {"model": "helper", "messages": [{"role": "user", "content": content}]}
        return self.session.post("/v1/chat/completions", json=body | {"stream": stream})


@asynccontextmanager
async def gateway(lab: Lab, rig: Rig) -> AsyncIterator[Http]:
    port, token = free_port(), rig.credentials["client.default"]["TURNWIRE_API_KEY"]
    files = ["--config", rig.folder / "turnwire.yaml", "--credentials", rig.folder / "credentials"]
    command = [sys.executable, "-m", "turnwire_ops", "gateway", *files]
    with lab.process("gateway", *command, port=port, TURNWIRE_HTTP_PORT=str(port)) as process:
        async with aiohttp.ClientSession(
            f"http://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {token}"},
            connector=aiohttp.TCPConnector(limit=0),
        ) as session:
            http = Http(session, process.pid)
            await until(lambda: http.get("/readyz"))
            yield http


async def median_ms(action: Callable[[], Awaitable[object]], times: int) -> float:
    durations = []
    for _ in range(times):
        started = time.perf_counter()
        await action()
        durations.append(time.perf_counter() - started)
    return 1000 * statistics.median(durations)


async def added_latency_ms(lab: Lab) -> float:
    """A lone turn through the OpenAI endpoint, less one through `Client`.

    They take turns, so that drift hits both. They are two clients, so neither reads for the other.
    """
    async with (
        lab.turnwire(clients={"default": {}, "direct": {}}) as rig,
        rig.client("direct") as client,
        gateway(lab, rig) as http,
    ):
        ways = partial(http.completion, TURN), partial(client.ask, TURN)
        rounds = [[await median_ms(way, 50) for way in ways] for _ in range(20)]
    return statistics.median(through - direct for through, direct in rounds)


async def first_token_delay_ms(lab: Lab) -> float:
    """The model runs in this process, so that one clock times both ends."""
    written_at = 0.0

    async def script(_body: object) -> str:
        nonlocal written_at
        written_at = time.perf_counter()
        return "Open from nine."

    async with ScriptedModel(script) as model:
        own = Lab(lab.folder, lab.kafka, model.url)
        async with own.turnwire() as rig, gateway(own, rig) as http:
            delays = [await http.first_token_at("When?") - written_at for _ in range(500)]
    return 1000 * statistics.median(delays)
