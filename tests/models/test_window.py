from itertools import pairwise

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.models.servers import PROMPT, Handler, Rig, ask, replays, says
from turnwire_generator.models import ModelError
from turnwire_generator.models.window import shrinking
from turnwire_generator.prompt import (
    AssistantMessage,
    Prompt,
    StoredMessage,
    Tokens,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from turnwire_schemas.events import ErrorCode


def turn(result_chars: int = 100) -> list[StoredMessage]:
    """A turn up to its result."""
    call = ToolCall("lookup_hours", {"branch": "west"}, "a")
    result = ToolMessage("r" * result_chars, "a", call.name)
    return [UserMessage("Hours?"), AssistantMessage("", (call,)), result]


def prompt(messages: list[StoredMessage]) -> Prompt:
    return replace(PROMPT, messages=messages)


def holds(most_bytes: int) -> Handler:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        fits = len(await request.read()) <= most_bytes
        return await (says("Hi") if fits else replays("vllm-1.7b/overflow"))(request)

    return handle


def test_a_prompt_that_fits_is_sent_whole() -> None:
    assert next(shrinking(prompt(turn() * 3), 4096, None)) == prompt(turn() * 3)


def test_old_turns_go_in_blocks_so_that_the_prefix_seldom_changes() -> None:
    history: list[StoredMessage] = []
    changes = 0
    for _ in range(200):
        history += turn()
        kept = next(shrinking(prompt(history), 8192, None)).messages
        changes += len(kept) < len(history)
        history = list(kept)
    assert 1 <= changes <= 10


@given(st.lists(st.integers(0, 9000), min_size=1, max_size=12), st.none() | st.integers(1, 9000))
def test_every_try_is_smaller_and_starts_a_turn(sizes: list[int], window: int | None) -> None:
    messages = [message for size in sizes for message in turn(size)]
    tries = [each.messages for each in shrinking(prompt(messages), window, None)]
    for kept in tries:
        assert isinstance(kept[0], UserMessage)
        assert len(kept) == 3 or kept == messages[-len(kept) :]
    lengths = [sum(len(message.content) for message in kept) for kept in tries]
    assert all(earlier > later for earlier, later in pairwise(lengths))


async def test_a_known_window_is_kept_to_in_one_request(rig: Rig) -> None:
    server = await rig.server(holds(4 * 2048))
    answer = await ask(rig.model(server, context_tokens=2048), prompt(turn() * 100))
    (body,) = server.bodies
    assert answer.omitted == 300 - (len(body["messages"]) - 1) > 0


async def test_an_unknown_window_is_found_by_asking(rig: Rig) -> None:
    answer = await rig.answer(holds(8000), prompt(turn() * 100))
    assert (answer.content, answer.omitted % 3) == ("Hi", 0)
    assert 0 < answer.omitted < 297


@pytest.mark.parametrize("context_tokens", [None, 2048])
async def test_a_result_too_large_for_the_window_is_shortened_with_a_notice(
    rig: Rig, context_tokens: int | None
) -> None:
    server = await rig.server(holds(8000))
    model = rig.model(server, context_tokens=context_tokens)
    answer = await ask(model, prompt(turn() + turn(500_000)))
    assert answer.omitted == 3
    assert "of 500000 characters are shown" in server.bodies[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("context_tokens", [None, 2048])
async def test_a_message_too_large_for_the_window_fails(
    rig: Rig, context_tokens: int | None
) -> None:
    with pytest.raises(ModelError, match="2048 tokens") as raised:
        messages = [*turn(), UserMessage("a" * 50_000)]
        await rig.answer(holds(8000), prompt(messages), context_tokens=context_tokens)
    assert raised.value.code is ErrorCode.CONTEXT_OVERFLOW


async def test_the_server_decides_on_a_message_that_may_just_fit(rig: Rig) -> None:
    answer = await rig.answer(holds(8000), prompt([UserMessage("a" * 7000)]), context_tokens=2048)
    assert answer.content == "Hi"


async def test_a_budget_larger_than_the_window_costs_no_history(rig: Rig) -> None:
    server = await rig.server(replays("vllm-360m/overflow_max_tokens"), says("Hi"))
    answer = await ask(rig.model(server), replace(prompt(turn() * 3), max_output_tokens=5000))
    assert [body.get("max_tokens") for body in server.bodies] == [5000, None]
    assert answer.omitted == 0


async def test_an_answer_that_the_prompt_left_no_room_for_is_asked_again(rig: Rig) -> None:
    server = await rig.server(says("It is", "length", (2045, 3)), says("It is 9.", usage=(900, 5)))
    answer = await ask(rig.model(server), prompt(turn() * 10))
    assert (answer.content, answer.tokens) == ("It is 9.", Tokens(2945, 8))
    assert answer.omitted > 0


async def test_an_answer_cut_by_the_servers_own_limit_costs_no_history(rig: Rig) -> None:
    answer = await rig.answer(says("It is", "length", (2000, 100)), prompt(turn() * 10))
    assert (answer.content, answer.omitted) == ("It is", 0)


async def test_a_long_prompt_for_ollama_moves_to_the_api_that_does_not_cut_it(rig: Rig) -> None:
    refusal = replays("ollama/native_overflow_ctx256_truncate_false")
    server = await rig.server(replays("ollama/overflow"), refusal, replays("ollama/native_resume"))
    answer = await ask(rig.model(server, url=f"{server.url}/v1"), prompt(turn() * 100))
    paths = [request.path for request in server.requests]
    assert paths == ["/v1/chat/completions", "/api/chat", "/api/chat"]
    assert answer.omitted > 0
