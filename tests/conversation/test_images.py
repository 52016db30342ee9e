import struct
import zlib

import pytest
from PIL import Image

from tests.conversation.driver import HOURS, Driver, brief, call, comparable
from tests.conversation.team import Team
from tests.conversation.test_background import pending
from tests.conversation.test_copies import exported, forked
from tests.conversation.test_hooks import hooked
from tests.rig.pictures import BLUE, BROKEN, GREEN, RED, part, picture, text, url_of
from turnwire_generator.conversation.inputs import ModelFailed
from turnwire_generator.pictures import images_of
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.images import image_id
from turnwire_schemas.limits import MAX_IMAGES, MIB
from turnwire_schemas.requests import Append, Cancel

READ, NOTIFY = call("hours", branch="west"), call("notify", to="ann")
LOOK = [text("What is"), part(RED), text("this?")]
PAST = [
    {"role": "user", "content": [part(GREEN)]},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "hours"}}]},
    {"role": "tool", "content": [part(BLUE)]},
]


def shown(prompt):
    return [image.url for message in prompt.messages for image in images_of(message)]


def claiming(width, height):
    """A small PNG whose header gives this size."""
    data = bytearray(picture())
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return url_of(data)


def heavy(color, size):
    return url_of(picture(color) + bytes(size * 3 // 4))


def test_an_image_reaches_the_prompt_unchanged_and_no_event():
    driver = Driver()
    [started] = driver.say(LOOK, history=PAST)
    assert started.content == f"What is\n[image {image_id(RED)}]\nthis?"
    assert started.images == [*map(image_id, (GREEN, BLUE, RED))]
    assert shown(driver.prompt()) == [GREEN, BLUE, RED]
    assert b"base64" not in started.encode()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_each_format_is_measured_and_refused_once_it_is_cut_short(kind, tmp_path):
    Image.linear_gradient("L").resize((300, 200)).save(file := tmp_path / "image", kind)
    driver, data = Driver(), file.read_bytes()
    [failed] = driver.say([part(url_of(data[: len(data) * 3 // 4]))])
    driver.say([part(url_of(data))])
    [image] = driver.prompt().messages[0].images
    assert ((image.width, image.height), "cut short" in failed.error.message) == ((300, 200), True)


@pytest.mark.parametrize(
    ("urls", "code", "cause"),
    [
        ([RED, BROKEN], "invalid_request", "image 1 cannot be used: it is a PNG file that is bro"),
        ([url_of(b"<svg/>", "image/svg+xml")], "invalid_request", "not a PNG, JPEG, GIF or WebP"),
        ([url_of(b"%PDF", "application/pdf")], "invalid_request", "data:image/"),
        (["data:image/png;base64,é!"], "invalid_request", "not base64"),
        (["data:image/png;base64,AAAA\nAAAA"], "invalid_request", "not base64 on one line"),
        ([claiming(8000, 8000)], "too_large", "50000000 pixels"),
        ([claiming(10_000, 10_000)], "too_large", "50000000 pixels"),
        ([claiming(2**30, 2**30)], "too_large", "50000000 pixels"),
    ],
)
def test_a_bad_image_fails_its_message_with_the_cause_and_nothing_else(urls, code, cause):
    driver = Driver()
    driver.say("First")
    [failed] = driver.say([*map(part, urls)], when_busy="interrupt")
    assert (failed.error.code, cause in failed.error.message) == (code, True)
    assert brief(driver.reply())[-1] == "turn.completed"


def test_a_request_may_hold_only_so_many_images():
    past = [{"role": "user", "content": [part(RED)]}] * MAX_IMAGES
    assert brief(Driver().say(LOOK, history=past)) == ["turn.failed too_large"]


def test_an_append_stores_its_images_unless_one_is_bad():
    driver, bad = Driver(), {"role": "user", "content": [part(BROKEN)]}
    [rejected] = driver.send(Append(conversation_id="c", messages=[*PAST, bad]))
    [appended] = driver.send(Append(conversation_id="c", messages=PAST))
    driver.say()
    assert rejected.error.message.startswith("messages.3: image 0")
    assert (shown(driver.prompt()), b"base64" in appended.encode()) == ([GREEN, BLUE], False)


def test_a_bad_image_in_a_history_leaves_a_note_as_it_may_be_sent_with_every_message():
    driver = Driver()
    [started] = driver.say(LOOK, history=[{"role": "user", "content": [part(BROKEN)]}])
    assert ("broken" in started.history[0].content, shown(driver.prompt())) == (True, [RED])


@pytest.mark.parametrize(
    ("bad", "cause"), [(BROKEN, "broken"), (heavy("red", 4 * MIB), "too large")], ids=len
)
def test_a_results_bad_image_leaves_a_note_and_does_not_hide_that_the_call_ran(bad, cause):
    driver = Driver()
    [call_id] = driver.make(NOTIFY)
    [finished] = driver.result(call_id, "Sent.", images=[bad, GREEN])
    assert (finished.status, finished.images) == ("ok", [image_id(GREEN)])
    assert finished.content.startswith("Sent.") and cause in finished.content
    assert shown(driver.prompt()) == [GREEN]


def test_a_client_tool_may_answer_with_an_image():
    driver = Driver()
    [call_id] = driver.make(call("snap"), client_tools=[{"name": "snap"}])
    driver.respond(call_id, LOOK)
    assert shown(driver.prompt()) == [RED]


def test_the_turn_that_tells_of_a_background_call_shows_its_image():
    driver, call_id = pending()
    driver.result(call_id, images=[RED])
    assert shown(driver.prompt()) == [RED]


def test_a_late_result_says_that_its_image_is_not_shown():
    driver = Driver()
    [call_id] = driver.make(NOTIFY)
    driver.wait(60)
    assert "too late" in driver.result(call_id, images=[RED])[0].content


def test_the_image_of_a_failed_turn_is_not_sent_again_but_that_of_a_cancelled_one_is():
    driver = Driver()
    driver.say([part(GREEN)]), driver.send(Cancel(conversation_id="c"))
    driver.say(LOOK, request_id="r"), driver.prompt()
    driver.feed(ModelFailed("r", 1, Error.of(ErrorCode.MODEL_ERROR, "No.")))
    driver.say()
    assert shown(prompt := driver.prompt()) == [GREEN]
    assert "An image is not shown" in prompt.messages[2].content


def test_a_prompt_holds_only_the_latest_images_that_a_server_would_take():
    driver, urls = Driver(), [heavy((n, 0, 0), 3 * MIB) for n in range(8)]
    for url in urls:
        driver.say([part(url)]), driver.reply()
    assert shown(driver.prompts[-1]) == urls[2:]


def seeing(**settings):
    driver, model = Driver(), {"url": "http://127.0.0.1/v1", "name": "m"} | settings
    driver.configure(models={"m": model}, agent={"summarize": False})
    driver.announce(HOURS)
    return driver


@pytest.mark.parametrize(
    ("settings", "size", "tokens"),
    [
        ({}, (8, 8), 256),
        ({}, (1024, 1024), 1024),
        ({}, (4000, 3000), 2800),
        ({"context_tokens": 4096}, (4000, 3000), 2048),
        ({"name": "google/gemma-3-4b-it"}, (4000, 3000), 256),
        ({"name": "HuggingFaceTB/SmolVLM-256M-Instruct"}, (640, 480), 871),
        ({"vision": False}, (640, 480), 0),
    ],
)
def test_an_image_costs_what_its_model_makes_of_its_pixels(settings, size, tokens):
    driver = seeing(**settings)
    driver.say([part(claiming(*size))])
    assert driver.prompt().messages[0].images[0].tokens == tokens


def test_images_fill_the_window_by_their_cost_and_not_by_their_bytes():
    driver = seeing(context_tokens=4096)
    urls = [heavy((n, 0, 0), 100_000) for n in range(16)]
    for url in urls:
        driver.say([part(url)]), driver.reply()
    assert shown(driver.prompts[5]) == urls[:6]
    assert 5 < len(last := shown(driver.prompts[-1])) < 12 and last == urls[-len(last) :]
    assert [*map(comparable, driver.rebuilt())] == [*map(comparable, driver.prompts)]


def test_an_old_results_image_makes_way_before_a_turn_does():
    driver, urls = seeing(context_tokens=4096), [claiming(1024, 1024 + n) for n in range(4)]
    for url in urls:
        driver.result(*driver.make(READ), images=[url]), driver.reply()
    prompt = driver.prompts[-1]
    assert (len(prompt.messages), shown(prompt)[-1]) == (15, urls[-1])
    assert "does not fit the context window" in prompt.messages[2].content


def test_a_fork_and_an_import_keep_the_images():
    source, imported = Team(a={"tools": ["lib.*"]}), Team(a={"tools": ["lib.*"]})
    source.result(*source.make(READ, content=LOOK), images=[GREEN]), source.reply()
    imported.send(exported(source))
    for copy in (forked(source), imported):
        copy.say()
        assert shown(copy.prompt()) == [RED, GREEN]


def test_no_image_passes_a_message_hook():
    team = hooked(message=["other.mask"])
    assert brief(team.say(LOOK)) == ["turn.failed blocked"]
    appended = team.send(Append(conversation_id="c", messages=PAST))
    team.say(history=PAST), team.pass_hooks()
    assert (brief(appended), shown(team.prompt())) == (["request.rejected blocked"], [])


def test_no_image_passes_a_result_hook():
    team = hooked(result=["other.mask"])
    team.say(LOOK, history=PAST), team.pass_hooks()
    team.answer(NOTIFY)
    team.result(team.calls[-1].call_id, images=[BLUE])
    [finished] = team.pass_hooks()
    assert (finished.status, "allow_images" in finished.content) == ("ok", True)
    assert shown(team.prompt()) == [GREEN, RED]


@pytest.mark.parametrize(("refusal", "urls"), [(None, [RED, GREEN]), ("No.", [RED])])
def test_where_images_are_allowed_they_pass_if_their_text_does(refusal, urls):
    team = hooked(message=["other.mask"], result=["other.mask"], allow_images=True)
    team.say(LOOK), team.pass_hooks(), team.answer(READ)
    team.result(team.calls[-1].call_id, images=[GREEN]), team.verdict(refusal=refusal)
    assert shown(team.prompt()) == urls
    assert "base64" not in repr(team.dispatched)


def test_an_empty_result_needs_no_hook():
    team = hooked(result=["other.mask"])
    assert brief(team.result(*team.make(READ), "")) == ["tool.finished ok"]
