"""Whatever comes twice, late or out of order, the guarantees hold."""

from collections import Counter
from random import Random

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.conversation.driver import call, comparable, ids
from tests.conversation.team import Team
from turnwire_generator.conversation.waits import ForSubAgent
from turnwire_generator.prompt import AssistantMessage, UserMessage
from turnwire_schemas.events import Terminal
from turnwire_schemas.requests import Append, Cancel, Erase

CALLS = [
    call("hours", branch="west"),
    call("hours", branch="north"),
    call("renew", loan="L-1"),
    call("notify", to="ann"),
    call("nonsense"),
    call("research", task="Look."),
    call("research", task="Look again."),
    call("transfer_to_billing"),
    call("transfer_to_a"),
    call("locate"),
]
REQUEST_IDS = st.sampled_from([f"m{n}" for n in range(12)])
HOOKS = {"hooks": {kind: ["other.mask", "other.check"] for kind in ("message", "result", "reply")}}
PAST = [{"role": "assistant", "content": "SECRET"}]
PICK = st.integers(0, 5)


class RecordingDriver(Team):
    def __init__(self):
        super().__init__()
        self.inputs = []

    def feed(self, happened):
        self.inputs.append(happened)
        return super().feed(happened)


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.driver = RecordingDriver()
        self.sent = []
        self.approved = set()
        self.scheduled = set()
        self.hooked = False

    @initialize(
        after_s=st.sampled_from([None, 0, 0, 10]), seed=st.integers(0, 10**6), hooked=st.booleans()
    )
    def begin_in_the_middle(self, after_s, seed, hooked):
        """Rules that are picked evenly would seldom get as far as a sub-agent's background call."""
        driver, draw = self.driver, Random(seed)
        self.hooked, hooks = hooked, HOOKS if hooked else {}
        first = {"background_after_s": after_s, **hooks}
        driver.use(a=first, billing=hooks, generator={"max_queued": 3})
        self.message("m0", None)
        for _ in range(draw.randrange(6)):
            driver.pass_hooks()
            if driver.wants_model:
                self.model_answers(draw.randrange(6), draw.choices(CALLS, k=3), "")
            if driver.calls and draw.random() < 0.5:
                self.deferral(0, default=None, seconds=5000)

    @property
    def call_ids(self):
        return ids(self.of_type("tool.called", "approval.requested", "tool.requested"))

    def of_type(self, *types):
        return [event for event in self.driver.events if event.type in types]

    @rule(
        request_id=REQUEST_IDS,
        when_busy=st.sampled_from(["queue", "queue", "reject", "interrupt"]),
        deadline_s=st.sampled_from([None, None, 20]),
        agent=st.sampled_from([None, None, "a", "unknown"]),
        later_s=st.sampled_from([None, None, None, 10, 500]),
    )
    def message(self, request_id, later_s, **options):
        if request_id not in self.sent:
            self.sent.append(request_id)
            self.scheduled |= {request_id} if later_s else set()
        at, tools = later_s and self.driver.in_seconds(later_s), [{"name": "locate"}]
        self.driver.say(
            "SECRET", request_id=request_id, not_before=at, client_tools=tools, **options
        )

    @rule(kind=st.sampled_from([Cancel, Cancel, Append, Erase]), target_id=st.none() | REQUEST_IDS)
    def other_request(self, kind, target_id):
        extra = {Cancel: {"request_id": target_id}, Append: {"messages": PAST}, Erase: {}}[kind]
        self.driver.send(kind(conversation_id="c", **extra))

    @precondition(lambda self: self.driver.wants_model)
    @rule(
        pick=PICK,
        calls=st.lists(st.sampled_from(CALLS), max_size=3),
        content=st.sampled_from(["", "SECRET"]),
    )
    def model_answers(self, pick, calls, content):
        threads = self.driver.at_model
        self.driver.answer(*calls, content=content, thread=threads[pick % len(threads)])

    @precondition(lambda self: self.driver.calls)
    @rule(pick=PICK, default=st.sampled_from([None, "SECRET"]), seconds=st.sampled_from([12, 5000]))
    def deferral(self, pick, **fields):
        calls = self.driver.calls
        self.driver.defer(calls[~pick % len(calls)].call_id, note="SECRET", **fields)

    @precondition(lambda self: self.call_ids)
    @rule(pick=PICK, kind=st.sampled_from(["respond", "progress", "cancel"]))
    def word_about_any_call(self, pick, kind):
        call_id = self.call_ids[~pick % len(self.call_ids)]
        if kind == "cancel":
            self.driver.send(Cancel(conversation_id="c", call_id=call_id))
        else:
            getattr(self.driver, kind)(call_id, "from outside SECRET")

    @precondition(lambda self: self.driver.calls)
    @rule(
        pick=PICK,
        status=st.sampled_from(["ok", "error", "outcome_unknown"]),
        executor=st.sampled_from(["lib", "lib", "other"]),
    )
    def result(self, pick, status, executor):
        calls = self.driver.calls
        self.driver.result(
            calls[~pick % len(calls)].call_id, "SECRET", status=status, executor=executor
        )

    @precondition(lambda self: self.of_type("approval.requested"))
    @rule(pick=PICK, decision=st.sampled_from(["approve", "reject"]))
    def decision(self, pick, decision):
        asked = self.of_type("approval.requested")
        call_id = asked[~pick % len(asked)].call_id
        self.approved |= {call_id} if decision == "approve" else set()
        self.driver.decide_on(call_id, decision, reason="SECRET")

    @precondition(lambda self: self.driver.open_hooks)
    @rule(pick=PICK, how=st.sampled_from(["all", "all", "all", "one", "refuse", "break"]))
    def hooks_answer(self, pick, how):
        driver = self.driver
        hook = driver.open_hooks[pick % len(driver.open_hooks)]
        if how == "all":
            driver.pass_hooks()
        elif how == "break":
            driver.result(hook.call_id, "SECRET", "error", executor="other")
        else:
            driver.verdict(hook, "No." if how == "refuse" else None)

    @precondition(lambda self: self.driver.inputs)
    @rule(pick=st.integers(0, 30))
    def redelivery(self, pick):
        inputs = self.driver.inputs
        self.driver.feed(inputs[~pick % len(inputs)])

    @rule(seconds=st.sampled_from([1, 13, 1000, 100_000]))
    def time_passes(self, seconds):
        self.driver.wait(seconds)

    @rule(seconds=st.sampled_from([13, 1000]))
    def time_passes_behind_a_backlog(self, seconds):
        self.driver.now += seconds

    @rule()
    def restart(self):
        self.driver.restart()

    @invariant()
    def seq_counts_up_by_one(self):
        numbers = [event.seq for event in self.driver.events if event.seq]
        assert numbers == list(range(1, len(numbers) + 1))

    @invariant()
    def turns_start_in_the_order_sent(self):
        started = [event.request_id for event in self.of_type("turn.started")]
        in_order = [each for each in self.sent if each in started and each not in self.scheduled]
        assert in_order == [each for each in started if each in in_order]
        assert len(started) == len(set(started))

    @invariant()
    def a_client_answers_only_its_own_tools(self):
        answered = [e for e in self.of_type("tool.finished") if "from outside" in e.content]
        assert {event.tool for event in answered} <= {"locate"}

    @invariant()
    def a_thread_lives_exactly_as_long_as_its_call(self):
        state = self.driver.state
        in_background = {each.id for each in state.calls(in_background=True)}
        delegated = {c.id for c in state.calls(in_background=False) if c.wait == ForSubAgent()}
        assert set(state.threads) == in_background | delegated
        thinking = {name for name, turn in state.turns.items() if turn.waiting_for == "model"}
        assert thinking == set(self.driver.at_model)

    @invariant()
    def only_a_background_call_outlives_its_turn(self):
        ended, in_background = set(), set(ids(self.of_type("tool.backgrounded")))
        for event in self.driver.events:
            ended |= {event.request_id} if isinstance(event, Terminal) else set()
            if event.type in ("step.finished", "tool.called", "tool.finished", "tool.deferred"):
                assert event.request_id not in ended or event.call_id in in_background

    @invariant()
    def a_call_is_dispatched_at_most_once_and_only_if_valid_and_approved(self):
        calls = self.driver.calls
        assert len({record.call_id for record in calls}) == len(calls)
        for record in calls:
            assert call(record.tool, **record.arguments) in (CALLS[0], CALLS[2], CALLS[3])
            assert record.tool != "renew" or record.call_id in self.approved

    @invariant()
    def the_events_tell_which_hooks_are_delayed(self):
        told = set()
        for event in self.driver.events:
            if event.type == "hook.delayed":
                assert event.wait_id not in told
                told.add(event.wait_id)
            elif event.type == "hook.ended":
                told.remove(event.wait_id)
            elif event.type == "conversation.erased":
                told.clear()
        screenings = self.driver.state.screenings
        assert told == {wait_id for wait_id, each in screenings.items() if each.is_delayed}

    def teardown(self):
        driver = self.driver
        for _ in range(200):
            if driver.state.is_idle:
                break
            driver.reply() if driver.wants_model else driver.wait(100_000)
        assert driver.state.is_idle
        assert not (self.hooked and driver.leaks())
        assert {*map(comparable, driver.rebuilt())} <= {*map(comparable, driver.prompts)}
        endings = Counter(e.request_id for e in driver.events if isinstance(e, Terminal))
        told = {f"after-{call_id}" for call_id in ids(self.of_type("tool.backgrounded"))}
        assert set(endings.values()) <= {1}
        assert endings.keys() - told == set(self.sent)
        assert told <= endings.keys() or self.of_type("conversation.erased")
        finished = Counter(event.call_id for event in self.of_type("tool.finished"))
        assert set(finished.values()) <= {1}
        assert set(self.call_ids) <= finished.keys()
        history = driver.messages(None, "", 0, driver.state.length)
        for index, message in enumerate(history):
            assert type(message) is not UserMessage or type(history[index + 1]) is not UserMessage
            for offset, made in enumerate(
                message.calls if type(message) is AssistantMessage else ()
            ):
                assert history[index + 1 + offset].call_id == made.id


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=200, stateful_step_count=60)
