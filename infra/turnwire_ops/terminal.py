"""Writes to the terminal. Text from users, models and tools is shown, never interpreted."""

import re

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
"""For what a command was asked for."""
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)
"""For progress, questions and warnings."""

# Control characters but tab and newline, and the marks that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str, style: str = "") -> Text:
    """Spell out whatever a terminal would act on."""
    return Text(_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text), style)


def line(text: str, style: str = "", *, limit: int | None = None) -> Text:
    """Like `plain`, on one line of at most `limit` characters."""
    text = text.replace("\n", "\\n")
    return plain(text if limit is None or len(text) <= limit else f"{text[: limit - 1]}…", style)


def progress() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=err,
    )
