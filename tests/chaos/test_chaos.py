import pytest

from tests.chaos.faults import Faults
from tests.chaos.run import run
from turnwire.kafka import Cluster
from turnwire_ops.local.kafka import LocalKafka

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(300)]


async def test_no_guarantee_breaks_under_one_fault_of_each_kind(tmp_path):
    schedule = {role: Faults.of(role) for role in ("generator", "executor", "broker")}
    with LocalKafka(tmp_path / "kafka", nodes=3) as broker:
        seen, violations = await run(
            broker, tmp_path, seed=1, turns=1500, rate=50, schedule=schedule
        )
    assert violations == {}
    assert (seen["faults"], seen["turns"] >= 1500) == (11, True)


async def test_questions_about_topics_pass_over_a_broker_that_has_just_died(tmp_path):
    with LocalKafka(tmp_path, nodes=3) as broker:
        async with Cluster.connect(broker.superuser) as cluster:
            broker.nodes[0].kill()
            assert [await cluster.partition_counts([]) for _ in range(20)] == [{}] * 20


async def test_the_checker_fails_without_claims(kafka, tmp_path):
    schedule = {"executor": [Faults.kill, Faults.kill]}
    _, violations = await run(
        kafka, tmp_path, seed=1, turns=0, rate=100, schedule=schedule, sabotage="claims"
    )
    assert violations["side effect twice"]


async def test_the_checker_fails_without_fencing(kafka, tmp_path):
    schedule = {"generator": [Faults.pause, Faults.pause]}
    _, violations = await run(
        kafka, tmp_path, seed=1, turns=0, rate=100, schedule=schedule, sabotage="fencing"
    )
    assert violations["answered twice"] + violations["broken seq"]
