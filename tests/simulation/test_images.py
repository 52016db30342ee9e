from tests.rig.pictures import RED, part
from tests.simulation.generator import Simulation
from tests.simulation.test_generator import simulated


@simulated
async def test_an_image_is_written_once_outlasts_a_crash_and_is_erased():
    sim = Simulation()
    for _ in range(3):
        sim.send(content=[part(RED)])
        await sim.wait(1)
        sim.crash(), sim.start()
        await sim.wait(5)
    written = [r for topic, _ in [*sim.logs] for r in sim.records(topic) if "requests" not in topic]
    keys = {
        (r.key.partition(b".")[0], r.offset) for r in written if RED.encode() in (r.value or b"")
    }
    assert (sim.endings(), [slot for slot, _ in keys]) == (["turn.completed"] * 3, [b"picture"])
    sim.send(type="erase")
    await sim.wait(1)
    assert not any(key.startswith("picture") for key in sim.state())
