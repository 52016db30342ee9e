from contextlib import closing

import msgspec
import pytest
from aiokafka import TopicPartition

from turnwire_generator.partition.cache import Cache
from turnwire_generator.partition.formats import CHECKPOINT_KEY, Checkpoint
from turnwire_generator.partition.journal import Journal
from turnwire_generator.partition.outbox import Outgoing
from turnwire_generator.partition.pace import Pace


@pytest.fixture
def journal():
    with closing(Cache(None)) as cache:
        held = Checkpoint("lineage", 1, {"requests": 0}, writer="us")
        yield Journal(TopicPartition("state", 0), cache, held, None, Pace())


def absorb(journal, value):
    journal.offsets["requests"] += 1
    journal.send(Outgoing("events", 0, b"key", value, []))


def contents(entry):
    checkpoint = msgspec.json.decode(dict(entry.state)[CHECKPOINT_KEY], type=Checkpoint)
    return [record.value for record in entry.records], checkpoint.offsets, checkpoint.writer


async def test_a_journal_with_nothing_new_stays_out_of_the_transaction(journal):
    assert journal.begin_commit(save=True) is None


async def test_closing_commits_what_waits_and_lets_the_partition_go(journal):
    absorb(journal, b"one")
    journal.close()
    assert contents(journal.begin_commit(save=False)) == ([b"one"], {"requests": 1}, "")


async def test_an_abandoned_journal_lets_go_at_the_commit_that_was_under_way(journal):
    absorb(journal, b"one")
    under_way = journal.begin_commit(save=False)
    absorb(journal, b"two")
    journal.abandon(RuntimeError())
    journal.end_commit(under_way, 0)
    assert journal.begin_commit(save=True) is None
    journal.close()
    assert contents(journal.begin_commit(save=False)) == ([], {"requests": 1}, "")
