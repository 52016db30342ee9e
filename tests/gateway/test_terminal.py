"""`turnwire tail` and `turnwire inspect`."""

import asyncio
import json
import sys
from asyncio.subprocess import PIPE

import pytest

from tests.gateway.model import Halting
from tests.gateway.site import at
from turnwire_ops.testing import call

pytestmark = pytest.mark.kafka


async def start(site, *arguments):
    access = ["--dir", str(site.stack.folder.root), "--client", "web"]
    command = [sys.executable, "-m", "turnwire_ops", *arguments, *access]
    return await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)


async def run(site, *arguments):
    process = await start(site, *arguments)
    out, err = await process.communicate()
    return process.returncode, (out + err).decode()


async def test_tail_prints_a_line_for_each_event_and_no_control_character(site, web, name):
    site.model.says(call("lookup_hours", branch="west"), "At\nten.")
    await web.post(at(name, "messages"), {"content": "[red]When?\x1b[2J\x9b"})
    (_, text), (_, whole) = await asyncio.gather(
        run(site, "tail", name, "--no-follow"), run(site, "tail", name, "--no-follow", "--json")
    )
    lines = [line.partition(f"{name}  ")[2] for line in text.splitlines()]
    assert (lines[0], lines[-1]) == (r"> librarian: [red]When?\x1b[2J\x9b", r"< At\nten.")
    assert [json.loads(line)["seq"] for line in whole.splitlines()] == [1, 2, 3, 4, 5, 6]
    assert len(lines) == 6
    assert whole.isascii()


async def test_inspect_names_the_waiting_call_and_the_trace(site, web, name):
    site.model.says(call("renew_loan", loan_id="L-1001"))
    _, accepted = await web.post(at(name, "messages"), {"content": "Renew it."})
    await web.post(at(name, "messages"), {"content": "Well?", "when_busy": "reject"})
    _, transcript = await web.get(at(name, "transcript"))
    _, text = await run(site, "inspect", name)
    await web.post(at(name, "cancel"))
    assert f"turnwire approve {accepted['waiting_for']['call_id']}" in text
    assert transcript["events"][0]["trace_id"] in text


async def test_inspect_tells_a_slow_model_from_an_unknown_conversation(site, web, name):
    site.model.says(call("lookup_hours", branch="west"), Halting("Hm"))
    async with web.stream(at(name, "messages"), {"content": "When?", "stream": True}) as stream:
        await stream.until("tool.finished")
    (_, text), (code, complaint) = await asyncio.gather(
        run(site, "inspect", name), run(site, "inspect", f"{name}-unknown")
    )
    await web.post(at(name, "cancel"))
    assert "the model, in step 2" in text
    assert (code, "has no event" in complaint) == (1, True)
