"""Arize Phoenix, an OTLP back end, as a process on loopback."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.deploy.programs import from_pypi
from tests.deploy.system import eventually, get
from turnwire_ops.local.ports import LOOPBACK, free_port
from turnwire_ops.local.process import Process

Span = dict[str, Any]

# Its gRPC receiver would listen on every interface, and has no setting to stop it.
_SERVE_WITHOUT_GRPC = """
from phoenix.server import app, main

grpc_server = app.GrpcServer
app.GrpcServer = lambda *args, **options: grpc_server(*args, **options | {"disabled": True})
main.main()
"""


@dataclass(frozen=True, slots=True)
class Phoenix:
    url: str

    @property
    def variables(self) -> dict[str, str]:
        """Make a service export here, with little delay."""
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "100"}

    @contextmanager
    def caller(self) -> Iterator[str]:
        """Record a backend's own span, named `caller`, and give its `traceparent`."""
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{self.url}/v1/traces")))
        with provider.get_tracer("backend").start_span("caller") as span:
            ids = span.get_span_context()
            yield f"00-{ids.trace_id:032x}-{ids.span_id:016x}-01"
        provider.shutdown()

    async def spans(self, traceparent: str) -> list[Span]:
        url, trace_id = f"{self.url}/v1/projects/default/spans", traceparent.split("-")[1]
        spans = json.loads(await get(url, limit="1000"))["data"]
        return [span for span in spans if span["context"]["trace_id"] == trace_id]

    async def shows(self, traceparent: str, expected: list[str]) -> list[Span]:
        """Wait until the trace has this outline, and return its spans."""

        async def look() -> list[Span]:
            spans = await self.spans(traceparent)
            assert outline(spans) == expected, "\n".join(outline(spans))
            return spans

        return await eventually(look)


def outline(spans: list[Span]) -> list[str]:
    """The spans' names, indented under their parents. A span whose parent is lost is a root."""
    ids = {span["context"]["span_id"] for span in spans}
    # `queued` is recorded only after a noticeable wait, which depends on the machine's load.
    ordered = sorted((s for s in spans if s["name"] != "queued"), key=lambda s: s["start_time"])

    def lines(parent: str | None, indent: str) -> Iterator[str]:
        for span in ordered:
            if (span["parent_id"] if span["parent_id"] in ids else None) == parent:
                yield indent + span["name"]
                yield from lines(span["context"]["span_id"], indent + "  ")

    return list(lines(None, ""))


@asynccontextmanager
async def running_phoenix(folder: Path) -> AsyncIterator[Phoenix]:
    python = from_pypi("phoenix", "arize-phoenix==20.26.1", "opentelemetry-sdk<1.46") / "python"
    port = free_port()
    env = {
        "HOME": str(folder),
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_HOST": LOOPBACK,
        "PHOENIX_PORT": str(port),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ENABLE_MCP_SERVER": "false",
    }
    command = [str(python), "-c", _SERVE_WITHOUT_GRPC, "serve"]
    process = Process(command, env=env, cwd=folder, log=folder / "phoenix.log")
    phoenix = Phoenix(f"http://{LOOPBACK}:{port}")
    process.start()
    try:
        await eventually(lambda: get(f"{phoenix.url}/healthz"), timeout_s=240)
        yield phoenix
    finally:
        process.kill()
