from dataclasses import replace as replace_field

import msgspec
import pytest
from msgspec.structs import replace

from tests.conversation.driver import HOURS, READ_ONLY, Driver, brief, spec
from tests.conversation.histories import chat, turn
from turnwire_generator.conversation.inputs import PromptRefused
from turnwire_generator.prompt import SystemMessage, TokenCounts, UserMessage

WINDOW = 32768
WAYS_TO_KNOW = pytest.mark.parametrize("known_by", ["configuration", "statement", "trial"])
CRAMPED = {"finish_reason": "length", "tokens": TokenCounts(2045, 3)}


class Talk(Driver):
    """A conversation with a server that takes four bytes for each token of its window."""

    def __init__(self, known_by="trial", window=WINDOW):
        super().__init__()
        self.most_bytes, self.refusals = 4 * window, 0
        self.stated = None if known_by == "trial" else window
        self.use(context_tokens=window if known_by == "configuration" else None)

    def use(self, **model):
        models = {"m": {"url": "http://127.0.0.1/v1", "name": "m", **model}}
        self.configure(models=models, agent={"summarize": False})
        self.announce(HOURS, spec("huge", description="b" * 80_000, **READ_ONLY))

    def open(self, *messages, tools=("hours",), **fields):
        """Open a turn, with `messages` in the place of its own."""
        self.say(tools=list(tools), **fields)
        start = self.state.length - 1
        self.history |= dict(enumerate(messages, start))
        self.stored[""] |= self.history
        self.state = replace(self.state, length=start + len(messages))

    def step(self, *messages, **fields):
        """Return the turn's first event after its start."""
        self.open(*messages, **fields)
        while not (events := self.grant_slot()):
            prompt = self.prompts[-1]
            if len(msgspec.json.encode(prompt)) <= self.most_bytes:
                return self.reply("Hi")[0]
            if events := self.refuse():
                break
        return events[0]

    def refuse(self):
        turn, self.refusals = self.state.turn, self.refusals + 1
        return self.feed(PromptRefused(turn.ticket.request_id, turn.step, "Too long.", self.stated))

    @property
    def shown(self):
        return [message.content for message in self.prompts[-1].messages]

    @property
    def omitted(self):
        """How many messages have left the window for good."""
        return self.state.window_start and self.state.window_start - self.state.preamble


@WAYS_TO_KNOW
def test_five_short_turns_outlast_a_huge_result(known_by):
    talk = Talk(known_by)
    talk.step(*chat(5), *turn(200_000))
    assert "of 200000 characters are shown" in talk.shown[-1]
    assert len(talk.shown[-1]) > 60_000
    for _ in range(40):
        assert talk.shown[:10] == [message.content for message in chat(5)]
        talk.step(UserMessage("And?"))
    assert talk.omitted == 0
    assert talk.refusals <= {"configuration": 0, "statement": 2, "trial": 5}[known_by]


@WAYS_TO_KNOW
@pytest.mark.parametrize("result_chars", [100, 3000])
def test_a_long_conversation_stays_near_the_window_and_seldom_changes_its_start(
    known_by, result_chars
):
    talk, changes = Talk(known_by), 0
    talk.step(*chat(1, chars=2000) * 30, UserMessage("Hi"))
    for number in range(100):
        before = talk.shown
        talk.step(*turn(result_chars, str(number).ljust(1500)))
        changes += talk.shown[: len(before) * 9 // 10] != before[: len(before) * 9 // 10]
        assert len(msgspec.json.encode(talk.prompts[-1])) > 4 * WINDOW * 0.4
        assert len(talk.shown[-1]) == result_chars
    assert talk.omitted > 0
    assert changes <= (15 if result_chars == 100 else 30)
    assert talk.refusals <= 8


@WAYS_TO_KNOW
def test_turns_that_make_way_for_a_huge_message_come_back(known_by):
    talk, earlier = Talk(known_by), chat(20, chars=1000)
    step = talk.step(*earlier, UserMessage("a" * 110_000))
    assert (talk.shown[-1], step.omitted_messages > 0) == ("a" * 110_000, True)
    talk.step(UserMessage("b" * 30_000))
    assert (talk.omitted, talk.shown[0]) == (0, earlier[0].content)


@WAYS_TO_KNOW
def test_a_message_that_never_fitted_fails_and_costs_no_earlier_turn(known_by):
    talk = Talk(known_by)
    failed = talk.step(*chat(5), UserMessage("a" * 500_000))
    assert brief([failed]) == ["turn.failed context_overflow"]
    assert failed.error.message.endswith("Too long." if talk.refusals else f"{WINDOW} tokens.")
    talk.step(UserMessage("Sorry."))
    assert (talk.omitted, talk.shown[0]) == (0, chat(5)[0].content)
    assert "of 500000 characters are shown" in talk.shown[10]


@WAYS_TO_KNOW
def test_one_turns_many_tools_cost_no_turn_for_good(known_by):
    talk = Talk(known_by)
    assert talk.step(*chat(30, chars=1000), UserMessage("Hi"), tools=["huge"]).omitted_messages
    talk.step(UserMessage("Hi"))
    assert (talk.omitted, len(talk.shown)) == (0, 63)


def test_a_refusal_that_does_not_recur_costs_no_turn_for_good():
    talk = Talk()
    talk.open(*chat(50), UserMessage("Hi"))
    for _ in range(4):
        talk.prompt()
        talk.refuse()
    assert talk.reply()[0].omitted_messages > 0
    for _ in range(12):
        talk.step(UserMessage("Hi"))
    assert (talk.omitted, talk.shown[0]) == (0, chat(1)[0].content)


def test_a_search_takes_small_steps_rather_than_a_long_one_that_would_cost_turns():
    talk = Talk(window=2048)
    talk.step(*chat(5, chars=600), *turn(30_000))
    assert (talk.refusals > 2, talk.shown[0]) == (True, chat(1, chars=600)[0].content)


def test_a_known_window_is_kept_to_in_one_request_with_the_opening_system_messages():
    talk = Talk("configuration", 2048)
    step = talk.step(SystemMessage("Be kind."), *turn() * 100)
    assert (talk.shown[0], talk.refusals) == ("Be kind.", 0)
    assert step.omitted_messages == talk.omitted == 301 - len(talk.shown) > 0
    step = talk.step(UserMessage("And?"))
    assert (talk.shown[0], step.omitted_messages) == ("Be kind.", 303 - len(talk.shown))


def test_a_window_that_a_refusal_states_is_kept_to_in_the_next_request():
    talk = Talk("statement", 2048)
    assert talk.step(*turn() * 1000).content == "Hi"
    assert (talk.omitted % 3, talk.refusals) == (0, 1)
    assert 0 < talk.omitted < 2997


@pytest.mark.parametrize(
    ("known_by", "change"),
    [
        ("configuration", lambda talk: talk.use(context_tokens=128_000)),
        (
            "statement",
            lambda talk: setattr(talk, "world", replace_field(talk.world, owned_since=1)),
        ),
    ],
    ids=["a larger window", "a new owner"],
)
def test_messages_that_fell_out_of_the_window_come_back(known_by, change):
    talk = Talk(known_by, 2048)
    talk.step(*chat(100), UserMessage("Hi"))
    assert talk.omitted
    change(talk)
    talk.open(UserMessage("Hi"))
    assert talk.prompt().messages[0] == chat(1)[0]


def test_messages_that_made_way_for_a_long_schema_come_back():
    talk = Talk("configuration", 2048)
    talk.open(*chat(20), UserMessage("Hi"), response_schema={"description": "x" * 3000})
    assert talk.reply("2")[0].omitted_messages
    assert talk.step(UserMessage("Hi")).omitted_messages == 0


def test_the_whole_history_is_read_again_each_day_where_the_window_is_not_configured():
    talk = Talk("statement", 2048)
    talk.step(*chat(100), UserMessage("Hi"))
    talk.wait(24 * 3600)
    talk.open(UserMessage("Hi"))
    talk.prompt()
    assert talk.omitted == 0


def test_messages_that_fell_out_of_the_window_are_not_loaded_again():
    talk = Talk("configuration", 2048)
    talk.step(*chat(100), UserMessage("Hi"))
    del talk.history[0]
    assert talk.step(UserMessage("Hi")).content == "Hi"


def test_the_server_decides_on_a_message_that_may_just_fit():
    assert Talk("configuration", 2048).step(UserMessage("a" * 7000)).content == "Hi"


def test_an_answer_that_had_no_room_is_asked_again_and_costs_no_turn_for_good():
    talk = Talk()
    talk.open(*turn() * 10)
    assert talk.reply("It is", **CRAMPED) == []
    step, completed = talk.reply("It is 9.", tokens=TokenCounts(900, 5))
    assert (completed.content, step.usage.input_tokens) == ("It is 9.", 2945)
    assert (talk.omitted, step.omitted_messages > 0) == (0, True)


def test_an_answer_that_is_cut_whatever_the_prompt_is_paid_for_three_times_at_most():
    talk = Talk()
    talk.open(*turn() * 100)
    assert [len(talk.reply("It is", **CRAMPED)) for _ in range(3)] == [0, 0, 2]
    assert talk.step(UserMessage("Hi")).omitted_messages == 0


@pytest.mark.parametrize(
    "answer",
    [CRAMPED | {"tokens": TokenCounts(2000, 100)}, CRAMPED | {"was_streamed": True}],
    ids=["by the server's own limit", "after it was streamed"],
)
def test_an_answer_that_was_cut_stands(answer):
    talk = Talk()
    talk.open(*turn() * 10)
    step, completed = talk.reply("It is", **answer)
    assert (step.omitted_messages, completed.truncated) == (0, True)
