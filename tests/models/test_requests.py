from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from tests.conversation.histories import step
from tests.models.servers import (
    PROMPT,
    TRACEPARENT,
    Rig,
    ask,
    chunk,
    replays,
    responds,
    says,
    streams,
)
from turnwire.errors import SetupError
from turnwire_generator.models import ModelError
from turnwire_generator.prompt import AssistantMessage, ToolCall, ToolMessage, UserMessage

LFM = "LiquidAI/LFM2.5-1.2B-Instruct"


async def test_vllm_gets_the_familys_sampling_and_keeps_its_markers(rig: Rig) -> None:
    server = await rig.server(says("Hi"))
    await ask(rig.model(server, name=LFM, sampling={"top_k": 5}))
    (request,), (body,) = server.requests, server.bodies
    assert (request.path, request.headers["traceparent"]) == ("/v1/chat/completions", TRACEPARENT)
    del body["messages"], body["cache_salt"]
    assert body == {
        "model": LFM,
        "stream": False,
        "skip_special_tokens": False,
        "temperature": 0.1,
        "top_k": 5,
        "repetition_penalty": 1.05,
    }


async def test_each_client_has_a_cache_salt_of_its_own(rig: Rig) -> None:
    server = await rig.server(says("Hi"))
    model = rig.model(server)
    for client in ("a", "a", "b"):
        await ask(model, replace(PROMPT, client=client))
    first, again, other = (body["cache_salt"] for body in server.bodies)
    assert first == again != other


async def test_a_null_in_sampling_leaves_that_field_out(rig: Rig) -> None:
    server = await rig.server(says("Hi"))
    await ask(rig.model(server, sampling={"cache_salt": None, "skip_special_tokens": None}))
    assert server.bodies[0].keys() == {"model", "messages", "tools", "stream"}


async def test_the_server_streams_only_when_someone_listens(rig: Rig) -> None:
    server = await rig.server(streams(chunk("stop", content="Hi")))
    await ask(rig.model(server), shown=[])
    assert server.bodies[0]["stream"] is True
    assert server.bodies[0]["stream_options"] == {"include_usage": True}


async def test_the_lower_of_the_budget_and_the_configured_limit_is_sent(rig: Rig) -> None:
    server = await rig.server(says("Hi"))
    model = rig.model(server, sampling={"max_tokens": 100})
    for budget in (None, 50, 500):
        await ask(model, replace(PROMPT, max_output_tokens=budget))
    assert [body["max_tokens"] for body in server.bodies] == [100, 50, 100]


@pytest.mark.parametrize("api", ["openai", "ollama"])
async def test_a_requests_sampling_goes_over_the_models_for_that_request_alone(
    rig: Rig, api: str
) -> None:
    server = await rig.server(says("Hi") if api == "openai" else replays("ollama/native_resume"))
    own = {"temperature": 0.1, "top_k": 5, "stop": "<|im_end|>"}
    model = rig.model(server, api=api, sampling=own)
    asked = {"temperature": 0, "top_p": 0.5, "stop": ["END"]}
    for sampling in (asked, None):
        await ask(model, replace(PROMPT, sampling=sampling))
    first, second = (body.get("options", body).items() for body in server.bodies)
    assert first >= (asked | {"top_k": 5, "stop": ["<|im_end|>", "END"]}).items()
    assert second >= own.items()


async def test_an_empty_list_of_stops_is_not_sent(rig: Rig) -> None:
    server = await rig.server(replays("ollama/native_resume"))
    await ask(rig.model(server, api="ollama"), replace(PROMPT, sampling={"stop": []}))
    assert server.bodies[0]["options"] == {}


async def test_a_setting_of_the_callers_that_the_server_refuses_is_not_dropped(rig: Rig) -> None:
    server = await rig.server(responds(400, "Unsupported parameter: 'temperature'"))
    with pytest.raises(ModelError, match="temperature"):
        await ask(rig.model(server), replace(PROMPT, sampling={"temperature": 1.5}))
    assert [body["temperature"] for body in server.bodies] == [1.5]


async def test_a_response_schema_goes_to_the_server(rig: Rig) -> None:
    server = await rig.server(says("{}"))
    await ask(rig.model(server), replace(PROMPT, constrain_to={"type": "object"}))
    assert server.bodies[0]["response_format"]["json_schema"]["schema"] == {"type": "object"}


async def test_ollama_is_told_never_to_cut_the_prompt(rig: Rig) -> None:
    server = await rig.server(replays("ollama/native_resume"))
    sampling = {"repetition_penalty": 1.1, "max_tokens": 9, "think": False}
    model = rig.model(api="ollama", url=f"{server.url}/v1", context_tokens=4096, sampling=sampling)
    await ask(model, replace(PROMPT, constrain_to={"type": "object"}))
    (request,), (body,) = server.requests, server.bodies
    assert request.path == "/api/chat"
    assert (body["truncate"], body["shift"], body["think"]) == (False, False, False)
    assert body["options"] == {"num_ctx": 4096, "repeat_penalty": 1.1, "num_predict": 9}
    assert body["format"] == {"type": "object"}


async def test_ollama_gets_past_arguments_as_an_object(rig: Rig) -> None:
    server = await rig.server(replays("ollama/native_resume"))
    call = ToolCall("lookup_hours", {"branch": "west"}, "a")
    messages = [*PROMPT.messages, AssistantMessage("", (call,)), ToolMessage("10", "a", call.name)]
    await ask(rig.model(server, api="ollama"), replace(PROMPT, messages=messages))
    *_, assistant, result = server.bodies[0]["messages"]
    assert assistant["tool_calls"][0]["function"]["arguments"] == {"branch": "west"}
    assert result["tool_name"] == "lookup_hours"


async def test_the_key_is_sent_as_a_bearer_token(rig: Rig, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TEST_MODEL_KEY", "sesame\n")
    server = await rig.server(says("Hi"))
    await ask(rig.model(server, api_key_env="TEST_MODEL_KEY"))
    assert server.requests[0].headers["Authorization"] == "Bearer sesame"


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"api_key_env": "TEST_UNSET_KEY"}, "TEST_UNSET_KEY"),
        ({"url": [], "local": "smollm2"}, "turnwire dev"),
        ({"url": "http://127.0.0.1:port"}, "url"),
        ({"ca_file": "/no/such.pem"}, "ca_file"),
        ({"ca_file": Path(__file__)}, "ca_file"),
        ({"json_calls": True}, "json_calls"),
    ],
)
async def test_a_mistake_in_the_configuration_is_named(
    rig: Rig, config: dict[str, Any], named: str
) -> None:
    server = await rig.server(says("Hi"))
    with pytest.raises(SetupError, match=named):
        rig.model(server, **config)


async def test_mistral_gets_call_ids_in_the_one_form_that_its_template_takes(rig: Rig) -> None:
    server, messages = await rig.server(says("Hi")), [UserMessage("Hours?"), *step(1, 1)]
    model = rig.model(server, name="mistralai/Mistral-Nemo-Instruct-2407")
    await ask(model, replace(PROMPT, messages=messages))
    _, _, assistant, *results = server.bodies[0]["messages"]
    ids = [call["id"] for call in assistant["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results]
    assert [(len(each), each.isalnum()) for each in set(ids)] == [(9, True)] * 2


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("google/gemma-2-9b-it", ["user", "assistant", "user"]),
        ("google/gemma-7b-it", ["user", "assistant", "user"]),
        ("google/gemma-3-27b-it", ["system", "user"]),
    ],
)
async def test_instructions_take_the_users_role_where_a_template_has_no_other(
    rig: Rig, name: str, roles: list[str]
) -> None:
    server = await rig.server(says("Hi"))
    await ask(rig.model(server, name=name))
    messages = server.bodies[0]["messages"]
    assert ([each["role"] for each in messages], messages[0]["content"]) == (roles, "Be brief.")
