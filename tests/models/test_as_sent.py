"""A request can be written again from a model's settings and what its answer noted."""

import pytest

from tests.models.servers import PROMPT, Rig, ask, replays, responds, says
from turnwire_generator.models.requests import as_sent
from turnwire_generator.prompt import UserMessage
from turnwire_generator.values import replace

OLLAMA = replays("ollama/native_resume")
TEMPLATED = {"dialect": "hermes", "template_has_tools": True}
LIMITED = {"sampling": {"max_tokens": 900}}
CASES = {
    "as configured": ({}, [says("Hi")]),
    "ollama": ({"api": "ollama", "context_tokens": 4096, **LIMITED}, [OLLAMA]),
    "moved to ollama": ({}, [replays("ollama/overflow"), OLLAMA]),
    "no parser": (TEMPLATED, [responds(400, "use --enable-auto-tool-choice"), says("Hi")]),
    "no tool role": ({}, [responds(400, "roles must alternate"), says("Hi")]),
    "no lone results": (
        {"dialect": "hermes", "template_has_tools": False},
        [responds(400, "role 'tool' must be a response"), says("Hi")],
    ),
    "another name": (LIMITED, [responds(400, "Unsupported parameter: 'max_tokens'"), says("Hi")]),
    "no limit": (LIMITED, [responds(400, "max_tokens exceeds the context length"), says("Hi")]),
}


@pytest.mark.parametrize("case", CASES)
async def test_a_request_is_written_again_as_its_server_took_it(rig: Rig, case: str) -> None:
    settings, handlers = CASES[case]
    server, prompt = (
        await rig.server(*handlers),
        replace(PROMPT, messages=[UserMessage("a" * 5000)]),
    )
    answer = await ask(rig.model(server, **settings), prompt)
    assert (answer.adapted is None) == (len(handlers) == 1)
    again = as_sent(prompt, {"name": "m", **settings, "adapted": answer.adapted or {}})
    assert again | {"stream": False} == server.bodies[-1]
