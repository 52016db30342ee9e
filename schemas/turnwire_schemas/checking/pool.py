"""A limit on many pieces of work together, each of which has a budget of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Pool:
    """It counts only within `shared`. The piece that empties it still has its whole budget."""

    def __init__(self, steps: float) -> None:
        self._steps = steps
        self._left: ContextVar[float | None] = ContextVar("left", default=None)

    @contextmanager
    def shared(self) -> Iterator[None]:
        outside = self._left.set(self._steps)
        try:
            yield
        finally:
            self._left.reset(outside)

    @property
    def is_empty(self) -> bool:
        return (left := self._left.get()) is not None and left <= 0

    def spend(self, steps: float) -> None:
        if (left := self._left.get()) is not None:
            self._left.set(left - steps)
