"""Waits for something that can only be polled."""

import time
from collections.abc import Callable

from turnwire.errors import SetupError


def wait_until(condition: Callable[[], bool], *, timeout_s: float, failure: str) -> None:
    """Raise a `SetupError` that says `failure` unless the condition comes true in time."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise SetupError(failure)
        time.sleep(0.05)
