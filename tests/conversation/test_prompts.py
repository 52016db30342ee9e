import pytest

from tests.conversation.driver import HOURS, READ_ONLY, Driver, brief, call, comparable, ids, spec
from tests.conversation.team import Team
from turnwire_generator.conversation.inputs import ModelFailed
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.requests import Settle

LOCATE = [{"name": "locate"}]


def test_past_prompts_are_rebuilt_exactly_after_the_configuration_has_changed():
    many = [spec(f"tool_{n}", description=f"word{n}", **READ_ONLY) for n in range(30)]
    driver = Driver(tools=many, agent={"instructions": "Old.", "max_turn_tokens": 999})
    driver.say(
        "word3", instructions="Mine.", client_tools=LOCATE, response_schema={"type": "integer"}
    )
    driver.answer(call("search_tools", query="word7")), driver.reply("seven"), driver.reply("7")
    driver.configure(agent={"instructions": "New."})
    driver.announce(HOURS)
    driver.say(sampling={"temperature": 0, "max_tokens": 5}), driver.grant_slot()
    driver.feed(ModelFailed("r5", 1, Error.of(ErrorCode.MODEL_ERROR, "No.")))
    assert [*map(comparable, driver.rebuilt())] == [*map(comparable, driver.prompts)]
    assert len(driver.prompts) == 4


def test_the_prompt_that_a_sub_agent_failed_at_is_kept():
    team = Team()
    (child,) = team.delegate(request_id="m")
    sent = team.prompt()
    team.feed(ModelFailed("m", 1, Error.of(ErrorCode.MODEL_ERROR, "No."), thread=child))
    assert comparable([*team.rebuilt()][-1]) == comparable(sent)


def test_a_step_names_its_model_and_a_version_that_follows_the_agents_configuration():
    driver, steps = Driver(), []
    for instructions in ("One.", "One.", "Two."):
        driver.configure(agent={"instructions": instructions, "tools": []})
        driver.say()
        steps.append(driver.reply()[0])
    assert steps[0].model == "m"
    assert steps[0].agent_version == steps[1].agent_version != steps[2].agent_version


def test_a_conversation_keeps_its_first_user():
    driver = Driver()
    users = [(driver.say(user=user)[0].user, driver.reply())[0] for user in (None, "ann", "bob")]
    assert users == [None, "ann", "ann"]


def test_a_requests_sampling_applies_within_what_the_operator_allows():
    driver = Driver(agent={"overrides": ["temperature", "max_tokens"], "max_turn_tokens": 50})
    driver.say(sampling={"temperature": 0, "max_tokens": 99})
    assert (driver.prompt().sampling, driver.prompt().max_output_tokens) == ({"temperature": 0}, 50)
    driver.reply()
    assert "sampling.stop" in driver.say(sampling={"stop": ["."]})[0].error.message


def test_a_required_client_call_comes_before_any_reply():
    driver = Driver()
    assert brief(driver.say(tool_choice="required")) == ["turn.failed invalid_request"]
    driver.say(tool_choice="required", client_tools=LOCATE)
    assert driver.reply("Paris")[0].problem == "Call locate before you reply."
    driver.respond(*ids(driver.answer(call("locate"))))
    assert brief(driver.reply())[-1] == "turn.completed"
    assert [sent.is_private for sent in driver.sent] == [True, True, False]


@pytest.mark.parametrize(("happened", "status"), [(True, "ok"), (False, "error")])
def test_a_person_settles_an_unknown_outcome_once(happened, status):
    driver = Driver()
    (call_id,) = driver.make(call("notify", to="ann"))
    driver.wait(13), driver.reply()
    settle = Settle(
        conversation_id="c", call_id=call_id, happened=happened, note="I rang.", by="bo"
    )
    (event,) = driver.send(settle)
    assert (event.type, event.status, event.decided_by) == ("tool.late_result", status, "bo")
    assert brief(driver.send(settle)) == ["request.rejected not_applicable"]
    driver.say()
    assert "I rang." in driver.prompt().messages[-2].content
    assert brief(driver.answer(call("notify", to="ann")))[-1] == "tool.called"
