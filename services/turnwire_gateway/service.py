"""Builds a gateway and runs it."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

from turnwire.runtime.kafka import Cluster
from turnwire.runtime.process import BROKER_PATIENCE_S, health_routes, serve_http
from turnwire.runtime.settings import ServiceSettings
from turnwire.runtime.tracing import Tracing
from turnwire.runtime.waiting import UnderWay, wait_at_most
from turnwire_gateway.api.app import build_app
from turnwire_gateway.api.cutoff import Cutoff
from turnwire_gateway.api.observed import Observed
from turnwire_gateway.clients import GatewayClients
from turnwire_gateway.credentials import Credentials
from turnwire_gateway.gateway import Gateway
from turnwire_gateway.index import Index
from turnwire_schemas.config import Config

_DRAIN_S = 10
_LAST_WORDS_S = 1


async def serve(
    config: Config, credentials_dir: Path, settings: ServiceSettings, _tracing: Tracing
) -> None:
    credentials, stopping = Credentials(credentials_dir, config), asyncio.Event()
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        clusters = {
            client: await enter(Cluster.connect(each, patience_s=BROKER_PATIENCE_S))
            for client, each in credentials.clients.items()
        }
        for client, cluster in clusters.items():
            await cluster.partitions(config.names.requests(client), config.names.tokens(client))
        index = await enter(Index.open(clusters, config, folder=settings.cache_dir))
        gateway = Gateway(
            config, credentials, await enter(GatewayClients(credentials.clients)), index
        )

        async def is_ready() -> bool:
            reachable = await asyncio.gather(*(each.is_reachable() for each in clusters.values()))
            is_serving = all(reachable) and index.is_built and not stopping.is_set()
            return is_serving and await gateway.clients.can_send()

        observed = Observed(build_app(gateway), unobserved=dict(health_routes(is_ready)))
        app = Cutoff(observed)
        await serve_http(app, settings, _work(gateway, observed.requests, app, stopping), stopping)


async def _work(
    gateway: Gateway, requests: UnderWay, cutoff: Cutoff, stopping: asyncio.Event
) -> None:
    indexing = asyncio.create_task(gateway.index.run())
    indexing.add_done_callback(lambda _: stopping.set())
    try:
        await stopping.wait()
        # Event streams can resume on another replica. Turns under way are given time to end.
        gateway.clients.end_backlogs()
        await wait_at_most(requests.idle, _DRAIN_S)
        # Each route then says in its own protocol how to go on.
        gateway.clients.end_waits()
        await wait_at_most(requests.idle, _LAST_WORDS_S)
        if indexing.done():
            indexing.result()
    finally:
        cutoff.now()
        indexing.cancel()
        await asyncio.wait([indexing])
