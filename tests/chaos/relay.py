"""A relay on loopback between the services and the brokers, which can hold single requests.

It does only what a network can: the requests of one connection stay in order, and each reaches its
broker at most once, on the connection that it was sent on. It changes nothing but the brokers'
ports in the answers that name them, so that clients come back to it.
"""

import asyncio
import re
import struct
from collections import deque
from contextlib import contextmanager
from enum import IntEnum
from functools import partial

from turnwire_ops.local.ports import LOOPBACK, free_port


class Api(IntEnum):
    Produce = 0
    Fetch = 1
    ListOffsets = 2
    Metadata = 3
    OffsetCommit = 8
    OffsetFetch = 9
    FindCoordinator = 10
    JoinGroup = 11
    Heartbeat = 12
    SyncGroup = 14
    InitProducerId = 22
    AddPartitionsToTxn = 24
    AddOffsetsToTxn = 25
    EndTxn = 26
    TxnOffsetCommit = 28
    SaslAuthenticate = 36


class Request:
    """One frame. Its body is read as aiokafka writes it, in the versions without tagged fields."""

    def __init__(self, connection, frame):
        self.connection, self.frame = connection, frame
        self.api = int.from_bytes(frame[4:6])
        self.is_held = False
        self.ended = asyncio.Event()
        """Set once the broker has answered, or never will."""
        self.on_answer = None
        """Called before its answer is passed on."""

    def release(self):
        self.is_held = False
        self.connection.forward()

    @property
    def transactional_id(self):
        """Of a Produce, or of a request to the transaction coordinator."""
        return self._body().string()

    @property
    def topics(self):
        """Of a Produce."""
        body, names = self._body(), []
        body.string()
        body.take(6)  # The acks and the timeout.
        for _ in range(body.number(4)):
            names.append(body.string())
            for _ in range(body.number(4)):
                body.take(4)  # The partition.
                body.take(body.number(4))
        return names

    def _body(self):
        fields = _Fields(self.frame)
        fields.take(12)  # The size, the API, its version and the correlation id.
        fields.string()  # The client id.
        return fields


class _Fields:
    def __init__(self, frame):
        self._rest = memoryview(frame)

    def take(self, size):
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def number(self, size):
        return int.from_bytes(self.take(size), signed=True)

    def string(self):
        return str(self.take(max(0, self.number(2))), "utf-8")


class _Socket(asyncio.Protocol):
    """Cuts what it receives into Kafka's frames, each of which starts with its size."""

    def __init__(self, on_open, on_frame, on_close):
        self._on_open, self._on_frame, self._on_close = on_open, on_frame, on_close
        self._transport, self._buffer = None, bytearray()

    @property
    def is_open(self):
        return self._transport is not None and not self._transport.is_closing()

    def write(self, frame):
        if self.is_open:
            self._transport.write(frame)

    def close(self):
        if self._transport:
            self._transport.close()

    def connection_made(self, transport):
        self._transport = transport
        self._on_open()

    def data_received(self, data):
        buffer = self._buffer
        buffer += data
        while len(buffer) >= (size := 4 + int.from_bytes(buffer[:4])):
            frame = bytes(buffer[:size])
            del buffer[:size]
            self._on_frame(frame)

    def connection_lost(self, _error):
        self._on_close()


class Connection:
    """The broker's side outlives the client's for as long as a request is held or unanswered."""

    def __init__(self, relay, port):
        self.user = ""
        self.client = _Socket(self._connect, self._on_request, self.forward)
        self._broker = _Socket(self.forward, self._on_answer, self.close)
        self._relay, self._port = relay, port
        self._unsent, self._unanswered = deque(), deque()
        self._is_muted = False

    def cut(self):
        """Break the client's side. What it has sent can still be delivered."""
        self.client.close()

    def mute(self):
        """Pass no more answers on, and leave the client to find out."""
        self._is_muted = True

    def close(self):
        """Break both sides, and lose what was not delivered."""
        self._relay.connections.discard(self)
        self._connecting.cancel()
        self.client.close()
        self._broker.close()
        for waiting in (self._unsent, self._unanswered):
            while waiting:
                waiting.pop().ended.set()

    def forward(self):
        while self._broker.is_open and self._unsent and not self._unsent[0].is_held:
            self._unanswered.append(self._unsent.popleft())
            self._broker.write(self._unanswered[-1].frame)
        if not (self.client.is_open or self._unsent or self._unanswered):
            self.close()

    def _connect(self):
        async def connect():
            try:
                loop = asyncio.get_running_loop()
                await loop.create_connection(lambda: self._broker, LOOPBACK, self._port)
            except OSError:
                self.close()

        self._relay.connections.add(self)
        self._connecting = asyncio.create_task(connect())

    def _on_request(self, frame):
        request = Request(self, frame)
        if request.api == Api.SaslAuthenticate and (login := re.search(rb"n,,n=([^,]+)", frame)):
            self.user = login[1].decode()
        self._unsent.append(request)
        self._relay.inspect(request)
        self.forward()

    def _on_answer(self, frame):
        request = self._unanswered.popleft()
        if request.on_answer:
            request.on_answer()
        if request.api in (Api.Metadata, Api.FindCoordinator):
            frame = self._relay.readdress(frame)
        if not self._is_muted:
            self.client.write(frame)
        request.ended.set()
        self.forward()


class Relay:
    """Stands in for the brokers at `bootstrap`, each on a port of its own."""

    def __init__(self, bootstrap):
        brokers = [int(address.rpartition(":")[2]) for address in bootstrap.split(",")]
        self._ports = {port: free_port() for port in brokers}
        self.bootstrap = ",".join(f"{LOOPBACK}:{port}" for port in self._ports.values())
        self.connections = set()
        self._traps = {}
        self._servers = []

    async def __aenter__(self):
        loop = asyncio.get_running_loop()
        for broker, own in self._ports.items():
            accept = partial(lambda port: Connection(self, port).client, broker)
            self._servers.append(await loop.create_server(accept, LOOPBACK, own))
        return self

    async def __aexit__(self, *_):
        for each in (*self._servers, *self.connections):
            each.close()
        await asyncio.sleep(0)  # Sockets close in the next round of the loop.

    @contextmanager
    def holding(self, matches):
        """Hold every request that matches, in a queue. Those left in it go on at the end."""
        caught = asyncio.Queue()
        self._traps[caught] = matches
        try:
            yield caught
        finally:
            del self._traps[caught]
            while not caught.empty():
                caught.get_nowait().release()

    async def hold(self, matches):
        """Return the next request that matches. It and those behind it wait for its release."""
        with self.holding(matches) as caught:
            return await caught.get()

    def inspect(self, request):
        for caught, matches in self._traps.items():
            if matches(request):
                request.is_held = True
                caught.put_nowait(request)
                return

    def readdress(self, frame):
        for broker, own in self._ports.items():
            frame = frame.replace(_address(broker), _address(own))
        return frame


def _address(port):
    return LOOPBACK.encode() + struct.pack(">i", port)
