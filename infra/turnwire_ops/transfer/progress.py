"""Counts conversations on standard error: in place on a terminal, and now and then in a log."""

import math
import time
from typing import Self

from rich.live import Live

from turnwire_ops.terminal import err

_SHOWN_EVERY_S, _LOGGED_EVERY_S = 0.1, 2


def conversations(count: int) -> str:
    return f"{count:,} conversation{'' if count == 1 else 's'}"


class Counter:
    def __init__(self, verb: str, total: float = math.inf) -> None:
        self.count = 0
        self._verb = verb
        self._of = "" if total == math.inf else f" of {total:,}"
        self._live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False)
        self._every_s = _SHOWN_EVERY_S if err.is_terminal else _LOGGED_EVERY_S
        self._shown_at = time.monotonic()

    def __enter__(self) -> Self:
        if err.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def add(self) -> None:
        self.count += 1
        if (now := time.monotonic()) > self._shown_at + self._every_s:
            self._shown_at, text = now, f"{self._verb} {self.count:,}{self._of}"
            if err.is_terminal:
                self._live.update(text, refresh=True)
            else:
                err.print(text)
