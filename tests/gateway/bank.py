"""A stack of its own for deciding on calls: its inbox starts empty, and its services may stop."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.gateway.model import HaltingModel
from tests.gateway.site import Caller, Site, at
from tests.rig.services import until
from turnwire import KafkaSettings
from turnwire_ops.local.stack import Stack
from turnwire_ops.testing import call
from turnwire_schemas.config import Config

_FOR_FINANCE = {
    "tool": "bank.refund",
    "when": "args.amount > 100",
    "approvers": "finance",
    "editable": False,
}


@asynccontextmanager
async def running_bank(
    folder, *, trace_url="https://traces.invalid/{trace_id}", env=None, prices=(), clients=None
):
    """Each of the `prices` is that of a model that no agent has."""
    async with HaltingModel() as model:
        scripted = {"url": model.url, "name": "scripted", "dialect": "native", "vision": True}
        teller = {"model": "scripted", "tools": "bank.*"}
        tools = str(Path(__file__).with_name("bank_tools.py"))
        executor = {"module": tools, "context": ["account"], "env": {"BANK_FLAGS": str(folder)}}
        config = Config.model_validate(
            {
                "partitions": 2,
                "models": {"scripted": scripted | {"price": {"input": 1.25, "output": 10}}}
                | {name: scripted | {"price": prices[name]} for name in prices},
                "agents": {
                    "teller": teller,
                    "hasty": teller | {"approval_timeout_s": 0.5},
                    "chatty": teller | {"background_after_s": 0},
                    "careful": teller | {"require_approval": [_FOR_FINANCE]},
                    "host": {"model": "scripted", "delegates": ["teller"], "handoffs": ["chatty"]},
                    "auditor": teller | {"max_steps": 3},
                },
                "executors": {"bank": executor},
                "clients": clients or {"web": {}},
                "gateway": {
                    "trace_url": trace_url,
                    "operators": {
                        "ada": {"role": "approve"},
                        "bob": {"role": "approve"},
                        "vic": {"role": "view"},
                    },
                },
            }
        )
        env = {"TURNWIRE_DRAIN_S": "1", **(env or {})}
        with Stack(config, project=folder, folder=folder / "state", env=env) as stack:
            yield Site(model, config, stack, folder)


@dataclass
class Bank:
    """Acts as the backend, and as Bob, who decides on calls beside the person under test."""

    site: Site
    web: Caller
    bob: Caller
    names: list[str] = field(default_factory=list)

    def new_name(self, prefix=""):
        self.names.append(f"{prefix}c-{uuid.uuid4().hex[:12]}")
        return self.names[-1]

    async def ask(self, *replies, name=None, **fields):
        """Start a turn, and return its first waiting call. By default, that books an entry."""
        self.site.model.says(*replies or [call("book", entry={"n": len(self.names)})])
        message = {"content": "Do it.", **fields}
        _, accepted = await self.web.post(at(name or self.new_name(), "messages"), message)
        return accepted["waiting_for"]

    async def decide(self, waiting, decision="approve", **fields):
        body = {"call_id": waiting["call_id"], "decision": decision, **fields}
        status, answer = await self.bob.post(
            at(waiting["conversation_id"], "approvals"), body, client="web"
        )
        assert status == 200, answer

    async def events(self, waiting, kind):
        """Of the conversation that the call is in."""
        _, transcript = await self.web.get(at(waiting["conversation_id"], "transcript"))
        return [event for event in transcript["events"] if event["type"] == kind]

    async def wait_for(self, waiting, kind):
        return await until(lambda: self.events(waiting, kind))

    async def inbox(self):
        _, page = await self.web.get("/v1/approvals")
        return page["approvals"]

    def settings(self, holder="client.web"):
        return KafkaSettings.of(self.site.stack.credentials[holder])

    def raise_flag(self, name):
        (self.site.project / name).touch()

    @asynccontextmanager
    async def stopped(self, role):
        replica = next(each for each in self.site.stack.replicas if each.role == role)
        await asyncio.to_thread(replica.process.stop)
        try:
            yield
        finally:
            replica.process.start()
            await until(lambda: asyncio.to_thread(replica.is_ready))

    async def erase_all(self):
        await asyncio.gather(*(self.web.post(at(name, "erase")) for name in self.names))
