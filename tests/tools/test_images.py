"""The ways in which a tool can return an image."""

import io

import pytest
from PIL import Image as Pillow

from tests.rig.pictures import RED, part, picture, text
from tests.tools.running import run
from turnwire import tool
from turnwire.client.client_tools import written
from turnwire_schemas.images import Image, image_id
from turnwire_schemas.requests import ClientResult

MARK = f"[image {image_id(RED)}]"
FORMS = [
    (Image(picture()), MARK),
    (picture(), MARK),
    (["Sales:", Image(picture())], f"Sales:\n{MARK}"),
    ([text("Sales:"), part(RED)], f"Sales:\n{MARK}"),
    ({"chart": Image(picture())}, f'{{"chart":"{MARK}"}}'),
    ([Pillow.open(io.BytesIO(picture()))], f'["{MARK}"]'),
]


@pytest.mark.parametrize(("value", "content"), FORMS, ids=range(len(FORMS)))
async def test_an_image_travels_beside_the_text_of_a_result(value, content):
    of_executor = await run(tool(name="make")(lambda: value))
    of_client = ClientResult(conversation_id="c", call_id="a", content=written(value))
    for result in (of_executor, ClientResult.model_validate_json(of_client.encode())):
        assert (result.content, result.images) == (content, [RED])


async def test_an_images_address_stays_text():
    result = await run(tool(name="make")(lambda: [part("https://example.com/a.png")]))
    assert ("example.com" in result.content, result.images) == (True, [])


async def test_the_limit_on_a_results_text_does_not_cut_its_image():
    result = await run(tool(name="make")(lambda: ["x" * 5000, Image(picture() + bytes(9000))]))
    assert (len(result.content), len(result.images[0]) > 9000) == (2000, True)
