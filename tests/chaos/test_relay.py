"""Each harm does to a request what its name says, as seen by a made-up broker and its client."""

import asyncio
import struct
from contextlib import closing, suppress

import pytest

from tests.chaos import network
from tests.chaos.relay import Api, Relay
from tests.rig.services import until
from turnwire_ops.local.ports import LOOPBACK


def frame(api, body=b""):
    message = struct.pack(">hhih", api, 0, 0, -1) + body
    return struct.pack(">i", len(message)) + message


LOGIN = frame(Api.SaslAuthenticate, b"n,,n=ns.executor.kit,r=nonce")
BEAT, FETCH = frame(Api.Heartbeat), frame(Api.Fetch)


class Wire:
    """A client that has logged in through a relay, to a broker that echoes each request."""

    def __init__(self):
        self.delivered = []

    async def serve(self, reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while size := await reader.readexactly(4):
                self.delivered.append(size + await reader.readexactly(int.from_bytes(size)))
                writer.write(self.delivered[-1])

    async def ask(self, request):
        self.writer.write(request)
        return await self.reader.readexactly(len(request))

    async def catch_heartbeat(self, *, behind=b""):
        with self.relay.holding(network.Target("executor", Api.Heartbeat)) as caught:
            self.writer.write(BEAT + behind)
            return await caught.get()


@pytest.fixture
async def wire():
    wire = Wire()
    async with await asyncio.start_server(wire.serve, LOOPBACK) as broker:
        wire.broker_port = broker.sockets[0].getsockname()[1]
        async with Relay(f"{LOOPBACK}:{wire.broker_port}") as wire.relay:
            wire.port = int(wire.relay.bootstrap.partition(":")[2])
            wire.reader, wire.writer = await asyncio.open_connection(LOOPBACK, wire.port)
            with closing(wire.writer):
                await wire.ask(LOGIN)
                yield wire


async def test_a_delayed_request_is_not_overtaken(wire):
    await network.delay(await wire.catch_heartbeat(behind=FETCH), 0.01)
    assert await wire.reader.readexactly(len(BEAT + FETCH)) == BEAT + FETCH


async def test_a_lost_request_never_arrives(wire):
    await network.lose(await wire.catch_heartbeat(), 0)
    assert (await wire.reader.read(), wire.delivered) == (b"", [LOGIN])


async def test_a_request_whose_answer_is_lost_has_arrived(wire):
    await network.lose_answer(await wire.catch_heartbeat(), 0)
    assert (await wire.reader.read(), wire.delivered) == (b"", [LOGIN, BEAT])


async def test_a_request_can_arrive_after_its_client_saw_the_connection_break(wire):
    request = await wire.catch_heartbeat()
    request.connection.cut()
    assert (await wire.reader.read(), wire.delivered) == (b"", [LOGIN])
    request.release()
    await until(lambda: wire.delivered == [LOGIN, BEAT] and not wire.relay.connections)


async def test_a_silent_connection_stays_open_and_gives_no_answer(wire):
    request = await wire.catch_heartbeat()
    await network.fall_silent(request, 0)
    await request.ended.wait()
    assert request.connection.client.is_open
    request.connection.close()
    assert (await wire.reader.read(), wire.delivered) == (b"", [LOGIN, BEAT])


async def test_a_fault_whose_request_never_comes_does_not_count(wire, monkeypatch):
    monkeypatch.setattr(network, "AIM_S", 0.05)
    fault = network.Aimed(network.lose, network.Target("generator", Api.Heartbeat), 0)
    assert await asyncio.gather(fault(wire.relay, None), wire.ask(BEAT)) == [False, BEAT]


async def test_metadata_names_the_relay_in_place_of_the_broker(wire):
    def naming(port):
        return frame(Api.Metadata, LOOPBACK.encode() + port.to_bytes(4))

    assert await wire.ask(naming(wire.broker_port)) == naming(wire.port)
