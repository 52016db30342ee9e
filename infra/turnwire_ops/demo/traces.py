"""Receives the spans of every process over OTLP/HTTP, and draws a trace as a tree."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from rich.text import Text
from rich.tree import Tree

from turnwire_ops.local.ports import LOOPBACK
from turnwire_ops.terminal import line

EXPORT_DELAY_MS = 50


@dataclass(frozen=True, slots=True)
class Received:
    service: str
    span: Span

    def attribute(self, name: str) -> str:
        values = (item.value for item in self.span.attributes if item.key == name)
        return next((value.string_value or str(value.int_value) for value in values), "")


class TraceReceiver:
    """Listens on loopback while it is entered."""

    def __init__(self) -> None:
        self._spans: list[Received] = []
        self._arrival = threading.Condition()
        receive = self._receive

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                receive(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def env(self) -> dict[str, str]:
        """Makes a service send every span here promptly, whatever the user's own variables say."""
        url = f"http://{LOOPBACK}:{self._server.server_port}/v1/traces"
        return {
            "OTEL_SDK_DISABLED": "false",
            "OTEL_TRACES_EXPORTER": "otlp",
            "OTEL_TRACES_SAMPLER": "always_on",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_TRACES_COMPRESSION": "none",
            "OTEL_BSP_SCHEDULE_DELAY": str(EXPORT_DELAY_MS),
        }

    def trace_of(
        self, conversation_id: str, *, calls: int, timeout_s: float = 10
    ) -> list[Received]:
        """The spans of a conversation's only turn, once its calls' have come too. Else none."""

        def whole_trace() -> list[Received]:
            trace_ids = {
                received.span.trace_id
                for received in self._spans
                if received.span.name.startswith("invoke_agent")
                and received.attribute("gen_ai.conversation.id") == conversation_id
            }
            trace = [received for received in self._spans if received.span.trace_id in trace_ids]
            executed = sum(received.span.name.startswith("execute_tool") for received in trace)
            return trace if executed >= calls else []

        with self._arrival:
            return self._arrival.wait_for(whole_trace, timeout_s)

    def _receive(self, body: bytes) -> None:
        with self._arrival:
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
                resource = {item.key: item.value.string_value for item in batch.resource.attributes}
                for scope in batch.scope_spans:
                    self._spans += [Received(resource["service.name"], s) for s in scope.spans]
            self._arrival.notify_all()


def draw(trace: list[Received]) -> Tree:
    ids = {received.span.span_id for received in trace}
    children = defaultdict(list)
    for received in sorted(trace, key=lambda received: received.span.start_time_unix_nano):
        parent = received.span.parent_span_id
        children[parent if parent in ids else b""].append(received)

    def grow(tree: Tree, span_id: bytes) -> Tree:
        for child in children[span_id]:
            grow(tree.add(_label(child)), child.span.span_id)
        return tree

    return grow(Tree(Text(f"trace {trace[0].span.trace_id.hex()}", "dim"), guide_style="dim"), b"")


def _label(received: Received) -> Text:
    span = received.span
    ms = (span.end_time_unix_nano - span.start_time_unix_nano) / 1e6
    duration = f"{ms:.1f} ms" if ms < 1000 else f"{ms / 1000:.1f} s"
    details = [duration, received.service.removeprefix("turnwire-")]
    if tokens_in := received.attribute("gen_ai.usage.input_tokens"):
        details.append(f"{tokens_in}→{received.attribute('gen_ai.usage.output_tokens')} tokens")
    failed = span.status.code == Status.STATUS_CODE_ERROR
    return line(span.name, "red" if failed else "") + line(f"  {' · '.join(details)}", "dim")
