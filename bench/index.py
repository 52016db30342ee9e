"""Measures the index at size: `python -m bench.index [CONVERSATIONS]`. Times are of CPU."""

import json
import statistics
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.gateway.records import index_traffic
from tests.gateway.traffic import CLIENTS, PRICES
from turnwire_gateway.index import queries, turn_list, writing
from turnwire_gateway.index.database import connect
from turnwire_gateway.index.overview import overview
from turnwire_gateway.index.tools import tools
from turnwire_gateway.index.totals import RANGES


def seconds(job, *args):
    began = time.process_time()
    job(*args)
    return time.process_time() - began


def reads(db, client, event):
    name, now = event["conversation_id"], time.time()
    listed, found = (partial(q, db, limit=50) for q in (queries.conversations, turn_list.turns))
    return {
        "list": lambda: listed(None),
        "list, waiting": lambda: listed(client, state="waiting"),
        "list, one id": lambda: listed(None, prefix=name),
        "list, idle client": lambda: listed("idle"),
        "transcript": lambda: queries.events(db, client, name, after=0, limit=50, max_bytes=10**6),
        "inbox": lambda: queries.inbox(db, None, limit=50),
        "tools": lambda: tools(db, CLIENTS, {}),
        "turns": found,
        "turns, failed": lambda: found(code="step_limit", agent="advisor", tool="search"),
        "turns, one request": lambda: found(request_id=event["request_id"]),
        "turns, waiting": lambda: found(waiting_for="approval"),
        "turns, none matches": lambda: found(tool="unused"),
    } | {
        f"overview, {span}": partial(overview, db, None, span, now=now, prices=PRICES)
        for span in RANGES
    }


def measure(file, conversations):
    with closing(connect(file)) as db:
        events, spent = 0, 0.0
        for client, batch in index_traffic(conversations):
            events, spent = events + len(batch), spent + seconds(writing.add, db, client, batch, 0)
        print(f"{events} events, {spent / events * 1e6:.0f} µs and ", end="")
        print(f"{file.stat().st_size // events} bytes each")
        for label, read in reads(db, client, json.loads(batch[0].value)).items():
            print(f"{label}: {statistics.median(seconds(read) for _ in range(9)) * 1000:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder) / "index.sqlite", int(sys.argv[1]) if sys.argv[1:] else 200_000)
