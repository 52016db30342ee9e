"""The executor's Prometheus metrics."""

from prometheus_client import Gauge, Histogram

from turnwire.runtime.metrics import SECONDS

RUN_SECONDS = Histogram(
    "turnwire_tool_seconds", "Runs of a tool, with retries", ["tool", "status"], buckets=SECONDS
)
HOOK_SECONDS = Histogram(
    "turnwire_hook_run_seconds",
    "Runs of a hook, with retries",
    ["hook", "outcome"],
    buckets=SECONDS,
)
OPEN_CALLS = Gauge("turnwire_executor_open_calls", "Calls read and not yet finished")
