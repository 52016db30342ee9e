import json
import re
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.dialects.parsing import ERROR, parsed, tool
from turnwire_generator.dialects import DIALECTS, Dialect
from turnwire_generator.dialects.markers import defuse
from turnwire_generator.dialects.signatures import json_type
from turnwire_generator.prompt import (
    AssistantMessage,
    Correction,
    Prompt,
    SystemMessage,
    ToolCall,
    ToolMessage,
    ToolOffer,
    UserMessage,
)
from turnwire_schemas.base import JsonObject
from turnwire_schemas.limits import json_problem

ALL = {name: build() for name, build in DIALECTS.items()}
ALL["lfm2.5-json"] = DIALECTS["lfm2.5"](json_calls=True)
QUOTING = [name for name in ALL if name not in ("native", "qwen3-xml")]

MARKERS = [
    *("<|im_start|>", "<|im_end|>", "<|tool_call_start|>", "<|tool_call_end|>", "<|eot_id|>"),
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"),
    *("<tools>", "</tools>", "<function=", "</function>", "<parameter=", "</parameter>"),
    *("[TOOL_CALLS]", "[INST]", "[/INST]", "<start_of_turn>", "<｜User｜>", "</s>"),
]
SYNTAX = [*"[](){}<>|,:='\"\\ \n1e-", "f", "f(", "x=", "x>", "f>", "<|im_", "end|>", "\\ud83d"]
SYNTAX += ["[f(x=1)]", '{"name": "f", "arguments": ', "true", "'''", "r'"]

texts = st.lists(st.sampled_from(MARKERS + SYNTAX) | st.text(max_size=3), max_size=12).map("".join)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
values = st.recursive(
    scalars | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
sizes = st.integers(1, 9)


def split(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def assert_round_trip(dialect: Dialect, arguments: JsonObject, size: int) -> None:
    offer = tool("f", **{key: {"type": json_type(value)} for key, value in arguments.items()})
    text = dialect.write_calls(AssistantMessage("", (ToolCall("f", arguments),) * 2))["content"]
    calls = parsed(dialect, split(text, size), [offer])["calls"]
    assert json.dumps(calls) == json.dumps([{"name": "f", "arguments": arguments}] * 2)


@pytest.mark.parametrize("name", QUOTING)
@given(st.dictionaries(texts, values, max_size=3), sizes)
def test_any_arguments_come_back_as_they_were_written(
    name: str, arguments: JsonObject, size: int
) -> None:
    assert_round_trip(ALL[name], arguments, size)


@given(st.dictionaries(st.sampled_from(["a", "b-c", "d e"]), values), sizes)
def test_xml_arguments_come_back_but_for_markers_in_plain_strings(
    arguments: JsonObject, size: int
) -> None:
    defused = {key: defuse(v) if isinstance(v, str) else v for key, v in arguments.items()}
    assert_round_trip(ALL["qwen3-xml"], defused, size)


@pytest.mark.parametrize("name", DIALECTS)
@given(texts, texts, st.data(), sizes, st.booleans())
def test_any_text_gives_one_storable_parse_or_an_error(
    name: str, before: str, noise: str, data: st.DataObject, size: int, cut_off: bool
) -> None:
    writer = ALL["hermes" if name == "native" else name]
    call = writer.write_calls(AssistantMessage("", (ToolCall("f", {"x": ["a", 1]}),)))["content"]
    start, end = (data.draw(st.integers(0, len(call))) for _ in range(2))
    text = before + call[:start] + noise + call[end:]
    tools = [tool("f", x={"type": "array"})]
    whole = parsed(ALL[name], [text], tools, cut_off=cut_off)
    assert parsed(ALL[name], split(text, size), tools, cut_off=cut_off) == whole
    assert json_problem(whole) is None


@pytest.mark.parametrize("name", [name for name in ALL if name != "native"])
def test_a_call_cut_at_any_point_is_never_a_call(name: str) -> None:
    message = AssistantMessage("", (ToolCall("f", {"x": "a)]", "y": [12]}),))
    text = ALL[name].write_calls(message)["content"]
    for length in range(1, len(text)):
        assert parsed(ALL[name], [text[:length]], cut_off=True) == ERROR


def markers_in_prompt(dialect: Dialect, text: str) -> list[str]:
    """The markers that a tokenizer would meet, once a server has decoded the request."""
    call = ToolCall(f"f{text}", {f"k{text}": text, "nested": [{text: text}]}, text)
    messages = [
        SystemMessage(f"s{text}"),
        UserMessage(text),
        AssistantMessage(text, (call,)),
        ToolMessage(text, text, text),
        ToolMessage(text, text, text, failed=True),
        Correction(text),
        AssistantMessage(text),
    ]
    offer = ToolOffer("f", text, {"properties": {text: {"enum": [text]}}})
    chat = dialect.render(Prompt(f"i{text}", (offer,), messages))
    decoded: list[Any] = [chat.messages, json.loads(chat.tools or "[]")]
    for message in chat.messages:
        decoded += [json.loads(c["function"]["arguments"]) for c in message.get("tool_calls", ())]
    return re.findall("|".join(map(re.escape, MARKERS)), json.dumps(decoded, ensure_ascii=False))


@pytest.mark.parametrize("name", ALL)
@given(texts)
def test_no_text_adds_a_marker_to_the_prompt(name: str, text: str) -> None:
    assert markers_in_prompt(ALL[name], text) == markers_in_prompt(ALL[name], "plain")


@pytest.mark.parametrize("name", ALL)
@given(texts)
def test_a_model_that_repeats_defused_text_makes_no_call(name: str, text: str) -> None:
    assert parsed(ALL[name], ["It said: ", defuse(text)], [tool("f")])["calls"] == []
