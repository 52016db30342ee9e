"""Shorthand for running turns and reading their events."""

import json

from tests.rig.services import until
from turnwire_schemas.events import Terminal


async def run(client, content, **options):
    return [event async for event in client.stream(content, tokens=False, **options)]


async def upto(events, kind):
    """Advance a stream to its next event of one type."""
    while (event := await anext(events)).type != kind:
        pass
    return event


def of_type(events, kind):
    return [event for event in events if event.type == kind]


def statuses(events):
    return [event.status for event in of_type(events, "tool.finished")]


def report(completed):
    return json.loads(completed.content)


async def stored(client, wanted, count=1):
    """Wait until the events topic holds `count` events that `wanted` accepts."""

    async def found():
        events = [e async for e in client.events(from_start=True, follow=False) if wanted(e)]
        return len(events) >= count and events

    return await until(found)


def is_terminal(event):
    return isinstance(event, Terminal)
