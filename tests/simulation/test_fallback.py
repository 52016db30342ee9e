"""An agent with two models, on a fake clock."""

import asyncio
import time
from itertools import islice

import pytest

from tests.simulation.generator import PARTITIONS, ObligingModel, Simulation, simulated
from turnwire.runtime.kafka import partition_of
from turnwire_generator.inference.health import PROBE
from turnwire_generator.models.errors import refusal, unavailable

TIMEOUT_S = 4
REFUSED = unavailable("refused the connection")
SILENT = unavailable("was silent", silent_s=TIMEOUT_S)


def status(code, retry_after=None, body=b"No."):
    return refusal(code, body, retry_after)


class Server(ObligingModel):
    def __init__(self):
        super().__init__()
        self.error, self.poison, self.takes_s = None, None, 0.2
        self.asked, self.probes, self.busy, self.most_busy = 0, [], 0, 0

    async def answer(self, prompt, **_):
        if prompt is PROBE:
            self.probes.append(time.monotonic())
            return await self._answer(prompt, 0.01)
        self.asked, self.busy = self.asked + 1, self.busy + 1
        self.most_busy = max(self.most_busy, self.busy)
        try:
            return await self._answer(prompt, self.takes_s)
        finally:
            self.busy -= 1

    async def _answer(self, prompt, seconds):
        error = self.poison if "poison" in prompt.messages[0].content else self.error
        if error is None:
            await asyncio.sleep(seconds)
            error = self.error if self.error in (REFUSED, SILENT) else None
        if error:
            await asyncio.sleep(error.silent_s or 0.001)
            raise error
        return await super().answer(prompt)


def two_models(**agent):
    model = {"url": "http://127.0.0.1/v1", "name": "m"}
    sim = Simulation(
        models={"main": model | {"max_concurrency": 8}, "spare": model | {"max_concurrency": 4}},
        agents={
            "a": {"model": ["main", "spare"], "tools": ["lib.*"], **agent},
            "lone": {"model": "main"},
        },
    )
    sim.models = {"main": Server(), "spare": Server()}
    return sim, *sim.models.values()


def send(sim, count, content="Hello", **fields):
    """All go to one partition, as here each has models of its own."""
    names = iter(lambda: f"c{sim.random.random()}", None)
    for name in islice((each for each in names if partition_of(each, PARTITIONS) == 0), count):
        sim.send(name, content=content, **fields)


def answered_by(sim):
    return [event["model"] for event in sim.events("step.finished")]


@simulated
async def test_running_and_queued_steps_go_to_the_next_model_within_its_own_limit():
    sim, main, spare = two_models()
    main.takes_s = 1
    send(sim, 40)
    await sim.wait(0.9)
    main.error = REFUSED
    await sim.wait(4)
    assert (sim.endings(), answered_by(sim)) == (["turn.completed"] * 40, ["spare"] * 40)
    assert (main.most_busy, spare.most_busy, spare.probes) == (8, 4, [])


@pytest.mark.parametrize("error", [REFUSED, *map(status, (401, 404, 429, 500))])
@simulated
async def test_new_steps_avoid_a_model_that_is_down_and_return_once_it_is_back(error):
    sim, main, _ = two_models()
    main.error = error
    send(sim, 1)
    await sim.wait(2)
    found_out = main.asked
    send(sim, 3)
    await sim.wait(1)
    assert main.asked == found_out
    main.error = None
    await sim.wait(6)
    send(sim, 1)
    await sim.wait(6)
    assert answered_by(sim) == ["spare"] * 4 + ["main"]
    assert max(main.probes) < time.monotonic() - 6


@simulated
async def test_a_turn_changes_its_model_between_steps():
    sim, main, _ = two_models()
    sim.send(content="notify")
    await sim.wait(1)
    main.error = status(502)
    sim.answer(*sim.calls())
    await sim.wait(1)
    assert (sim.endings(), answered_by(sim)) == (["turn.completed"], ["main", "spare"])


@simulated
async def test_only_the_first_step_waits_out_a_silence():
    sim, main, _ = two_models()
    main.error = SILENT
    for _ in range(TIMEOUT_S):
        send(sim, 1)
        await sim.wait(1)
    await sim.wait(3.5)
    assert answered_by(sim) == ["spare"] * TIMEOUT_S


@pytest.mark.parametrize("error", [REFUSED, SILENT, status(500), status(429, "30"), status(403)])
@simulated
async def test_a_prompt_that_fails_alone_falls_back_alone(error):
    sim, main, spare = two_models()
    main.poison = error
    for second in range(3 * TIMEOUT_S):
        send(sim, 1, "poison" if second < 5 else "Hello")
        send(sim, 1)
        await sim.wait(1)
    assert sim.endings() == ["turn.completed"] * 6 * TIMEOUT_S
    assert [prompt.messages[0].content for prompt in spare.prompts] == ["poison"] * 5


@simulated
async def test_a_model_that_rations_finishes_the_calls_that_it_has_and_is_left_alone():
    sim, main, _ = two_models()
    main.takes_s = 5
    send(sim, 1)
    await sim.wait(1)
    main.error = status(429, "30")
    send(sim, 1)
    await sim.wait(8)
    assert (answered_by(sim), len(main.probes)) == (["spare", "main"], 1)


@simulated
async def test_steps_that_wait_for_the_fallback_return_with_the_first_model():
    sim, main, spare = two_models()
    main.error, spare.takes_s = REFUSED, 8
    send(sim, 10)
    await sim.wait(2)
    main.error = None
    await sim.wait(8)
    assert answered_by(sim) == ["main"] * 6 + ["spare"] * 4


@pytest.mark.parametrize("back", ["main", "spare"])
@pytest.mark.parametrize("error", [REFUSED, SILENT, status(401)])
@simulated
async def test_with_all_down_steps_wait_for_whichever_is_back_first(error, back):
    sim, main, spare = two_models()
    main.error, spare.error = error, status(503)
    send(sim, 20)
    await sim.wait(15)
    assert sim.endings() == []
    sim.models[back].error = None
    await sim.wait(TIMEOUT_S + 8)
    assert (sim.endings(), answered_by(sim)) == (["turn.completed"] * 20, [back] * 20)


@simulated
async def test_with_all_down_a_turn_fails_at_its_deadline():
    sim, main, spare = two_models(deadline_s=10)
    main.error = spare.error = REFUSED
    send(sim, 1)
    await sim.wait(12)
    assert sim.endings() == ["model_unavailable"]
    assert main.asked + spare.asked < 20


@simulated
async def test_a_turn_fails_at_once_if_waiting_would_help_with_no_model():
    sim, main, spare = two_models()
    main.error, spare.error = status(401), status(404)
    for _ in range(2):
        send(sim, 1)
        await sim.wait(1)
    errors = [event["error"] for event in sim.events("turn.failed")]
    assert [(e["code"], "401" in e["message"]) for e in errors] == [("model_error", True)] * 2


@simulated
async def test_a_request_that_a_model_finds_fault_with_goes_to_no_other():
    sim, main, spare = two_models()
    main.error = status(400)
    send(sim, 1)
    await sim.wait(1)
    assert (sim.endings(), spare.asked, main.probes) == (["model_error"], 0, [])


@simulated
async def test_a_prompt_that_is_being_fitted_to_the_fallback_stays_there():
    sim, main, spare = two_models()
    main.poison, spare.poison = status(500), status(400, body=b"over the context length")
    send(sim, 1, "poison " * 500)
    await sim.wait(5)
    assert (sim.endings(), main.asked) == (["context_overflow"], 1)


@simulated
async def test_an_agent_with_one_model_retries_it_and_causes_no_probe():
    sim, main, spare = two_models()
    main.error = REFUSED
    send(sim, 1, agent="lone")
    await sim.wait(10)
    main.error = None
    await sim.wait(6)
    assert (answered_by(sim), main.probes, spare.asked) == (["main"], [], 0)


@pytest.mark.parametrize("error", [None, REFUSED])
@simulated
async def test_a_step_goes_on_after_its_summary_is_made_or_given_up(error):
    sim, _, spare = two_models(model="main", tools=[], summarize="spare")
    sim.settings["models"]["main"]["context_tokens"], spare.error = 2000, error
    for _ in range(8):
        sim.send(content="word " * 150)
    await sim.wait(8)
    summaries = [(e["model"], bool(e.get("error"))) for e in sim.events("conversation.summarized")]
    assert (sim.endings(), set(summaries)) == (["turn.completed"] * 8, {("spare", bool(error))})
