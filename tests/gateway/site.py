"""A whole stack with two clients and two operators, and ways to call its gateway."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import aiohttp
from yarl import URL

from tests.gateway.model import HaltingModel
from tests.rig.services import until
from turnwire_ops.local.services import GATEWAY, Replica, services
from turnwire_ops.local.stack import Stack
from turnwire_schemas.config import Config

PATIENCE_S = 30


def configuration(model_url):
    return Config.model_validate(
        {
            "partitions": 2,
            "models": {"scripted": {"url": model_url, "name": "scripted", "dialect": "native"}},
            "agents": {
                "librarian": {"model": "scripted", "instructions": "Help.", "tools": "library.*"},
                "poet": {"model": "scripted"},
            },
            "executors": {"library": {"module": "turnwire_tools.library"}},
            "clients": {"web": {}, "kiosk": {"agents": "poet"}},
            "gateway": {"operators": {"ada": {"role": "approve"}, "vic": {"role": "view"}}},
        }
    )


@dataclass
class Site:
    model: HaltingModel
    config: Config
    stack: Stack
    project: Path

    @classmethod
    @asynccontextmanager
    async def running(cls, folder):
        async with HaltingModel() as model:
            config = configuration(model.url)
            with Stack(config, project=folder, folder=folder / "state") as stack:
                yield cls(model, config, stack, folder)

    @property
    def gateway(self):
        return next(replica for replica in self.stack.replicas if replica.role == GATEWAY)

    def token(self, holder):
        return self.stack.credentials[holder]["TURNWIRE_API_KEY"]

    @asynccontextmanager
    async def caller(self, holder, replica=None):
        headers = {"authorization": f"Bearer {self.token(holder)}"} if holder else {}
        timeout = aiohttp.ClientTimeout(total=PATIENCE_S)
        async with aiohttp.ClientSession(headers=headers, timeout=timeout) as session:
            yield Caller(session, (replica or self.gateway).url)

    @asynccontextmanager
    async def another_gateway(self, number=1, **env):
        """Replicas with the same number have the same cache."""
        folder = self.stack.folder
        *_, service = services(self.config, project=self.project, folder=folder)
        replica = Replica(
            service, number, credentials={}, shared_env=env, project=self.project, folder=folder
        )
        replica.process.start()
        try:
            await until(lambda: asyncio.to_thread(replica.is_ready), timeout_s=PATIENCE_S)
            yield replica
        finally:
            await asyncio.to_thread(replica.process.stop)


@dataclass
class Caller:
    session: aiohttp.ClientSession
    url: str

    async def get(self, path, **query):
        async with self.session.get(self.address(path, query)) as response:
            return response.status, await response.json()

    async def post(self, path, body=None, *, headers=None, **query):
        url = self.address(path, query)
        async with self.session.post(url, json=body, headers=headers) as response:
            return response.status, await response.json()

    @asynccontextmanager
    async def stream(self, path, body=None, *, headers=None, **query):
        method, url = "POST" if body else "GET", self.address(path, query)
        async with self.session.request(method, url, json=body, headers=headers) as response:
            assert response.status == 200, await response.text()
            yield Stream(response.content)

    def address(self, path, query=None):
        return URL(f"{self.url}{path}", encoded=True).with_query(query)


class Stream:
    def __init__(self, content):
        self._content = content
        self._unread = b""
        self.last_id = None

    async def frame(self):
        while b"\n\n" not in self._unread:
            more = await self._content.readany()
            assert more, "The stream ended."
            self._unread += more
        frame, _, self._unread = self._unread.partition(b"\n\n")
        return dict(line.split(": ", 1) for line in frame.decode().split("\n"))

    async def until(self, kind):
        """The items up to and with the next one of this type."""
        items = []
        while True:
            frame = await self.frame()
            self.last_id = frame.get("id", self.last_id)
            if "data" in frame:
                items.append(json.loads(frame["data"]))
                if frame["event"] == kind:
                    return items


def at(conversation_id, route):
    return f"/v1/conversations/{quote(conversation_id, safe='')}/{route}"
