"""An export of conversations that change between its pages."""

import io
import json
from pathlib import Path

import pytest

from tests.simulation.generator import PARTITIONS, Simulation, simulated
from turnwire.runtime.kafka import partition_of
from turnwire_generator.reads import snapshots
from turnwire_generator.reads.kinds import KINDS
from turnwire_generator.reads.view import View
from turnwire_ops.transfer.exporting import write_export
from turnwire_ops.transfer.progress import Counter
from turnwire_ops.transfer.stored import Stored
from turnwire_schemas.config import Config
from turnwire_schemas.exports import read_export
from turnwire_schemas.history_checks import history_problem

TEAM = {
    "a": {"model": "m", "tools": ["lib.*"], "delegates": ["research"]},
    "research": {"model": "m", "tools": ["lib.*"]},
}


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    monkeypatch.setattr(snapshots, "PAGE_BYTES", 1000)


class Direct:
    """Stands in for a connection, and lets `meanwhile` happen before each page."""

    def __init__(self, sim, meanwhile):
        self.sim, self.meanwhile, self.pages = sim, meanwhile, 0

    async def query(self, query, *, partition, timeout_s):
        if self.meanwhile:
            await self.meanwhile(self.pages)
        self.pages += 1
        store = self.sim.partitions[partition].pending.store
        view = View("default", store, Config.model_validate(self.sim.settings))
        return KINDS[type(query)](view, query)

    async def query_all(self, query, **options):
        query = query.model_copy(update={"limit": 2})
        return [await self.query(query, partition=n, **options) for n in range(PARTITIONS)]


async def export(sim, *ids, user=None, meanwhile=None):
    file, stored = io.BytesIO(), Stored(Direct(sim, meanwhile), PARTITIONS)
    await write_export(stored, file, ids, user, Counter("Exported"))
    found = [*read_export(file.getvalue().splitlines())]
    for _, each, setups in found:
        assert history_problem(each.head, each.entries, setups) is None
    return [each.conversation for each in found]


@pytest.mark.parametrize("seed", range(2))
@simulated
async def test_a_conversation_that_keeps_changing_is_exported_as_it_was_at_one_moment(seed):
    sim, answered, moments = Simulation(seed, agents=TEAM), set(), []

    async def meanwhile(_):
        for call in sim.calls():
            if call["call_id"] not in answered and sim.random.random() < 0.2:
                answered.add(call["call_id"])
                sim.answer(call)
        await sim.wait(0.2)

    for _ in range(3):
        sim.send(content="notify research:notify")
    await sim.wait(1)
    for _ in range(15):
        (changing,) = await export(sim, "c", meanwhile=meanwhile)
        assert [changing] == await export(sim, "c")
        moments.append(changing)
    assert any(call.thread for each in moments for call in each.head.open_calls)
    assert moments[-1].head.length > 5


@pytest.mark.parametrize("turns", [0, 6])
@simulated
async def test_nothing_of_a_conversation_that_is_erased_between_two_pages_is_exported(turns):
    sim = Simulation()

    async def meanwhile(page):
        if page == 2:
            sim.send(type="erase")
            for _ in range(turns):
                sim.send(content="after")
            await sim.wait(5)

    for _ in range(6):
        sim.send(content="before")
    await sim.wait(5)
    found = await export(sim, "c", meanwhile=meanwhile)
    assert [entry.content for each in found for entry in each.entries[::2]] == ["after"] * turns


@simulated
async def test_every_conversation_comes_once_and_in_order_however_many_pages_list_them():
    sim, names = Simulation(), sorted(["a", "a/b", "a b", "Z", "é", "😀", "\uffff", *"0123456"])
    for number, name in enumerate(names):
        sim.send(name, content="hi", user=f"u{number % 2}")
    sim.send("theirs", client="other", content="hi", user="u0")
    await sim.wait(3)
    assert [each.conversation_id for each in await export(sim)] == names
    assert [each.conversation_id for each in await export(sim, user="u0")] == names[::2]
    assert [each.conversation_id for each in await export(sim, "1", "0", user="u0")] == ["0"]


@simulated
async def test_what_format_version_1_stored_is_exported():
    sim = Simulation()
    sim.crash()
    stored = (Path(__file__).parents[1] / "unit/stored/v1.jsonl").read_text().splitlines()
    for record in map(json.loads, stored):
        if record["topic"] == "state" and record["key"] != "checkpoint":
            key, value = record["key"].encode(), json.dumps(record["value"]).encode()
            sim.append(sim.names.state, partition_of("ann", PARTITIONS), key, value)
    sim.start()
    await sim.wait(0.001)
    (ann,) = await export(sim)
    assert [entry.role for entry in ann.entries][:3] == ["system", "user", "assistant"]
    assert [call.tool for call in ann.head.unknown_outcomes] == ["charge_slowly"]
    assert [call.tool for call in ann.head.open_calls] == ["refund"]
    assert [each.request_id for each in ann.head.queued] == ["third"]
