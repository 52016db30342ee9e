"""The fault suite notices a missing safeguard. `make test-sabotage` runs these long checks."""

import pytest

from tests.chaos.faults import Faults
from tests.chaos.run import run
from tests.chaos.test_chaos import BRIEF, SPLITS, brokers, three_brokers

__all__ = ["brokers", "three_brokers"]

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(400)]


async def test_the_checker_fails_if_a_writer_outlives_an_unanswered_commit(brokers, tmp_path):
    report = await run(brokers, tmp_path, schedule=SPLITS, sabotage="commit", patience_s=3, **BRIEF)
    assert report.violations.keys() & {"broken seq", "answered twice", "side effect twice"}


async def test_the_checker_fails_without_fencing(kafka, tmp_path):
    schedule = {"generator": [Faults.pause, Faults.pause]}
    report = await run(
        kafka,
        tmp_path,
        seed=1,
        turns=0,
        rate=60,
        schedule=schedule,
        sabotage="fencing",
        patience_s=5,
    )
    assert report.violations.keys() & {"answered twice", "broken seq"}
