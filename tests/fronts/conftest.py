"""One `turnwire dev` with a scripted model, and a second gateway, for every front end."""

import asyncio
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import openai
import pytest
import yaml

from tests.fronts import installing
from tests.gateway.model import HaltingModel
from tests.gateway.site import Caller, at
from tests.ops.commands import environment, service
from tests.ops.dev import Dev
from tests.rig.services import until
from turnwire_ops.local.ports import free_port, is_listening

CLERK = {"model": "main", "tools": "shop.*"}
AGENTS = {
    "clerk": CLERK | {"instructions": "Sell."},
    "host": {"model": "main", "delegates": ["clerk"], "handoffs": ["clerk"]},
    "hasty": CLERK | {"deadline_s": 1, "client_timeout_s": 1, "approval_timeout_s": 0.2},
    "chatty": CLERK | {"background_after_s": 0},
    "strict": {"model": "main", "overrides": ["max_tokens"]},
    "guarded": CLERK | {"require_approval": [{"tool": "shop.refund", "approvers": ["finance"]}]},
}


@dataclass
class Shop:
    model: HaltingModel
    dev: Dev
    other_url: str
    """Of a replica that shares nothing with the first."""

    @property
    def url(self):
        return self.dev.ready["gateway"]

    def token(self, holder="client.default"):
        return self.dev.variables(holder)["TURNWIRE_API_KEY"]

    @property
    def prompt(self):
        """The texts that the model read last."""
        texts = [message["content"] for message in self.model.requests[-1]["messages"]]
        return [text for text in texts if text and text != "(No reply.)"]

    @property
    def offered(self):
        return {tool["function"]["name"] for tool in self.model.requests[-1].get("tools", [])}

    async def run(self, *command, **env):
        """Run a client's program, and read the JSON that it prints."""
        env = environment(
            {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": self.token()} | env
        )
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, env=env, stdout=pipe, stderr=pipe)
        printed, complaints = await process.communicate()
        assert process.returncode == 0, complaints.decode()[-4000:]
        return json.loads(printed)


@pytest.fixture(scope="session")
def installs():
    """They run while `dev` starts, and while the tests that need neither do."""
    with ThreadPoolExecutor() as pool:
        yield {
            job: pool.submit(job) for job in (installing.python_packages, installing.node_project)
        }


@pytest.fixture(scope="session")
async def running_shop(tmp_path_factory, installs):
    project, port = tmp_path_factory.mktemp("shop"), free_port()
    shutil.copy(Path(__file__).with_name("shop_tools.py"), project)
    async with HaltingModel() as model:
        config = {
            "partitions": 2,
            "models": {"main": {"url": model.url, "name": "scripted", "dialect": "native"}},
            "agents": AGENTS,
            "executors": {"shop": {"module": "shop_tools.py", "context": ["customer"]}},
            "clients": {"default": {}, "kiosk": {"max_open_turns": 1}},
            "gateway": {
                "operators": {
                    "ada": {"role": "approve", "groups": ["finance"]},
                    "bob": {"role": "approve"},
                }
            },
        }
        (project / "turnwire.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        variables = {"TURNWIRE_HTTP_PORT": str(port)}
        with Dev(project) as dev, service("gateway", variables=variables, folder=project):
            await until(lambda: asyncio.to_thread(is_listening, port), timeout_s=120)
            yield Shop(model, dev, f"http://127.0.0.1:{port}")


@pytest.fixture
def shop(running_shop):
    running_shop.model.reset()
    return running_shop


def _client(url, token):
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=token, timeout=60, max_retries=0)


@pytest.fixture(scope="session")
async def api(running_shop):
    async with _client(running_shop.url, running_shop.token()) as client:
        yield client


@pytest.fixture(scope="session")
async def other(running_shop):
    """The official client, on the other replica."""
    async with _client(running_shop.other_url, running_shop.token()) as client:
        yield client


class Backend(Caller):
    async def events(self, conversation_id, kind):
        _, transcript = await self.get(at(conversation_id, "transcript"))
        return [event for event in transcript.get("events", []) if event["type"] == kind]

    async def wait_for(self, conversation_id, kind):
        return await until(lambda: self.events(conversation_id, kind))


@pytest.fixture
async def web(shop):
    async with aiohttp.ClientSession(
        headers={"authorization": f"Bearer {shop.token()}"}
    ) as session:
        yield Backend(session, shop.url)


@pytest.fixture(scope="session")
async def python(running_shop, installs):
    """Runs a program of `python/`, with the clients' packages over Turnwire's."""
    packages = str(await asyncio.wrap_future(installs[installing.python_packages]))
    folder = installing.HERE / "python"
    return lambda name: running_shop.run(sys.executable, folder / name, PYTHONPATH=packages)


@pytest.fixture(scope="session")
async def node(tmp_path_factory, installs):
    """Gives the command that runs a program of `node/`."""
    project = await asyncio.wrap_future(installs[installing.node_project])
    folder = tmp_path_factory.mktemp("node") / "programs"
    shutil.copytree(installing.HERE / "node", folder)
    (folder / "node_modules").symlink_to(project / "node_modules")
    return lambda name: [project / "prefix" / "bin" / "node", folder / name]
