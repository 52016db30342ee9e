import pytest
from pydantic import ValidationError

from tests.conversation.driver import Driver, call, spec
from turnwire_schemas.requests import Message

ROW = {"properties": {"code": {"pattern": "^[A-Z]+$"}, "count": {"type": "integer"}}}


def with_tools(schemas):
    tools = [{"name": f"t{number}", "parameters": each} for number, each in enumerate(schemas)]
    return Message(conversation_id="c", content="hi", client_tools=tools)


def test_the_calls_of_a_step_share_a_budget_but_an_ordinary_one_is_always_checked():
    driver = Driver(tools=[spec("save", {"rows": {"items": ROW}}, needs_approval=False)])
    large = [
        call("save", rows=[{"code": "A", "count": n}] * 1500 + [{"code": "a"}]) for n in range(30)
    ]
    driver.make(*large, call("save", rows=[{"code": "Z"}] * 5))
    refused = [event for event in driver.events if event.type == "tool.finished"]
    assert "it and the calls before it take too many steps" in refused[-1].content
    assert "does not match" in refused[0].content
    assert [len(each.arguments["rows"]) for each in driver.calls] == [5]


def test_a_requests_client_tools_share_one_limit_on_compiling():
    with pytest.raises(ValidationError, match="it and the schemas before it take too long"):
        with_tools({"pattern": rf"\p{{L}}{{150}}{number}+"} for number in range(128))


def test_the_most_client_tools_fit_that_limit_if_they_are_ordinary():
    fields = {f"field{n}": {"type": "string", "maxLength": 50} for n in range(20)}
    schema = {"type": "object", "properties": fields | ROW["properties"]}
    assert len(with_tools([schema] * 128).client_tools) == 128
