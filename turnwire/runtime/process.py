"""What every service process has: logs, traces, health routes, signals and an exit code."""

import asyncio
import gc
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, NoReturn, Protocol, TextIO, cast

import structlog
import uvicorn
import uvloop
from faststream.asgi import AsgiFastStream, AsgiResponse
from faststream.asgi.types import ASGIApp, Receive, Scope, Send
from prometheus_client import disable_created_metrics, make_asgi_app

from turnwire.errors import SetupError
from turnwire.runtime.connections import guard_process
from turnwire.runtime.kafka import Cluster
from turnwire.runtime.logs import configure_logs
from turnwire.runtime.masking import Mask, MaskedStream
from turnwire.runtime.settings import KafkaSettings, ServiceSettings
from turnwire.runtime.tracing import Tracing

log = structlog.get_logger()

BROKER_PATIENCE_S = 30


class Service(Protocol):
    async def run(self, stopping: asyncio.Event) -> None:
        """Serve until `stopping` is set, then drain."""

    @property
    def is_ready(self) -> bool: ...


Work = Coroutine[Any, Any, None]
Wiring = Callable[[Cluster, ServiceSettings, Tracing], AbstractAsyncContextManager[Service]]


def serve(name: str, wire: Wiring, *, mask: Mask | None = None) -> NoReturn:
    """Run a service that works on Kafka alone, as this whole process."""

    async def main(settings: ServiceSettings, tracing: Tracing) -> None:
        stopping = asyncio.Event()
        async with (
            Cluster.connect(KafkaSettings.read(), patience_s=BROKER_PATIENCE_S) as cluster,
            wire(cluster, settings, tracing) as service,
        ):

            async def is_ready() -> bool:
                return service.is_ready and not stopping.is_set() and await cluster.is_reachable()

            app = AsgiFastStream(asgi_routes=health_routes(is_ready), logger=None)
            await serve_http(app, settings, service.run(stopping), stopping)

    run_process(name, main, mask=mask)


def run_process(
    name: str, main: Callable[[ServiceSettings, Tracing], Work], *, mask: Mask | None = None
) -> NoReturn:
    """Run `main` and exit: with 78 after a `SetupError`, whose text is then the last line."""
    if mask:
        sys.stdout = cast(TextIO, MaskedStream(sys.stdout, mask))
        sys.stderr = cast(TextIO, MaskedStream(sys.stderr, mask))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    guard_process()
    disable_created_metrics()  # type: ignore[no-untyped-call]
    code, tracing = os.EX_OK, None
    try:
        settings = ServiceSettings.read()
        configure_logs(settings.log_level)
        tracing = Tracing(name, mask)
        uvloop.run(main(settings, tracing))
    except* SetupError as errors:
        print(_first(errors), file=sys.stderr)
        code = os.EX_CONFIG
    except* Exception:
        log.exception("The service stopped on an error")
        code = code or 1
    if tracing:
        flushing = threading.Thread(target=tracing.shutdown, daemon=True)
        flushing.start()
        flushing.join(timeout=2)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # A normal exit would wait for the thread of a tool that hangs.


def health_routes(is_ready: Callable[[], Awaitable[bool]]) -> list[tuple[str, ASGIApp]]:
    """A service whose work stops exits, so any answer at all from `/healthz` is the truth."""

    async def readyz(scope: Scope, receive: Receive, send: Send) -> None:
        ready = await is_ready()
        response = AsgiResponse(b"ready" if ready else b"not ready", 200 if ready else 503)
        await response(scope, receive, send)

    return [
        ("/healthz", AsgiResponse(b"alive", 200)),
        ("/readyz", readyz),
        ("/metrics", make_asgi_app()),
    ]


async def serve_http(
    app: ASGIApp, settings: ServiceSettings, work: Work, stopping: asyncio.Event
) -> None:
    """Serve `app` for as long as `work` runs. SIGINT and SIGTERM set `stopping`."""
    try:
        listener = socket.create_server((settings.http_host, settings.http_port), backlog=2048)
    except OSError as error:
        work.close()
        raise SetupError(f"TURNWIRE_HTTP_HOST and TURNWIRE_HTTP_PORT: {error.strerror}") from None
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    server = _Server(
        uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=2,
            # Clients and proxies must drop an idle connection first, or a request can meet its end.
            timeout_keep_alive=120,
        )
    )
    log.info("Started", http="http://{}:{}".format(*listener.getsockname()))
    # By default the collector walks every module and open turn many times a second, for nothing.
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    async with asyncio.TaskGroup() as tasks:
        serving = tasks.create_task(server.serve([listener]))
        try:
            await work
        finally:
            # Also after a failure: each request that is cut off would log a traceback.
            server.should_exit = True
            await asyncio.wait([serving])


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the service, which answers health checks while it drains."""
        yield


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
