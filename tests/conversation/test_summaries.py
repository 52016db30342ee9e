import pytest

from tests.conversation.driver import HOURS, Driver, brief, call, comparable, ids
from turnwire_generator.conversation.inputs import AttemptFailed, ModelFailed, PromptRefused
from turnwire_generator.prompt import Summary, SystemMessage
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.requests import Append

MODEL = {"url": "http://127.0.0.1/v1", "name": "m", "context_tokens": 2048}


class Chat(Driver):
    def __init__(self, **agent):
        super().__init__()
        self.configure(agent=agent, models={"m": MODEL, "small": MODEL})
        self.announce(HOURS)

    @property
    def is_summarizing(self):
        return self.state.turn.summarizing is not None

    def open(self, text="Tell me more. " * 10, **fields):
        """Open a turn, and return whether it waits for a summary."""
        self.say(text, **fields)
        self.grant_slot()
        return self.is_summarizing

    def fill(self):
        """Talk until a turn waits for a summary."""
        while not self.open():
            self.reply("Here is more. " * 10)

    def fault(self, kind, *details):
        self.grant_slot()
        return self.feed(kind(self.state.turn.ticket.request_id, 1, *details))


def test_old_turns_are_summarised_and_the_system_messages_stay():
    chat = Chat()
    chat.open("I am Ann.", history=[{"role": "system", "content": "Be brief."}])
    chat.result(*ids(chat.answer(call("hours"))), "9 to 5"), chat.reply(""), chat.reply()
    chat.fill()
    stored = dict(chat.history)
    (event,) = chat.reply("Her name is Ann.")
    request = chat.prompts[-1].messages[0].content
    assert (
        'User: "I am Ann."\nAssistant: "" Calls hours {}\nResult of hours: "9 to 5"\nNote'
        in request
    )
    assert chat.sent[-1].is_private and (event.error, event.usage.output_tokens) == (None, 5)
    first, second, third = chat.prompt().messages[:3]
    assert (first, second) == (SystemMessage("Be brief."), Summary("Her name is Ann."))
    assert third == chat.history[event.messages] and chat.history == stored
    assert chat.reply()[0].omitted_messages == 0


def test_summaries_are_rare_build_on_each_other_and_every_prompt_can_be_rebuilt():
    chat, summaries = Chat(), 0
    for _ in range(60):
        if chat.open():
            chat.reply(f"notes {summaries + 1}")
            assert (f"notes {summaries}" in chat.prompts[-1].messages[0].content) == (summaries > 0)
            summaries += 1
        chat.reply("Here is more. " * 10)
    assert 5 <= summaries <= 10
    rebuilt = [*map(comparable, chat.rebuilt())]
    assert len(rebuilt) == 60 and set(rebuilt) <= {*map(comparable, chat.prompts)}


@pytest.mark.parametrize(
    ("fail", "code"),
    [
        (lambda chat: chat.reply(" "), "bad_model_output"),
        (
            lambda chat: chat.fault(ModelFailed, Error.of(ErrorCode.MODEL_ERROR, "No.")),
            "model_error",
        ),
        (
            lambda chat: [chat.fault(AttemptFailed, "down") for _ in range(3)][-1],
            "model_unavailable",
        ),
        (
            lambda chat: [chat.fault(PromptRefused, "long") for _ in range(3)][-1],
            "context_overflow",
        ),
    ],
)
def test_turns_are_dropped_if_their_summary_fails_and_the_next_one_takes_them_in(fail, code):
    chat = Chat(summarize="small")
    chat.open("I am Ann."), chat.reply()
    chat.fill()
    (event,) = fail(chat)
    assert (brief([event]), event.model) == ([f"conversation.summarized {code}"], "small")
    step, _ = chat.reply()
    assert step.omitted_messages > 0 and step.model == "m"
    chat.fill()
    chat.reply("notes")
    assert "I am Ann." in chat.prompts[-1].messages[0].content


def test_a_long_appended_history_is_summarised_in_a_bounded_number_of_calls():
    chat = Chat()
    past = [{"role": role, "content": "x" * 300} for role in ("user", "assistant")] * 200
    chat.send(Append(conversation_id="c", messages=past))
    for _ in range(2):
        chat.fill()
        events = []
        while chat.is_summarizing:
            events += chat.reply("notes")
        assert len(events) == 8
        assert chat.reply()[0].omitted_messages > 0


def test_a_fallback_models_smaller_window_costs_no_summary():
    chat = Chat(model=["m", "small"])
    chat.configure(
        agent={"model": ["m", "small"], "tools": []},
        models={"m": MODEL | {"context_tokens": 99_999}, "small": MODEL},
    )
    for _ in range(30):
        chat.say("Tell me more. " * 20)
        step = chat.reply(model="small")[0]
    assert (step.model, step.omitted_messages > 0) == ("small", True)
    chat.say()
    assert len(chat.prompt().messages) == 61


def test_a_huge_result_is_shortened_and_costs_no_summary():
    chat = Chat()
    chat.result(*chat.make(call("hours")), "r" * 50_000)
    assert brief(chat.reply()) == ["step.finished", "turn.completed"]


@pytest.mark.parametrize("again", ["stop", "length"])
def test_a_summary_that_is_cut_off_is_asked_for_again_shorter(again):
    chat = Chat()
    chat.fill()
    assert chat.reply("- a\n- b", finish_reason="length") == []
    (event,) = chat.reply("- a", finish_reason=again)
    assert "Use at most" in chat.prompts[-1].messages[0].content
    assert (event.truncated, event.usage.output_tokens) == (again == "length", 10)
