"""calfkit: `agent` and `tool` each run one worker, and with no argument this is the client."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

import uvloop
from calfkit import Agent, Client, OpenAIModelClient, ProvisioningConfig, Worker, agent_tool
from openai import AsyncOpenAI, DefaultAioHttpClient

from bench.load import Turn, drive


@agent_tool
async def lookup_hours(branch: Literal["central", "west"]) -> str:
    """Look up the opening hours of a library branch."""
    return {"central": "09:00–17:00", "west": "10:00–16:00"}[branch]


def kafka() -> Client:
    provisioning = ProvisioningConfig(enabled=True)
    return Client.connect(os.environ["KAFKA"], provisioning=provisioning, logger=None)


def agent() -> Agent:
    server = {"base_url": os.environ["MODEL_URL"], "api_key": "unused"}
    model = OpenAIModelClient("scripted", **server)
    model.client = AsyncOpenAI(**server, http_client=DefaultAioHttpClient())
    return Agent("librarian", model_client=model, tools=[lookup_hours])


async def work(role: str) -> None:
    nodes = [agent() if role == "agent" else lookup_hours]
    tuning = {"fetch_max_wait_ms": 10, "auto_offset_reset": "earliest"}
    await Worker(kafka(), nodes, max_workers=1024, extra_subscribe_kwargs=tuning).run()


@asynccontextmanager
async def connect() -> AsyncIterator[Turn]:
    client = kafka()
    librarian = client.agent("librarian")

    async def turn(message: str) -> str:
        return (await librarian.execute(message, timeout=120)).output

    yield turn
    await client.aclose()


if __name__ == "__main__":
    uvloop.run(work(sys.argv[1])) if sys.argv[1:] else drive(connect)
