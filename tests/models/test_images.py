"""Images on their way to a server, and what follows when it does not take them."""

import json

import pytest
from msgspec.structs import replace

from tests.models.servers import PROMPT, ask, replays, responds, says
from tests.rig.pictures import BLUE, GREEN, RED, part, text, urls_in
from turnwire_generator.dialects import DIALECTS
from turnwire_generator.models import ModelError
from turnwire_generator.pictures import usable
from turnwire_generator.prompt import AssistantMessage, ToolCall, ToolMessage, UserMessage
from turnwire_schemas.messages import joined

NOT_MULTIMODAL = responds(400, '{"error": {"message": "m is not a multimodal model"}}')
OLLAMAS = responds(500, '{"error": "this model is missing data required for image input"}')
LLAMA_CPPS = responds(500, "image input is not supported - hint: you may need the mmproj")
REFUSALS = [NOT_MULTIMODAL, OLLAMAS, LLAMA_CPPS, responds(400, "No."), responds(413, "")]


def user(*parts):
    content = joined([*parts])
    words, images = usable(content, content.images)
    return UserMessage(words, images=images)


def step(url):
    words, images = usable("Taken.", [url])
    call = ToolCall("lookup_hours", {}, "a")
    return [AssistantMessage("", (call,)), ToolMessage(words, "a", call.name, images=images)]


def prompt(*messages):
    return replace(PROMPT, messages=messages)


def taking(most, refusal):
    async def handle(request):
        is_taken = len(urls_in(json.loads(await request.read()))) <= most
        return await (says("Fine.") if is_taken else refusal)(request)

    return handle


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_every_dialect_sends_images_unchanged_in_place_and_in_the_users_role(rig, dialect):
    server = await rig.server(says("Hi"))
    messages = user("What is <image>", part(RED), "this?"), *step(GREEN)
    await ask(rig.model(server, dialect=dialect), prompt(*messages))
    sent = server.bodies[0]["messages"]
    assert sent[1]["content"] == [text("What is < image>"), part(RED), text("this?")]
    assert (urls_in(server.bodies[0]), sent[-1]["role"]) == ([RED, GREEN], "user")
    assert "Taken." in str(sent) and sent[-2]["role"] == "assistant"


async def test_an_image_whose_placeholder_a_hook_removed_comes_last(rig):
    server = await rig.server(says("Hi"))
    await ask(rig.model(server), prompt(replace(user(part(RED), "Ann"), content="***")))
    assert server.bodies[0]["messages"][-1]["content"] == [text("***"), part(RED)]


@pytest.mark.parametrize(
    "shown", [responds(200, '{"capabilities": ["vision"]}'), responds(404, "")]
)
async def test_ollama_gets_the_base64_beside_the_text(rig, shown):
    server = await rig.server(shown, replays("ollama/native_resume"))
    await ask(rig.model(server, api="ollama"), prompt(user("What is", part(RED), "[img-7]?")))
    expected = {"role": "user", "content": "What is\n[ img-7]?", "images": [RED.split(",")[1]]}
    assert server.bodies[-1]["messages"][-1] == expected


@pytest.mark.parametrize("api", ["ollama", "openai"])
async def test_ollama_is_asked_whether_its_model_sees_as_it_would_drop_the_image(rig, api):
    first = [replays("ollama/tool_nonstream")] if api == "openai" else []
    server = await rig.server(*first, responds(200, '{"capabilities": ["completion"]}'))
    with pytest.raises(ModelError, match="cannot see: Ollama"):
        await ask(rig.model(server, api=api), prompt(user(part(RED))))
    assert server.requests[-1].path == "/api/show"


@pytest.mark.parametrize("refusal", REFUSALS)
async def test_a_message_whose_image_is_refused_fails_with_the_cause_and_for_good(rig, refusal):
    with pytest.raises(ModelError, match=r"images\. The model server answered") as failure:
        await rig.answer(taking(0, refusal), prompt(user(part(RED))))
    assert not (failure.value.retryable or failure.value.is_overflow)


@pytest.mark.parametrize("refusal", REFUSALS)
@pytest.mark.parametrize("later", [step(GREEN), [AssistantMessage("Red."), UserMessage("Sure?")]])
async def test_a_later_step_or_turn_goes_on_without_the_images(rig, refusal, later):
    server = await rig.server(taking(0, refusal))
    assert (await ask(rig.model(server), prompt(user(part(RED)), *later))).content == "Fine."
    assert "An image is not shown" in server.bodies[-1]["messages"][1]["content"]


async def test_the_oldest_images_make_way_for_a_servers_limit(rig):
    refusal = responds(400, "At most 2 image(s) may be provided in one prompt.")
    server = await rig.server(taking(2, refusal))
    await ask(rig.model(server), prompt(user(part(RED)), *step(GREEN), user(part(BLUE))))
    assert [*map(urls_in, server.bodies)] == [[RED, GREEN, BLUE], [GREEN, BLUE]]


async def test_a_model_that_is_known_to_be_blind_is_sent_no_image(rig):
    server = await rig.server(says("Hi"))
    model = rig.model(server, vision=False)
    with pytest.raises(ModelError, match="cannot see"):
        await ask(model, prompt(user(part(RED))))
    await ask(model, prompt(user(part(RED)), *step(GREEN)))
    assert [*map(urls_in, server.bodies)] == [[]]


async def test_an_outage_is_not_blamed_on_an_image(rig):
    with pytest.raises(ModelError) as failure:
        await rig.answer(responds(500, "Out of memory."), prompt(user(part(RED))))
    assert failure.value.retryable
