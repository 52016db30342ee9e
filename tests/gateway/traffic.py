"""A help desk's made-up events, as a generator writes them."""

import math
import random
import time
from datetime import UTC, datetime
from typing import NamedTuple

from turnwire.runtime import kafka
from turnwire_schemas import events as e
from turnwire_schemas.config import Price

CLIENTS = ("web", "mobile", "kiosk")
PRICES = {
    "large": Price(input=1.25, cached=0.125, output=10),
    "small": Price(input=0.1, output=0.4),
}
_TOOLS = {
    "teller": [("find_charges", "bank"), ("refund", "bank")],
    "advisor": [("search", "manuals"), ("list_rates", "bank")],
    "concierge": [("search", "branches"), ("book_appointment", "branches")],
}
AGENTS = tuple(_TOOLS)
_NEEDS_APPROVAL = ("refund", "book_appointment")
_QUESTIONS = [
    "I think I was charged twice at Harbour Books last week. Can you check?",
    "What rate would I get on a two-year savings account?",
    "Is the west branch open on Saturday, and can I see someone about a mortgage?",
    "My card was declined abroad. What should I do?",
]
_TEXT = "A sentence of an ordinary length, as a person or a model might write it. " * 2
_LONGEST_S = 35
"""No turn takes longer, so no event lies in the future."""
_WARM_UP_TURNS = 300
"""None of them is refused: a refused turn counts under its agent only once that has had a turn."""


class Published(NamedTuple):
    conversation_id: str
    value: bytes
    headers: list[tuple[str, bytes]]


def history(
    conversations, *, clients=CLIENTS, first_seq=1, spans_s=(900, 3600, 86_400, 6 * 86_400)
):
    """Yield a client and a turn's events for each of `stored-0`, `stored-1`…, the oldest first.

    An equal share of them is spread over each of the spans, which all end now.
    """
    dice, now, times = random.Random(0), time.time(), []
    while len(times) < conversations:
        at = now - _LONGEST_S - dice.random() * spans_s[len(times) % len(spans_s)]
        if dice.random() < 0.75 + 0.25 * math.sin(at / 400):
            times.append(at)
    for number, at in enumerate(sorted(times)):
        turn = _Turn(dice, f"stored-{number}", at, first_seq)
        turn.begin(may_be_refused=number > _WARM_UP_TURNS)
        yield dice.choices(clients, range(len(clients), 0, -1))[0], turn.events


async def publish(generator, turns):
    """Write what `history` gives to the clients' topics, with a generator's settings."""
    options = {"linger_ms": 50, "max_batch_size": 256 * 1024}
    async with kafka.started(kafka.producer(generator, **options)) as producer:
        for client, events in turns:
            topic = generator.names.events(client)
            for name, value, headers in events:
                await producer.send(topic, value, name.encode(), headers=headers)
        await producer.flush()


class _Turn:
    def __init__(self, dice, name, at, seq):
        self.events, self._dice, self._name, self._at, self._seq = [], dice, name, at, seq
        self._request_id = f"{dice.getrandbits(96):024x}"
        self._traceparent = f"00-{dice.getrandbits(128):032x}-{dice.getrandbits(64):016x}-01"
        self._is_outage = (time.time() - at) % 2700 // 240 == 5

    def begin(self, *, may_be_refused):
        dice, received_at = self._dice, _moment(self._at)
        agent = dice.choices(list(_TOOLS), (5, 3, 2))[0]
        began = {"agent": agent, "content": dice.choice(_QUESTIONS), "received_at": received_at}
        if may_be_refused and dice.random() < 0.004:
            error = e.Error.of(e.ErrorCode.OVERLOADED, "The client has too many open turns.")
            self.add(e.TurnFailed, 0.005, error=error, unstarted=e.Unstarted(**began))
        else:
            self.add(e.TurnStarted, 0.01, **began)
            self._run(agent)

    def add(self, kind, after_s, **fields):
        self._at += after_s
        ids = {"conversation_id": self._name, "request_id": self._request_id}
        event = kind(**ids, time=_moment(self._at), seq=self._seq + len(self.events), **fields)
        headers = [("ce_type", event.type.encode()), ("traceparent", self._traceparent.encode())]
        self.events.append(Published(self._name, event.encode(), headers))

    def _run(self, agent):
        dice = self._dice
        model = "small" if agent == "concierge" else "large"
        if self._is_outage and model == "large" and dice.random() < 0.4:
            failed = {"step": 1, "model": model, "started_at": _moment(self._at)}
            self.add(e.AttemptFailed, 5 * dice.random(), **failed, cause="It answered 503.")
            if dice.random() < 0.5:
                return self._fail(e.ErrorCode.MODEL_UNAVAILABLE)
            model = "small"
        self._step(1, model, calls=1)
        if not self._call(*dice.choices(_TOOLS[agent], (5, 1))[0]):
            return None
        if agent == "teller" and dice.random() < 0.1:
            self._delegate()
        if (luck := dice.random()) < 0.01:
            return self._fail(dice.choice([e.ErrorCode.DEADLINE_EXCEEDED, e.ErrorCode.STEP_LIMIT]))
        if luck < 0.02:
            return self.add(e.TurnCancelled, 0.3, reason="cancelled")
        usage = self._step(2, model, calls=0)
        return self.add(e.TurnCompleted, 0, content=_TEXT, usage=usage)

    def _step(self, step, model, *, calls, **whose):
        dice, started_at = self._dice, _moment(self._at)
        read = dice.randrange(400, 3000)
        usage = e.Usage(
            input_tokens=read,
            output_tokens=dice.randrange(20, 400),
            cached_tokens=read // 3 * step // 2,
        )
        seconds = min(5, dice.lognormvariate(-0.2 if model == "large" else -1, 0.5))
        fields = {"step": step, "started_at": started_at, "usage": usage, "calls": calls}
        content = "" if calls else _TEXT
        self.add(e.StepFinished, seconds, **fields, content=content, model=model, **whose)
        return usage

    def _call(self, tool, executor):
        """Return whether it ended."""
        dice, call = self._dice, {"call_id": f"call_{self._request_id}_0", "tool": tool}
        arguments, status = {"query": "charges in May"}, "ok"
        if tool in _NEEDS_APPROVAL:
            expires_at = _moment(self._at + 7 * 86_400)
            self.add(e.ApprovalRequested, 0, **call, arguments=arguments, expires_at=expires_at)
            status = dice.choices(["ok", "rejected", "outcome_unknown", None], (900, 90, 3, 7))[0]
            if status is None:
                return False
            self._at += 8 * dice.random()
        elif dice.random() < 0.02:
            status = "error"
        if status != "rejected":
            self.add(e.ToolCalled, 0, **call, arguments=arguments, executor=executor)
            if dice.random() < 0.0005:
                return False
        outcome = {"status": status, "content": _TEXT, "original_bytes": len(_TEXT)}
        self.add(e.ToolFinished, dice.lognormvariate(-2.5, 0.7), **call, **outcome)
        if status == "outcome_unknown" and dice.random() < 0.6:
            self.add(e.ToolLateResult, 0.1, **call, **outcome | {"status": "ok"})
        return True

    def _delegate(self):
        call = {"call_id": f"call_{self._request_id}_1", "tool": "advisor"}
        self.add(e.ToolCalled, 0, **call, arguments={"task": "Find the rate."}, executor="")
        self._step(1, "small", calls=0, parent_call_id=call["call_id"], agent="advisor")
        self.add(e.ToolFinished, 0, **call, status="ok", content=_TEXT, original_bytes=len(_TEXT))

    def _fail(self, code):
        self.add(e.TurnFailed, 0.5, error=e.Error.of(code, "It went wrong."))


def _moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)
