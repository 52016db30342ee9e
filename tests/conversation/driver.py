"""Runs one conversation's core in memory, with a clock that moves only when told to."""

from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from itertools import count

import msgspec

from turnwire_generator.conversation import (
    Address,
    Catalogs,
    Conversation,
    Seen,
    Ticket,
    World,
    decide,
)
from turnwire_generator.conversation import commands as do
from turnwire_generator.conversation.inputs import (
    ModelAnswered,
    ReportArrived,
    RequestArrived,
    ResultArrived,
    Resumed,
    SlotGranted,
    StartNext,
    TimePassed,
)
from turnwire_generator.conversation.prompts import rebuild
from turnwire_generator.pictures import images_of
from turnwire_generator.prompt import Answer, TokenCounts, ToolCall
from turnwire_generator.values import replace
from turnwire_schemas.calls import (
    Call,
    Catalog,
    Deferral,
    HookSpec,
    HookVerdict,
    Progress,
    ReplyTo,
    Result,
    ToolSpec,
)
from turnwire_schemas.config import Config
from turnwire_schemas.history import SUMMARIES
from turnwire_schemas.requests import Approval, ClientResult, Message

ADDRESS = Address("default", "c")
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
TOKENS = TokenCounts(10, 5)


def spec(name, properties=None, **fields):
    parameters = {"type": "object", "properties": properties or {}, "additionalProperties": False}
    return ToolSpec(name=name, parameters=parameters, **fields)


READ_ONLY = {"effect": "read_only", "needs_approval": False}
HOURS = spec("hours", {"branch": {"enum": ["central", "west"]}}, **READ_ONLY, timeout_s=10)
RENEW = spec("renew", {"loan": {"type": "string"}}, timeout_s=10)
NOTIFY = spec("notify", {"to": {"type": "string"}}, needs_approval=False, timeout_s=10)


def call(name, **arguments):
    return ToolCall(name, arguments)


def bare(message):
    """Without what the model does not see."""
    hidden = {"turn": None, "step": None} | ({"failed": False} if hasattr(message, "calls") else {})
    return replace(message, **{name: v for name, v in hidden.items() if hasattr(message, name)})


class Driver:
    def __init__(self, *, tools=(HOURS, RENEW, NOTIFY), agent=None, executor=None, generator=None):
        self.configure(agent=agent, executor=executor, generator=generator)
        if tools is not None:
            self.announce(*tools)
        self.now = 1000.0
        self.is_rolling_out = False
        self.state = Conversation()
        self.events, self.dispatched, self.prompts = [], [], []
        self.history, self.shelf, self._seen = {}, {}, {}
        self.histories = defaultdict(dict)
        """Those of sub-agents."""
        self.stored = defaultdict(dict)
        """Every thread's messages, with their openings and bases. The others are `bare`."""
        self.setups, self.forwarded, self.sent = {}, [], []
        self.at_model = []
        """The threads that have asked for the model."""
        self.notes = []
        self._ids = count(1)

    def configure(self, *, name="a", agent=None, executor=None, generator=None, **settings):
        config = Config.model_validate(
            {
                "models": {"m": {"url": "http://127.0.0.1/v1", "name": "m"}},
                "agents": {name: {"model": "m", "tools": ["lib.*"], **(agent or {})}},
                "executors": {"lib": executor, "other": None},
                "generator": generator,
                **settings,
            }
        )
        self.world = World(config, Catalogs(config), self, 0, lambda: self.is_rolling_out)

    def announce(self, *tools, executor="lib", hooks=()):
        hooks = [HookSpec(name=name, timeout_s=5) for name in hooks]
        self.world.catalogs.add(executor, Catalog(tools=list(tools), hooks=hooks))

    def messages(self, _address, thread, start, end):
        history = self.stored[thread]
        if thread == SUMMARIES:
            return [history[start]] if start in history else []
        return [history[index] for index in range(start, end)]

    def everything(self, _address):
        for thread, history in sorted(self.stored.items()):
            yield from [(thread, index, history[index]) for index in sorted(history)]

    def image(self, _address, image_id):
        every = (i for *_, message in self.everything(ADDRESS) for i in images_of(message))
        return next(image.url for image in every if image.id == image_id)

    def setup(self, _client, setup_id):
        return self.setups.get(setup_id)

    def queued(self, _address, number):
        return self.shelf[number]

    def seen(self, _address, request_id):
        return self._seen.get(request_id)

    def feed(self, happened):
        """Return the events that the input led to."""
        before = len(self.events)
        self.state, commands = decide(ADDRESS, self.state, happened, now=self.now, world=self.world)
        for command in commands:
            match command:
                case do.Publish(event):
                    self.events.append(event)
                case do.Dispatch(_, record):
                    self.dispatched.append(record)
                case do.Remember(thread, index, message):
                    history = self.histories[thread] if thread else self.history
                    assert history.get(index, bare(message)) == bare(message)
                    history[index], self.stored[thread][index] = bare(message), message
                case do.Share(setup):
                    self.setups[setup.id] = setup
                case do.Forward(_, arrival):
                    self.forwarded.append(arrival)
                case do.StoreQueued(number, arrival):
                    self.shelf[number] = arrival
                case do.MarkSeen(request_id, outcome):
                    self._seen[request_id] = Seen(outcome)
                case do.Forget():
                    self.history, self._seen = {}, dict.fromkeys(self._seen, Seen(None))
                    self.stored.clear()
                    self.histories.clear()
                case do.AskModel(thread):
                    self.at_model = list(dict.fromkeys([*self.at_model, thread]))
                case do.AbortModel(thread):
                    self.at_model = [other for other in self.at_model if other != thread]
                case do.CallModel(_, _, prompt):
                    self.sent.append(command)
                    self.prompts.append(replace(prompt, messages=[*map(bare, prompt.messages)]))
                case do.NoteWait() | do.NoteSubAgent() | do.NoteHook():
                    self.notes.append(command)
        if self.state.can_start_next:
            self.feed(StartNext())
        return self.events[before:]

    @property
    def wants_model(self):
        return bool(self.at_model)

    def ticket(self, request_id=None, deadline_s=None, agent="a", not_before=None):
        deadline = deadline_s and (not_before or self.now) + deadline_s
        request_id = request_id or f"r{next(self._ids)}"
        return Ticket(request_id, self.now, TRACEPARENT, "", agent, deadline, not_before=not_before)

    def send(self, request):
        agent, at = getattr(request, "agent", None) or "a", getattr(request, "not_before", None)
        deadline_s = getattr(request, "deadline_s", None)
        ticket = self.ticket(request.request_id, deadline_s, agent, at and at.timestamp())
        return self.feed(RequestArrived(ticket, request))

    def in_seconds(self, seconds):
        return datetime.fromtimestamp(self.now + seconds, UTC)

    def say(self, content="hi", **fields):
        return self.send(Message(conversation_id="c", content=content, **fields))

    def grant_slot(self, thread=None, model=""):
        """By default, to the thread that asked first."""
        return self.feed(SlotGranted(model, thread=self.at_model[0] if thread is None else thread))

    def prompt(self, thread=None):
        self.grant_slot(thread)
        return self.prompts[-1]

    def answer(
        self, *calls, content="", tokens=TOKENS, was_streamed=False, thread=None, model="", **fields
    ):
        thread = self.at_model[0] if thread is None else thread
        if ended := self.grant_slot(thread, model):
            return ended
        self.at_model.remove(thread)
        turn = self.state.turns[thread]
        step, attempt = (turn.ticket.request_id, turn.step), f"a{next(self._ids)}"
        answer = Answer(content, calls, tokens=tokens, **fields)
        return self.feed(
            ModelAnswered(*step, attempt, self.now, answer, was_streamed, thread=thread)
        )

    def reply(self, content="done", **fields):
        return self.answer(content=content, **fields)

    def result(self, call_id, content="fine", status="ok", executor="lib", **fields):
        reply_to = ReplyTo(client="default", conversation_id="c", partition=0)
        result = Result(
            call_id=call_id, reply_to=reply_to, status=status, content=content, **fields
        )
        return self.feed(ResultArrived(executor, result))

    @property
    def open_hooks(self):
        return [c for c in self.dispatched if c.call_id in self.state.screenings]

    def verdict(self, call=None, refusal=None):
        """Answer a hook's call, by default the oldest, as one that masks SECRET would."""
        call = call or self.open_hooks[0]
        texts = [each["text"] for each in call.arguments["texts"]]
        texts = [text.replace("SECRET", "***") if "SECRET" in text else None for text in texts]
        verdict = HookVerdict(texts=texts, refusal=refusal)
        return self.result(call.call_id, verdict.model_dump_json(), executor="other")

    def pass_hooks(self):
        before = len(self.events)
        while self.open_hooks:
            self.verdict()
        return self.events[before:]

    def leaks(self):
        return "SECRET" in repr((self.events, self.stored, self.prompts))

    def rebuilt(self):
        """The prompt of every stored step, from what is stored alone."""
        read, opening = partial(self.messages, ADDRESS), {}
        for thread, index, message in self.everything(ADDRESS):
            opening[thread] = getattr(message, "turn", None) or opening.get(thread)
            if step := getattr(message, "step", None):
                setup = self.setups[step.setup]
                yield rebuild(ADDRESS, read, (thread, index), step, opening[thread], setup)

    def defer(self, call_id, seconds=3600, executor="lib", **fields):
        deferral = Deferral(handle=f"{call_id}.0", expires_at=self.in_seconds(seconds), **fields)
        return self.feed(ReportArrived(executor, deferral))

    def progress(self, call_id, note, executor="lib"):
        return self.feed(ReportArrived(executor, Progress(handle=f"{call_id}.0", note=note)))

    def respond(self, call_id, content="here", **fields):
        return self.send(
            ClientResult(conversation_id="c", call_id=call_id, content=content, **fields)
        )

    def restart(self):
        stored = msgspec.json.encode(self.state)
        self.state, self.at_model = msgspec.json.decode(stored, type=Conversation), []
        return self.feed(Resumed())

    def decide_on(self, call_id, decision="approve", **fields):
        return self.send(
            Approval(conversation_id="c", call_id=call_id, decision=decision, **fields)
        )

    def wait(self, seconds):
        self.now += seconds
        due_at = self.state.due_at
        return self.feed(TimePassed(self.now)) if due_at and due_at <= self.now else []

    def make(self, *calls, **fields):
        """Open a turn whose first step makes `calls`. Return their ids."""
        self.say(**fields)
        return ids(self.answer(*calls))

    @property
    def calls(self):
        return [
            record for record in self.dispatched if isinstance(record, Call) and not record.is_hook
        ]


def brief(events):
    """Each event's type, with its status, error code or reason."""

    def detail(event):
        error = getattr(event, "error", None)
        if event.type == "turn.cancelled":
            return event.reason
        return error.code if error else getattr(event, "status", "")

    return [f"{event.type} {detail(event)}".strip() for event in events]


def comparable(prompt):
    """Tools compare by identity, which only a cache needs."""
    return msgspec.json.encode(replace(prompt, messages=[*map(bare, prompt.messages)]))


def ids(events):
    """Those of the calls that the events tell of."""
    return list(dict.fromkeys(e.call_id for e in events if getattr(e, "call_id", None)))
