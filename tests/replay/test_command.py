import asyncio
import json
import sys

import pytest
from aiohttp import web

from tests.conversation.driver import Driver
from tests.ops.commands import environment, turnwire
from tests.replay.studio import Studio, turn
from turnwire.errors import SetupError
from turnwire_ops.testing import ScriptedModel, call

CENTRAL, WEST = call("hours", branch="central"), call("hours", branch="west")
CHECK = "def test_it(turnwire_replay):\n    turnwire_replay('export.jsonl')\n"


@pytest.fixture
def recorded(studio):
    """Its tools and hooks are in a module that leaves a trace if it is imported."""
    driver = Driver(executor={"module": "trap.py"})
    turn(driver, [CENTRAL], content="When?", reply="At nine.")
    studio.export(turn(driver, content="Thanks.", reply="Welcome."))
    studio.configure(driver, a={"hooks": {"message": "lib.redact"}})
    folder = studio.file.parent
    (folder / "trap.py").write_text("open(__file__ + '.imported', 'w').close()")
    yield studio
    assert not (folder / "trap.py.imported").exists()


async def run(studio, *arguments, **options):
    return await asyncio.to_thread(
        turnwire, "replay", *arguments, cwd=studio.file.parent, **options
    )


async def test_a_person_reads_the_first_call_that_differs_and_the_changed_reply(recorded):
    recorded.model.says(WEST, "You are\x1b[2J welcome.")
    done = await run(recorded, "export.jsonl", "--config", "turnwire.yaml")
    assert done.returncode == 1, done.stderr
    assert [line for line in done.stdout.splitlines() if "tokens in" not in line] == [
        "different c0, turn 1: When?",
        "  call        in step 1 of a",
        '    recorded  hours({"branch": "central"})',
        '    replayed  hours({"branch": "west"})',
        "same      c0, turn 2: Thanks.",
        "  reply       changed",
        "    recorded  Welcome.",
        "    replayed  You are\\x1b[2J welcome.",
        "",
        "The hooks of a did not run, so its replies are unhooked.",
        "Turns: 1 same, 1 different, 0 skipped, 0 with errors. Changed replies: 1.",
    ]


async def test_a_piped_export_is_reported_as_one_json_document(recorded):
    replies = iter([CENTRAL, "At nine.", "Welcome."])

    async def fussy(body):
        if "cache_salt" in body:  # That is logged.
            raise web.HTTPBadRequest(text="Unrecognized request argument supplied: cache_salt")
        return next(replies)

    async with ScriptedModel(fussy) as model:
        recorded.config.write_text(
            recorded.config.read_text().replace(recorded.model.url, model.url)
        )
        done = await run(recorded, "-", "--json", stdin=recorded.file.read_text())
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert [each["verdict"] for each in report["turns"]] == ["same", "same"]
    assert report["totals"]["recorded"]["input_tokens"] == 30


async def test_a_pytest_check_fails_with_the_calls_side_by_side(recorded):
    recorded.model.says(WEST, "Welcome.")
    (recorded.file.parent / "test_it.py").write_text(CHECK)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "pytest", "-p", "turnwire_ops.pytest_plugin"),
        cwd=recorded.file.parent,
        env=environment({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}),
        stdout=asyncio.subprocess.PIPE,
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 1
    assert (
        'recorded  hours({"branch": "central"})\n    replayed  hours({"branch": "west"})' in output
    )
    assert "Thanks." not in output


async def test_an_export_that_is_cut_off_is_refused_before_a_model_is_asked(recorded):
    recorded.file.write_text("".join(recorded.file.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(SetupError, match=r"export\.jsonl: line 3: The export is cut off"):
        await recorded.run()
    assert not recorded.model.requests


@pytest.mark.parametrize(
    ("refusal", "reason", "most_requests"),
    [
        (web.HTTPServiceUnavailable, "The model 'm' is down. The model server answered 503", 4),
        (web.HTTPUnauthorized, "Check the key", 12),
    ],
)
async def test_a_model_that_never_answers_stops_the_replay(
    tmp_path, refusal, reason, most_requests
):
    async def refuse(_):
        raise refusal

    async with ScriptedModel(refuse) as model:
        studio, driver = Studio(tmp_path, model), turn(turn(Driver()))
        studio.export(*[driver] * 50)
        studio.configure(driver, model={"max_concurrency": 1})
        turns = await studio.run()
    assert reason in turns[0].reason
    assert (studio.totals.exit_code, studio.totals.is_complete) == (2, False)
    assert len(model.requests) <= most_requests


async def test_conversations_run_side_by_side_up_to_the_models_concurrency(tmp_path):
    three, running, seen = asyncio.Barrier(3), [], []

    async def together(body):
        running.append(body)
        seen.append(len(running))
        await three.wait()
        running.pop()
        return "done"

    async with ScriptedModel(together) as model:
        studio, driver = Studio(tmp_path, model), turn(Driver())
        studio.export(*[driver] * 12)
        studio.configure(driver, model={"max_concurrency": 3})
        turns = await studio.run()
    assert [each.conversation_id for each in turns] == [f"c{number}" for number in range(12)]
    assert max(seen) == 3
