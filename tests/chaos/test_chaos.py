import pytest

from tests.chaos import network
from tests.chaos.faults import Faults
from tests.chaos.run import run
from tests.rig.services import until
from turnwire.runtime.kafka import Cluster
from turnwire_ops.local.kafka import LocalKafka

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(400)]

BRIEF = {"seed": 1, "turns": 600, "rate": 60}
SPLITS = {"network": [network.split_transaction] * 5}
WAITS = (
    "side effects in sub-agents",
    "agent.changed",
    "tool.requested",
    "tool.deferred",
    "tool.backgrounded",
    "message.scheduled",
    "approvals by a rule's group",
)


@pytest.fixture(scope="module")
def three_brokers(tmp_path_factory):
    with LocalKafka(tmp_path_factory.mktemp("kafka"), nodes=3) as brokers:
        yield brokers


@pytest.fixture
def brokers(three_brokers):
    """A transaction takes several Produce requests only if its partitions have several leaders."""
    three_brokers.start()
    return three_brokers


async def test_a_commit_that_arrives_in_the_next_transaction_breaks_no_guarantee(brokers, tmp_path):
    report = await run(brokers, tmp_path, schedule=SPLITS, **BRIEF)
    assert (report.violations, report.faults["network"]) == ({}, 5)


@pytest.mark.slow
async def test_no_guarantee_breaks_under_one_fault_of_each_kind(brokers, tmp_path):
    schedule = {role: Faults.of(role) for role in ("generator", "executor", "broker", "model")}
    schedule["hooks"] = [Faults.kill, Faults.kill_all]
    schedule["network"] = network.each_kind()
    report = await run(brokers, tmp_path, seed=1, turns=800, rate=30, schedule=schedule)
    assert (report.violations, report.missed) == ({}, [])
    assert report.faults == {part: len(faults) for part, faults in schedule.items()}
    assert [kind for kind in WAITS if not report.seen[kind]] == []


async def test_questions_about_topics_pass_over_a_broker_that_has_just_died(brokers):
    async with Cluster.connect(brokers.superuser) as cluster:
        brokers.nodes[0].kill()
        assert [await cluster.partition_counts([]) for _ in range(20)] == [{}] * 20


async def test_the_checker_fails_without_claims(kafka, tmp_path):
    async def crash_twice(faults, role):
        await faults.crash_in_a_side_effect(role)
        await until(lambda: faults.exits["executor: a tool crashed it"] >= 2, timeout_s=120)

    schedule = {"executor": [crash_twice]}
    report = await run(
        kafka, tmp_path, seed=1, turns=0, rate=5, schedule=schedule, sabotage="claims", patience_s=0
    )
    assert "side effect twice" in report.violations
