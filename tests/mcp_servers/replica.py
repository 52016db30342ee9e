"""An executor's real jobs and runners over an MCP server, with no Kafka and no other replica."""

import asyncio
from contextlib import asynccontextmanager, nullcontext
from datetime import UTC, datetime, timedelta

from tests.rig.services import until
from turnwire.runtime.masking import Mask
from turnwire.runtime.tracing import Tracing
from turnwire_executor.job import Job, ReplicaParts
from turnwire_executor.mcp_server import open_server
from turnwire_executor.quarantine import Quarantine
from turnwire_executor.served import ServedTools
from turnwire_schemas.calls import Call, ReplyTo
from turnwire_schemas.config import McpConfig


class LoneReplica:
    """It is its own publisher and its own claims, which it always wins."""

    def __init__(self, secrets):
        self.tools = ServedTools(Mask(secrets), Tracing("test"))
        self.claimed, self.notes, self._results = [], [], {}

    @property
    def effects(self):
        return {spec.name: spec.effect for spec in self.tools.catalog.tools}

    async def until_waiting(self):
        await until(lambda: not self.tools.are_known.is_set())

    def job(self, tool, *, effect=None, approved=True, timeout_s=30, **arguments):
        call = Call(
            call_id=str(len(self._results)),
            tool=tool,
            arguments=arguments,
            context={},
            effect=effect or self.effects.get(tool, "side_effect"),
            approved=approved,
            expires_at=datetime.now(UTC) + timedelta(seconds=timeout_s),
            max_result_bytes=10_000,
            reply_to=ReplyTo(client="c", conversation_id="c", partition=0),
        )
        self._results[call.call_id] = []
        caught_up = asyncio.Event()
        caught_up.set()
        replica = ReplicaParts(self.tools, self, Quarantine())
        return Job(call, 0, "", replica, self, caught_up, is_shared=False, may_have_run=False)

    async def finish(self, job):
        await job.find_tool()
        await job.serve()
        (result,) = self._results[job.call.call_id]
        self.images = result.images
        return result.status, result.content

    async def call(self, tool, **options):
        return await self.finish(self.job(tool, **options))

    async def result(self, result, _traceparent, **_):
        self._results[result.call_id].append(result)

    async def progress(self, _call, note, _traceparent):
        self.notes.append(note)

    async def winner_finishes(self, *_, **__):
        return False

    async def contest(self, call_id, *_):
        self.claimed.append(call_id)
        return True

    def holding(self, _claim):
        return nullcontext()

    def attempts(self, _):
        return []

    unexplained = attempts


@asynccontextmanager
async def serving(*, secrets=(), trust_hints=True, **config):
    replica = LoneReplica(secrets)
    async with open_server(McpConfig(trust_hints=trust_hints, **config), replica.tools):
        yield replica
