import os

import pytest
from hypothesis import settings

from turnwire_ops.local.kafka import JVM_OPTIONS, LocalKafka

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# A test's broker is gone before the optimising compiler has paid for itself. Its jars are pinned.
os.environ.setdefault(
    JVM_OPTIONS,
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
)

SLOWEST_FIRST = (
    "tests/chaos/test_chaos.py",
    "tests/gateway/",
    "tests/fronts/",
    "tests/ops/test_dev.py",
    "tests/deploy/",
    "tests/system/",
    "tests/upgrade/",
    "tests/ops/",
    "tests/test_docs.py",
)
KEPT_TOGETHER = ("tests/gateway/", "tests/fronts/", "tests/deploy/")
"""Their files share running systems, which each worker would otherwise start for itself."""


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since a test often waits for a timeout or a rebalance."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """In a parallel run, a worker takes a whole file, and no long one is left for the end."""
    if not hasattr(config, "workerinput"):
        return

    def rank(item):
        ranks = (n for n, start in enumerate(SLOWEST_FIRST) if item.nodeid.startswith(start))
        return next(ranks, len(SLOWEST_FIRST))

    items.sort(key=rank)
    for item in items:
        file = item.nodeid.partition("::")[0]
        group = next(filter(file.startswith, KEPT_TOGETHER), file)
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker
