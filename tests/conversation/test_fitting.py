from itertools import chain, takewhile

from hypothesis import given
from hypothesis import strategies as st

from tests.conversation.histories import chat, step, turn
from turnwire_generator.conversation.fitting import Fit, Messages, fit
from turnwire_generator.conversation.sizes import size_of
from turnwire_generator.prompt import (
    AssistantMessage,
    Correction,
    SystemMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)

ROOM = 80_000

sizes = st.integers(0, 300) | st.integers(0, 30_000)
parts = st.one_of(
    st.builds(
        lambda kind, size: [kind("t" * size)],
        st.sampled_from([UserMessage, UserMessage, AssistantMessage, Correction]),
        sizes,
    ),
    st.builds(
        lambda results, letter: step(*results, letter=letter),
        st.lists(sizes, min_size=1, max_size=3),
        st.sampled_from("r€"),
    ),
    st.just([SystemMessage("Be kind.")]),
)
histories = st.lists(parts, min_size=1, max_size=30).map(lambda each: list(chain(*each)))
rooms = st.integers(-100, ROOM)


def fitted(messages: Messages, room: int = ROOM) -> Fit:
    return fit(messages, room, room)


def result_sizes(messages: Messages) -> list[int]:
    return [len(each.content) for each in messages if isinstance(each, ToolMessage)]


def without_system(messages: Messages) -> Messages:
    return [each for each in messages if not isinstance(each, SystemMessage)]


def test_a_history_that_fits_is_kept_whole() -> None:
    assert fitted(turn() * 3) == Fit(turn() * 3)


def test_the_oldest_result_is_shortened_first() -> None:
    oldest, middle, newest = result_sizes(fitted(turn(30_000) * 3).messages)
    assert oldest < middle == newest == 30_000


def test_results_of_one_step_share_the_room() -> None:
    small, *large = result_sizes(fitted([UserMessage("?"), *step(900, 90_000, 70_000)]).messages)
    assert small == 900
    assert large[0] == large[1] > ROOM * 0.35


def test_a_huge_result_spares_a_small_one_earlier_in_its_turn() -> None:
    assert result_sizes(fitted([*turn(5000), *step(200_000)]).messages)[0] == 5000


def test_a_result_can_be_read_however_full_the_window_is() -> None:
    kept = fitted([*chat(79, chars=452), *turn(200_000)])
    assert result_sizes(kept.messages)[0] > ROOM // 10
    assert (kept.omitted, kept.set_aside > 0) == (0, True)


def test_dropping_turns_frees_at_most_a_quarter_more_than_is_needed() -> None:
    for turns in range(80, 200, 7):
        kept = fitted([*chat(turns, chars=452), UserMessage("Hi")])
        assert ROOM * 0.75 <= size_of(kept.messages) <= ROOM
        assert (len(kept.messages), kept.set_aside) == (2 * turns + 1 - kept.omitted, 0)


def test_an_old_huge_message_stays_whole_while_it_fits() -> None:
    document = UserMessage("d" * 50_000)
    kept = fitted([*chat(60, chars=452), document, AssistantMessage("Read."), UserMessage("So?")])
    assert (document in kept.messages, kept.omitted) == (True, 0)


def test_an_old_call_with_huge_arguments_costs_no_earlier_turn() -> None:
    call = ToolCall("save", {"name": "a", "rows": [["cell"]] * 20_000}, "1")
    saving = [UserMessage("Save."), AssistantMessage("", (call,)), ToolMessage("ok", "1", "save")]
    kept = fitted([*chat(5), *saving, UserMessage("Thanks.")]).messages
    assert (kept[:10], len(kept), size_of(kept) < ROOM) == (chat(5), 14, True)


@given(histories, rooms)
def test_what_is_kept_is_the_opening_system_messages_and_the_latest_whole_turns(
    messages: Messages, room: int
) -> None:
    kept = fitted(messages, room)
    preamble = [*takewhile(lambda each: isinstance(each, SystemMessage), messages)]
    rest, said = kept.messages[len(preamble) :], messages[len(preamble) :]
    assert kept.messages[: len(preamble)] == preamble
    left_out = kept.omitted + kept.set_aside
    assert not left_out or isinstance(rest[0], UserMessage)
    for each, whole in zip(rest, said[left_out:], strict=True):
        assert (type(each), each.content[:20]) == (type(whole), whole.content[:20])
    is_one_turn = not any(isinstance(each, UserMessage) for each in rest[1:])
    assert size_of(kept.messages) <= room or is_one_turn


@given(histories, rooms)
def test_the_step_after_turns_have_gone_works_out_the_same_prompt(
    messages: Messages, room: int
) -> None:
    messages = without_system(messages)
    kept = fitted(messages, room)
    assert fitted(messages[kept.omitted :], room)[:3] == (kept.messages, 0, kept.set_aside)
