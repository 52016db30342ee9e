import re
from pathlib import Path

import pytest

from tests.ops.commands import turnwire
from turnwire_ops.demo.examples import EXAMPLES
from turnwire_schemas.events import Event, ToolFinished, TurnCompleted, Usage


@pytest.mark.kafka
@pytest.mark.model
@pytest.mark.timeout(1200)
def test_the_demo_runs_every_example_on_the_real_model(tmp_path: Path) -> None:
    run = turnwire("demo", cwd=tmp_path)
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(re.findall(r"^trace [0-9a-f]{32}$", run.stdout, re.MULTILINE)) == len(EXAMPLES)
    for expected in [
        r"lookup_hours ok: 09:00–17:00",
        r"get_candidate_status ok: .*Interview Scheduled",
        r"lookup_hours invalid: .*north",
        r"renew_loan\(.*approved by demo",
        r"── execute_tool lookup_hours .* executor-library",
        r"── chat smollm2.* generator",
    ]:
        assert re.search(expected, run.stdout), run.stdout
    assert not list(tmp_path.iterdir())


def test_an_example_goes_wrong_if_the_reply_does_not_come_from_the_tool() -> None:
    ids = {"conversation_id": "c", "request_id": "r", "time": "2030-01-01T00:00:00Z", "seq": 1}
    result = {"call_id": "1", "tool": "lookup_hours", "status": "ok", "original_bytes": 0}
    finished = ToolFinished.model_validate(ids | result | {"content": "09:00–17:00"})

    def reply(content: str) -> Event:
        return TurnCompleted.model_validate(ids | {"content": content, "usage": Usage()})

    hours = EXAMPLES[0]
    assert hours.problem([finished, reply("From 09:00 to 17:00.")]) is None
    assert hours.problem([finished, reply("All day.")])
    assert hours.problem([reply("From 09:00 to 17:00.")])
    assert hours.problem([finished])
