import asyncio

import pytest
import uvloop
from aiokafka import ConsumerRebalanceListener
from aiokafka.admin import NewTopic
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from turnwire.runtime.kafka import MEMBERSHIP, Cluster, consumer, rejoin, started


@pytest.mark.kafka
@pytest.mark.parametrize("turns_of_the_loop", range(4))
def test_sending_on_a_socket_that_has_just_closed_is_a_connection_error(kafka, turns_of_the_loop):
    async def main():
        async with Cluster.connect(kafka.superuser) as cluster:
            await cluster.partition_counts([])
            connection, *_ = cluster.admin._client._conns.values()
            connection._writer.transport.abort()
            for _ in range(turns_of_the_loop):
                await asyncio.sleep(0)
            with pytest.raises(KafkaConnectionError):
                await connection.send(MetadataRequest([]))

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(main())


class Assignments(asyncio.Queue, ConsumerRebalanceListener):
    def on_partitions_revoked(self, revoked):
        pass

    def on_partitions_assigned(self, assigned):
        self.put_nowait(assigned)


@pytest.mark.kafka
@pytest.mark.parametrize("instance", [None, "static"])
async def test_a_member_can_rejoin_while_it_looks_for_its_coordinator(kafka, instance):
    name, assignments = f"rejoin-{instance}", Assignments()
    async with Cluster.connect(kafka.superuser) as cluster:
        await cluster.admin.create_topics([NewTopic(name, 2, 1)])
    member = consumer(kafka.superuser, group_id=name, group_instance_id=instance, **MEMBERSHIP)
    async with asyncio.timeout(30), started(member):
        member.subscribe([name], listener=assignments)
        while len(await assignments.get()) < 2:
            pass
        for turns_of_the_loop in range(6):
            await member.getmany(timeout_ms=50)
            member._coordinator.coordinator_dead()
            for _ in range(turns_of_the_loop):
                await asyncio.sleep(0)
            rejoin(member)
            await member.getmany(timeout_ms=50)
            assert len(await assignments.get()) == 2
