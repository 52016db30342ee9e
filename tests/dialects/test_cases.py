"""The cases in `tool-calls.jsonl`, which a model wrote and labelled."""

import io
import json
from pathlib import Path

import pytest

from tests.dialects.parsing import parsed_every_way
from turnwire.errors import SetupError
from turnwire_generator.dialects import DIALECTS
from turnwire_generator.prompt import ToolOffer
from turnwire_ops.commands.parse import parse
from turnwire_schemas.base import JsonObject

LINES = (Path(__file__).parents[1] / "cases" / "tool-calls.jsonl").read_bytes()
CASES = [json.loads(line) for line in LINES.splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_case_parses_as_labelled_however_it_is_split(case: JsonObject) -> None:
    tools = [ToolOffer(tool["name"], "", tool["parameters"]) for tool in case.get("tools", ())]
    result = parsed_every_way(DIALECTS[case["dialect"]](), case["text"], tools)
    assert json.dumps(result) == json.dumps(case["expect"])


@pytest.mark.parametrize("chunk", [None, 1, 7])
def test_the_parse_command_prints_one_result_for_each_line(
    chunk: int | None, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(LINES)))
    parse(chunk=chunk)
    printed = map(json.loads, capsys.readouterr().out.splitlines())
    results = [{"error": True} if "error" in each else each for each in printed]
    assert results == [case["expect"] for case in CASES]


def test_the_parse_command_carries_on_after_a_bad_line(
    monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    lines = (
        b'nonsense\n\xff\n[]\n{"dialect": "x", "text": ""}\n\n{"dialect": "native", "text": "Hi"}'
    )
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines)))
    parse()
    *errors, last = map(json.loads, capsys.readouterr().out.splitlines())
    assert [list(error) for error in errors] == [["error"]] * 4
    assert last == {"content": "Hi", "calls": []}


def test_the_parse_command_refuses_an_empty_chunk() -> None:
    with pytest.raises(SetupError, match="--chunk"):
        parse(chunk=0)
