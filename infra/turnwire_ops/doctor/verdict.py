"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Verdict:
    status: Literal["ok", "failed", "skipped"]
    subject: str
    detail: str


def some(names: list[str]) -> str:
    """As many as suit one line."""
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
