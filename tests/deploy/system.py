"""A local stack, and a backend that talks to it with nothing but Kafka records."""

import asyncio
import json
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
from aiokafka import AIOKafkaProducer

from turnwire import Client
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.local.ports import LOOPBACK, free_port
from turnwire_ops.local.services import Replica
from turnwire_ops.local.stack import Stack
from turnwire_ops.testing import ScriptedModel
from turnwire_schemas.config import Config
from turnwire_schemas.events import ApprovalRequested, Event, Terminal

T = TypeVar("T")

PARTITIONS = 2
RENEW = '<|tool_call_start|>[renew_loan(loan_id="loan-1001")]<|tool_call_end|>'
PAY = "<|tool_call_start|>[pay_fine()]<|tool_call_end|>"
ORDER = "<|tool_call_start|>[order_book()]<|tool_call_end|>"
DELEGATE = '<|tool_call_start|>[clerk(task="Order it.")]<|tool_call_end|>'
HAND_OVER = "<|tool_call_start|>[transfer_to_clerk()]<|tool_call_end|>"
"""What the scripted model says to call a tool."""


@dataclass(frozen=True, slots=True)
class System:
    stack: Stack
    client: Client

    def replica(self, role: str) -> Replica:
        return next(replica for replica in self.stack.replicas if replica.role == role)

    async def send(self, content: str, *, traceparent: str = "", **fields: Any) -> str:
        """Start a conversation, and return its id."""
        settings, conversation = self.client.settings, uuid.uuid4().hex
        request = {"conversation_id": conversation, "content": content, **fields}
        async with AIOKafkaProducer(**settings.connection()) as producer:
            await producer.send_and_wait(
                settings.names.requests(settings.client),
                json.dumps(request).encode(),
                conversation.encode(),
                headers=[("traceparent", traceparent.encode())] if traceparent else [],
            )
        return conversation

    async def first(self, kind: Any, conversation: str) -> Any:
        """Wait for a conversation's first event of a class."""
        async with aclosing(self.client.events(from_start=True)) as events:
            while True:
                event = await anext(events)
                if event.conversation_id == conversation and isinstance(event, kind):
                    return event

    async def approve(self, conversation: str) -> None:
        asked = await self.first(ApprovalRequested, conversation)
        await self.client.approve(conversation, asked.call_id)

    async def ending(self, conversation: str) -> Event:
        return await self.first(Terminal, conversation)


def desk_config(model: ScriptedModel) -> Config:
    main = {"url": model.url, "name": "scripted", "dialect": "lfm2.5"}
    gone = f"http://{LOOPBACK}:{free_port()}"
    return Config.model_validate(
        {
            "partitions": PARTITIONS,
            "models": {
                "main": main | {"price": {"input": 1, "output": 4}},
                "gone": main | {"url": gone},
            },
            "agents": {
                "clerk": {"model": "main", "tools": ["desk.*"]},
                "porter": {"model": "main", "delegates": ["clerk"], "handoffs": ["clerk"]},
                "stand-in": {"model": ["gone", "main"], "hooks": {"message": "desk.trim"}},
            },
            "executors": {"desk": {"module": "desk.py"}},
        }
    )


@asynccontextmanager
async def running(config: Config, folder: Path, env: Mapping[str, str]) -> AsyncIterator[System]:
    with Stack(config, project=Path(__file__).parent, folder=folder, env=env) as stack:
        async with Client(KafkaSettings.of(stack.credentials["client.default"])) as client:
            yield System(stack, client)


async def eventually(look: Callable[[], Awaitable[T]], *, timeout_s: float = 60) -> T:
    """Repeat `look` until its assertions hold. A server that is still starting may refuse it."""
    deadline = asyncio.get_running_loop().time() + timeout_s
    while True:
        try:
            return await look()
        except (AssertionError, aiohttp.ClientError):
            if asyncio.get_running_loop().time() > deadline:
                raise
        await asyncio.sleep(0.2)


async def get(url: str, **params: str) -> str:
    async with aiohttp.request("GET", url, params=params, raise_for_status=True) as response:
        return await response.text()
