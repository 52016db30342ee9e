"""Lets a command that owns processes stop them in order, however it is told to stop."""

import signal


def interrupt_on_signals() -> None:
    """Raise `KeyboardInterrupt` on SIGTERM, and on SIGINT even in a shell's background job."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
