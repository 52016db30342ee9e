"""The released source, and a rig that can run its services beside today's."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import aiohttp

from tests.rig.services import ROOT, Rig, Service
from turnwire_ops.provisioning.credentials import read_folder
from turnwire_schemas.config import Config

COMMIT = "bdb7857"
HERE = Path(__file__).parent
PACKAGES = {
    "turnwire": "",
    "turnwire_schemas": "schemas",
    "turnwire_generator": "services",
    "turnwire_executor": "services",
    "turnwire_gateway": "services",
    "turnwire_ops": "infra",
}


def python(*arguments, env, cwd):
    done = subprocess.run(
        [sys.executable, *arguments], env=env, cwd=cwd, capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def unpack(folder, commit=COMMIT):
    """Return the variables that put the release ahead of the installed packages."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"The clone lacks the commit {commit}: git fetch --unshallow"
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    env = {"PYTHONPATH": ":".join(sorted({str(folder / path) for path in PACKAGES.values()}))}
    for package, path in PACKAGES.items():
        find = f"import importlib.util as u; print(u.find_spec({package!r}).origin)"
        found = python("-P", "-c", find, env=env, cwd=folder).strip()
        assert Path(found) == folder / path / package / "__init__.py"
    return env


class UpgradeRig(Rig):
    """A namespace that the release provisioned. Services are today's unless given `**released`."""

    def __init__(self, broker, folder, model_url, released, **config):
        self.released = released
        super().__init__(broker, folder, model_url, **config)

    def configure(self, **changes):
        self.settings |= changes
        self.config = Config.model_validate(self.settings)
        self.names = self.config.names
        self.write_config()
        self.provision(**self.released)

    def provision(self, **env):
        admin = self.broker.superuser
        env |= {
            "TURNWIRE_KAFKA_BOOTSTRAP": admin.kafka_bootstrap,
            "TURNWIRE_KAFKA_USERNAME": admin.kafka_username,
            "TURNWIRE_KAFKA_PASSWORD": admin.kafka_password.get_secret_value(),
        }
        python("-m", "turnwire_ops", "provision", env=env, cwd=self.folder)
        self.credentials = read_folder(self.folder / "credentials") | {"gateway": {}}

    def tools(self, name, **env):
        return self.executor(name=name, serves=("--module", str(HERE / "tools.py")), **env)

    def gateway(self, **env):
        return Service(self, "gateway", 0, ["gateway", "--credentials", "credentials"], env)

    async def read(self, gateway, path):
        token = self.credentials["client.default"]["TURNWIRE_API_KEY"]
        url = f"http://127.0.0.1:{gateway.port}/v1/{path}"
        async with aiohttp.request(
            "GET", url, headers={"authorization": f"Bearer {token}"}
        ) as response:
            assert response.ok, await response.text()
            return await response.json()

    async def released_backend(self, job):
        """Run a function of `backend.py` on the released `Client`, and return what it returns."""
        env = self.released | self.credentials["client.default"]
        command = "-P", HERE / "backend.py", job
        return json.loads(await asyncio.to_thread(python, *command, env=env, cwd=self.folder))
