import pytest
from pydantic import ValidationError

from tests.rig.pictures import RED, part, picture
from turnwire_gateway.completions.request import CompletionRequest
from turnwire_gateway.fronts.dialogue import split
from turnwire_schemas.images import Image, image_id
from turnwire_schemas.requests import Append, Message

USER = {"role": "user", "content": "Hi"}


def text(words, kind="text"):
    return {"type": kind, "text": words}


def calling(*ids, **function):
    calls = [{"id": each, "function": {"name": "f", **function}} for each in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(call_id, content="fine"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def appended(*messages):
    return Append(conversation_id="c", messages=messages).messages


def completed(*messages):
    earlier, _ = split(CompletionRequest(model="a", messages=[*messages, USER]).messages)
    return Message(conversation_id="c", content="Hi", history=earlier).history


@pytest.fixture(params=[appended, completed])
def read(request):
    return request.param


def test_a_message_in_parts_becomes_one_string():
    parts = [text("One"), "two", text("three", "input_text"), {"text": "four"}]
    assert Message(conversation_id="c", content=parts).content == "One\ntwo\nthree\nfour"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([text("See"), {"type": "image_url", "image_url": {}}], "part 1 needs a data URL"),
        ([{"type": "thinking", "thinking": "Hm"}], "part 0 is of type 'thinking'"),
        ([text(None)], "part 0 needs a string as its `text`"),
        ([7], "part 0 is neither"),
        ([], "at least 1 character"),
    ],
)
def test_a_part_that_is_not_text_is_named(content, cause):
    with pytest.raises(ValidationError, match=cause):
        Message(conversation_id="c", content=content)


@pytest.mark.parametrize(
    ("fields", "content"),
    [
        ({"content": [{"type": "thinking", "thinking": "Hm"}, text("Yes", "output_text")]}, "Yes"),
        ({"content": [{"type": "refusal", "refusal": "No"}]}, "No"),
        ({"content": None, "refusal": "No"}, "No"),
        ({"content": None, "tool_calls": [], "function_call": None}, ""),
    ],
)
def test_an_earlier_reply_is_read_as_its_text(read, fields, content):
    assert read(USER, {"role": "assistant", **fields})[1].content == content


def test_a_result_may_be_null_or_in_parts(read):
    _, *results = read(calling("a", "b"), result("a", None), result("b", [text("9 to 5")]))
    assert [each.content for each in results] == ["", "9 to 5"]


def test_a_developer_is_the_system():
    assert appended({"role": "developer", "content": "Be kind."})[0].role == "system"


@pytest.mark.parametrize("arguments", ["", " ", None, "null", "[]", '""', '"{}"'])
def test_a_call_with_no_arguments_is_read_however_it_says_so(read, arguments):
    message, _ = read(calling("a", arguments=arguments), result("a"))
    assert message.tool_calls[0].function.arguments == {}


def test_results_are_put_in_the_order_of_their_calls(read):
    messages = read(calling("a", "b", "a"), result("b", "2"), result("a", "1"), result("a", "3"))
    assert [each.content for each in messages[1:]] == ["1", "2", "3"]


def test_the_only_result_that_is_due_needs_no_id(read):
    assert read(calling("a"), result(None))[1].tool_call_id == "a"


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([calling("a", "b"), result("b"), USER], "call 'a' has no result"),
        ([calling("a"), result("a"), result("a")], "message 2 is a result that no call asked for"),
        ([calling("a", "b"), result(None)], "message 1 needs a `tool_call_id`"),
        ([calling("a", arguments='{"x": '), result("a")], "it is not JSON"),
        ([calling("a", arguments='{"x": NaN}'), result("a")], "not finite"),
        ([calling("a", args={"x": 1}), result("a")], "`args` is not read"),
        ([{"role": "user", "parts": [text("Hi")]}], "`parts` is not read"),
        ([{"role": "assistant", "function_call": {"name": "f"}}], "`function_call` is not read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_history_that_would_lose_something_is_told_why(read, messages, cause):
    with pytest.raises(ValidationError, match=cause):
        read(*messages)


@pytest.mark.parametrize(
    "image",
    [
        Image(picture()),
        {"type": "image_url", "image_url": {"url": RED, "detail": "low"}},
        {"type": "input_image", "image_url": RED},
        {"type": "image", "source": {"type": "data", "value": RED[22:], "mimeType": "image/png"}},
        {"type": "image", "source": {"data": RED[22:], "media_type": "image/png"}},
    ],
    ids=["Image", "chat", "responses", "ag-ui", "anthropic"],
)
def test_an_image_part_leaves_a_placeholder_and_is_sent_once(image):
    sent = Message(conversation_id="c", content=["See", image]).encode()
    message = Message.model_validate_json(sent)
    assert (message.content, message.images) == (f"See\n[image {image_id(RED)}]", [RED])
    assert sent.count(RED.encode()) == 1


@pytest.mark.parametrize("url", ["https://example.com/a.png", "file:///a.png", "iVBOR"])
def test_an_image_that_would_have_to_be_fetched_is_refused(url):
    for fields in ({"content": [part(url)]}, {"content": "See", "images": [url]}):
        with pytest.raises(ValidationError, match="data URL"):
            Message(conversation_id="c", **fields)


def test_only_a_user_or_a_tool_shows_images():
    with pytest.raises(ValidationError, match="only `user` and `tool`"):
        Message(
            conversation_id="c",
            content="Hi",
            history=[{"role": "system", "images": [RED], "content": ""}],
        )
