"""Counts the console's figures from raw events, sharing no code with the index."""

import json
import math
from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

from turnwire.runtime import kafka

_ENDINGS = ("turn.completed", "turn.failed", "turn.cancelled")
_WAITS = ("approval.requested", "tool.called", "tool.deferred", "tool.requested")


class Ended(NamedTuple):
    time: float
    client: str
    agent: str
    model: str
    state: str
    code: str | None
    seconds: float | None
    request_id: str


class Spent(NamedTuple):
    time: float
    client: str
    agent: str
    model: str
    input: int
    output: int
    cached: int


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


class Recount:
    """Takes each conversation's events in their order."""

    def __init__(self, prices):
        self.ended, self.spent, self.results = [], [], defaultdict(list)
        self._prices, self._turns, self._calls = prices, {}, {}

    @classmethod
    async def of_topics(cls, clients, prices):
        """Read all events of the clients whose Kafka settings these are."""
        recount = cls(prices)
        for settings in clients:
            async with kafka.Cluster.connect(settings) as cluster:
                partitions = await cluster.partitions(settings.names.events(settings.client))
            async with kafka.Reader.open(settings, partitions) as reader:
                async for records in reader.catch_up():
                    for record in records:
                        recount.add(settings.client, record.value)
        return recount

    def add(self, client, value):
        event = json.loads(value)
        kind, time = event["type"], seconds_of(event["time"])
        key = client, event["conversation_id"], event["request_id"]
        if kind == "turn.started":
            self._turns[key] = {"agent": event["agent"], "due": seconds_of(event["received_at"])}
        turn = self._turns.get(key, {})
        if kind == "agent.changed" and turn:
            turn["agent"] = event["agent"]
        if kind in ("step.finished", "attempt.failed") and "parent_call_id" not in event:
            turn["model"] = event["model"]
        if kind in ("step.finished", "conversation.summarized"):
            tokens = (event["usage"][f"{each}_tokens"] for each in ("input", "output", "cached"))
            agent = event.get("agent", turn["agent"])
            self.spent.append(Spent(time, client, agent, event["model"], *tokens))
        if kind in _ENDINGS:
            self._end(client, event, time, self._turns.pop(key, None))
        if "call_id" in event or kind == "conversation.erased":
            self._follow_calls(client, event, time)

    def _end(self, client, event, time, turn):
        agent = turn["agent"] if turn else event["unstarted"]["agent"]
        model = event.get("unfinished", turn or {}).get("model", "-")
        state, code = event["type"].removeprefix("turn."), event.get("error", {}).get("code")
        seconds = time - (turn["due"] if turn else seconds_of(event["unstarted"]["received_at"]))
        seconds = seconds if turn or seconds >= 1 else None
        self.ended.append(
            Ended(time, client, agent, model, state, code, seconds, event["request_id"])
        )

    def _follow_calls(self, client, event, time):
        kind, where = event["type"], (client, event["conversation_id"])
        if kind == "conversation.erased":
            self._calls = {key: wait for key, wait in self._calls.items() if key[0] != where}
            self.results[client] = [row for row in self.results[client] if row[-1] != where]
            return
        key = where, event["call_id"]
        if kind in _WAITS:
            self._calls[key] = kind, event.get("executor", self._calls.get(key, ("", None))[1])
        elif kind in ("tool.finished", "tool.late_result"):
            self._calls.pop(key, None)
        if kind == "tool.finished":
            self.results[client].append((time, event["tool"], event["status"], where))
            if event["status"] == "outcome_unknown":
                self._calls[key] = "unknown", None

    def check_overview(self, overview, **whose):
        """`whose` are the `client`, `agent` and `model` that it was narrowed to."""
        since, step_s = seconds_of(overview["since"]), overview["step_s"]
        ended, spent = (
            [row for row in rows if row.time >= since and _is_of(row, whose)]
            for rows in (self.ended, self.spent)
        )
        self._check(overview["total"], ended, spent)
        steps = {(seconds_of(each["start"]) - since) // step_s: each for each in overview["steps"]}
        self._check_each(steps, lambda row: (row.time - since) // step_s, ended, spent)
        for by in ("client", "agent", "model"):
            groups = {each["name"]: each for each in overview[f"{by}s"]}
            self._check_each(groups, lambda row, by=by: getattr(row, by), ended, spent)
        self._check_waits(overview, whose.get("client"))

    def check_tools(self, tools):
        latest = (row for rows in self.results.values() for row in sorted(rows)[-5000:])
        shown = Counter()
        for use in tools:
            shown.update({(use["tool"], status): n for status, n in use["statuses"].items()})
        counted = Counter(row[1:3] for row in latest)
        assert shown == counted, (shown - counted, counted - shown)

    def request_ids(self, **whose):
        return sorted(row.request_id for row in self.ended if _is_of(row, whose))

    def _check_each(self, shown, key_of, ended, spent):
        parts = defaultdict(lambda: ([], []))
        for place, rows in enumerate((ended, spent)):
            for row in rows:
                parts[key_of(row)][place].append(row)
        assert parts.keys() <= shown.keys()
        for key, figures in shown.items():
            self._check(figures, *parts[key])

    def _check(self, figures, ended, spent):
        states = Counter(row.state for row in ended)
        counted = {
            "turns": len(ended),
            "failed": states["failed"],
            "cancelled": states["cancelled"],
            "failures": Counter(row.code for row in ended if row.code),
            "input_tokens": sum(row.input for row in spent),
            "output_tokens": sum(row.output for row in spent),
            "cached_tokens": sum(row.cached for row in spent),
        }
        assert {name: figures[name] for name in counted} == counted, (figures, counted)
        cost = sum(self._cost(row) for row in spent if row.model in self._prices)
        assert math.isclose(figures["cost"] or 0, cost), (figures, cost)
        seconds = sorted(row.seconds for row in ended if row.seconds is not None)
        for percent in (50, 95):
            exact = max(0.005, seconds[-(-len(seconds) * percent // 100) - 1]) if seconds else 0
            shown = figures[f"p{percent}_s"] or 0
            assert math.isclose(shown, exact, rel_tol=0.05), (figures, exact)

    def _cost(self, row):
        price = self._prices[row.model]
        cached = price.input if price.cached is None else price.cached
        read = (row.input - row.cached) * price.input + row.cached * cached
        return (read + row.output * price.output) / 1e6

    def _check_waits(self, overview, client):
        waits = Counter(wait for key, wait in self._calls.items() if client in (None, key[0][0]))
        shown = Counter(
            {
                ("approval.requested", None): overview["approvals"]["calls"],
                ("unknown", None): overview["unknown_outcomes"]["calls"],
            }
        )
        for each in overview["executors"]:
            shown["tool.called", each["executor"]] = each["sent"]["calls"]
            shown["tool.deferred", each["executor"]] = each["deferred"]["calls"]
        del waits["tool.called", ""], waits["tool.requested", None]
        assert shown == waits, (shown, waits)


def _is_of(row, whose):
    return all(getattr(row, name) == value for name, value in whose.items())
