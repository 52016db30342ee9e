"""What the model reads of an MCP tool's result."""

import pytest

from tests.rig.pictures import GREEN, RED
from tests.rig.services import until
from turnwire_executor.mcp_server.results import as_text
from turnwire_schemas.images import image_id


def texts(*each):
    return [{"type": "text", "text": text} for text in each]


def embedded(**resource):
    return [{"type": "resource", "resource": {"uri": "file:///a", **resource}}]


@pytest.mark.parametrize(
    ("content", "structured", "read"),
    [
        (texts(""), None, ""),
        ([], None, ""),
        (None, {"n": "é"}, '{"n": "é"}'),
        ([], [], "[]"),
        ([], {"result": []}, '{"result": []}'),
        (texts(""), 0, "0"),
        (texts("Found 1."), {"ids": [7]}, 'Found 1.\n{"ids": [7]}'),
        (texts('{\n "ids": [7]\n}'), {"ids": [7]}, '{\n "ids": [7]\n}'),
        (texts("5"), {"result": 5}, "5"),
        (texts("5"), {"result": "5"}, "5"),
        (texts("a", "b"), {"result": ["a", "b"]}, "a\nb"),
        (texts("2 found"), {"result": ["a", "b"]}, '2 found\n{"result": ["a", "b"]}'),
        (embedded(text=""), None, ""),
        (embedded(blob="YSxi", mimeType="text/csv"), None, "a,b"),
        (embedded(blob="YSxi", mimeType="image/tiff"), None, "[file:///a (image/tiff), not shown]"),
        ([{"type": "image", "data": "YSxi"}], None, "[image, not shown]"),
        ([{"type": "resource_link", "uri": "file:///a", "name": "A"}], None, "[file:///a] A"),
        ([{"type": "table", "rows": [1]}], None, '{"type": "table", "rows": [1]}'),
        ("Plain.", None, "Plain."),
    ],
)
def test_the_model_reads_all_of_a_result_once(content, structured, read):
    assert as_text({"content": content, "structuredContent": structured}) == read


async def test_a_finished_call_is_ok_however_odd_its_result(desk, replica):
    desk.results["pay"] = {"content": [{"type": "receipt"}], "structuredContent": [1]}
    assert await replica.call("pay") == ("ok", '{"type": "receipt"}\n[1]')


async def test_a_results_images_reach_the_model_beside_its_text(desk, replica):
    image = {"type": "image", "mimeType": "image/png", "data": RED.partition(",")[2]}
    blob = embedded(blob=GREEN.partition(",")[2], mimeType="image/png")
    desk.results["pay"] = {"content": [*texts("Paid."), image, *blob]}
    read = f"Paid.\n[image {image_id(RED)}]\n[image {image_id(GREEN)}]"
    assert (await replica.call("pay"), replica.images) == (("ok", read), [RED, GREEN])


async def test_a_tools_own_error_is_not_tried_again_and_denies_no_effect(desk, replica):
    desk.results = {tool: {"content": texts("No."), "isError": True} for tool in ("look", "put")}
    assert await replica.call("look") == ("error", "No.")
    assert (await replica.call("put"))[0] == "outcome_unknown"
    assert desk.runs == ["look", "put"]


async def test_an_emoji_that_a_server_cut_in_half_costs_no_result_and_no_tool(desk, replica):
    written, read = "\U0001f600 \\ud83d \ud83d", "\U0001f600 \\ud83d \ufffd"
    desk.results["pay"] = {"content": texts(written)}
    assert await replica.call("pay") == ("ok", read)
    await desk.change({"name": "new", "description": written})
    await until(lambda: "new" in replica.effects)
    assert replica.tools.catalog.tools[0].description == read
