"""What the services' Prometheus metrics share."""

import prometheus_client

SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
"""Histogram buckets, from an instant tool to a person's approval."""

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
