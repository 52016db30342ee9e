"""Measures the index at size: `python -m bench.index`. Times are of CPU."""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.gateway.records import Topic
from turnwire_gateway.index import queries, writing
from turnwire_gateway.index.database import connect

CONVERSATIONS, WAITING_EVERY, TURNS_IN_A_BATCH = 200_000, 20, 32
TEXT = "A sentence of an ordinary length, as a person or a model might write it. " * 2


def turn(topic, number):
    name, call = f"{number * 2654435761 % 2**32:08x}", {"call_id": f"call_{number}"}
    events = [("turn.started", {"content": TEXT}), ("step.finished", {})]
    if number % WAITING_EVERY:
        events += [("tool.called", call), ("tool.finished", call | {"content": TEXT})]
        events += [("step.finished", {"content": TEXT}), ("turn.completed", {"content": TEXT})]
    else:
        events += [("approval.requested", call)]
    return [topic.event(name, kind, at=1e9 + number, **fields) for kind, fields in events]


def seconds(job, *args, **kwargs):
    began = time.process_time()
    job(*args, **kwargs)
    return time.process_time() - began


def measure(file):
    with closing(connect(file)) as db:
        topic, events, spent = Topic(), 0, 0.0
        for first in range(0, CONVERSATIONS, TURNS_IN_A_BATCH):
            batch = [e for n in range(first, first + TURNS_IN_A_BATCH) for e in turn(topic, n)]
            events, spent = events + len(batch), spent + seconds(writing.add, db, "web", batch, 0)
        print(f"{events} events, {spent / events * 1e6:.0f} µs and ", end="")
        print(f"{file.stat().st_size // events} bytes each")
        name, page = batch[0].value.split(b'"')[7].decode(), {"limit": 50}
        for label, query in {
            "list": lambda: queries.conversations(db, None, **page),
            "list, waiting": lambda: queries.conversations(db, "web", state="waiting", **page),
            "list, one id": lambda: queries.conversations(db, None, prefix=name, **page),
            "list, short prefix": lambda: queries.conversations(db, None, prefix="a", **page),
            "list, idle client": lambda: queries.conversations(db, "kiosk", **page),
            "transcript": lambda: queries.events(db, "web", name, after=0, max_bytes=10**6, **page),
            "inbox": lambda: queries.inbox(db, "web", **page),
            "tools": lambda: queries.tools(db, ["web"]),
        }.items():
            print(f"{label}: {statistics.median(seconds(query) for _ in range(9)) * 1000:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder) / "index.sqlite")
