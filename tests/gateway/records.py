"""Makes the records of an events topic, for an index that has no broker."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import count

from aiokafka import ConsumerRecord

from tests.gateway.traffic import history

_OUTCOME = {"tool": "renew", "status": "ok", "content": "Done.", "original_bytes": 5}
_NOTE = {"tool": "renew", "note": "Soon.", "expires_at": "2200-01-01T00:00:00Z"}
_FIELDS = {
    "turn.started": {"agent": "librarian", "content": "Hello", "history": None},
    "approval.requested": {"tool": "renew", "arguments": {}, "expires_at": "2100-01-01T00:00:00Z"},
    "tool.called": {"tool": "renew", "arguments": {}, "executor": "library"},
    "tool.requested": {"tool": "locate", "arguments": {}, "expires_at": "2100-01-01T00:00:00Z"},
    "tool.deferred": _NOTE,
    "tool.progress": _NOTE,
    "tool.backgrounded": _NOTE,
    "tool.finished": _OUTCOME,
    "tool.late_result": _OUTCOME,
}


class Topic:
    def __init__(self):
        self._seqs = Counter()
        self._offsets = count()

    def event(self, conversation_id, kind, *, at=1000.0, turn=1, **fields):
        self._seqs[conversation_id] += 1
        event = {
            "type": kind,
            "conversation_id": conversation_id,
            "request_id": f"r{turn}",
            "seq": self._seqs[conversation_id],
            "time": datetime.fromtimestamp(at, UTC).isoformat(),
            **_FIELDS.get(kind, {}),
            **fields,
        }
        return self.record(json.dumps(event).encode(), turn=turn)

    def record(self, value, *, turn=1, headers=None):
        headers = headers or [("traceparent", f"00-{turn:032x}-{turn:016x}-01".encode())]
        return ConsumerRecord("events", 0, next(self._offsets), 0, 0, b"", value, 0, 0, 0, headers)


def index_traffic(conversations):
    """Yield a client and its next records, as many as the index takes at once."""
    topic, batches = Topic(), defaultdict(list)
    for client, events in history(conversations):
        batches[client] += [topic.record(each.value, headers=each.headers) for each in events]
        if len(batches[client]) >= 200:
            yield client, batches.pop(client)
    yield from batches.items()
