"""A schema that was accepted under wider limits fails only its own turn or tool."""

from tests.conversation.driver import Driver, brief
from turnwire_schemas.requests import Message


def test_an_open_turn_whose_schema_is_now_refused_fails_alone():
    driver = Driver()
    message = Message(conversation_id="c", content="hi")
    driver.send(message.model_copy(update={"response_schema": {"anyOf": [{}] * 3000}}))
    while driver.wants_model:
        driver.reply("{}")
    assert "more than 2000 subschemas" in driver.events[-1].error.message
    driver.say()
    assert brief(driver.reply())[-1] == "turn.completed"
