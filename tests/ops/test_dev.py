import json
import os
import signal
from collections.abc import Iterator
from pathlib import Path

import psutil
import pytest

from tests.ops.commands import new_config, turnwire, write_config
from tests.ops.dev import Dev
from tests.ops.model import call
from turnwire_ops.waiting import wait_until
from turnwire_schemas.config import ModelConfig

pytestmark = pytest.mark.kafka

PARENT = {
    "VAULT_TOKEN": "the-vaults-token",
    "MODEL_KEY": "the-models-key",
    "UNDECLARED": "nobody-asked",
    "OTEL_RESOURCE_ATTRIBUTES": "team=library",
}
TOOL_FILE = "vault.py"
TOOLS = '''
import os, subprocess
from turnwire import tool

@tool(read_only=True)
def read(name: str) -> str:
    """Read a variable."""
    print("reading", name)
    return os.environ[name]

@tool(read_only=True)
def start_child() -> str:
    """Leave a process behind."""
    return str(subprocess.Popen(["sleep", "300"]).pid)
'''


def write_project(project: Path, model: ModelConfig) -> None:
    (project / TOOL_FILE).write_text(TOOLS)
    (project / "calendar.py").write_text("raise SystemExit('This replaced a standard module.')")
    vault = {"module": "vault", "secrets": ["VAULT_TOKEN"], "env": {"REGION": "west"}}
    config = new_config(
        models={"main": model.model_copy(update={"api_key_env": "MODEL_KEY"})},
        agents={"clerk": {"model": "main", "tools": ["vault.*"]}},
        executors={"vault": vault | {"replicas": 2}, "elsewhere": {}},
    )
    write_config(project, config)


@pytest.fixture(scope="module")
def shared(tmp_path_factory: pytest.TempPathFactory, obedient_model: ModelConfig) -> Iterator[Dev]:
    project = tmp_path_factory.mktemp("dev") / "my projé, too"
    project.mkdir()
    write_project(project, obedient_model)
    with Dev(project, PARENT) as dev:
        yield dev


@pytest.fixture
def dev(shared: Dev) -> Dev:
    if not shared.process.is_running:
        shared.start()
    return shared


def wait_until_gone(pids: set[int]) -> None:
    def is_gone(pid: int) -> bool:
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(is_gone, pids)), timeout_s=30, failure="a process is left")


def test_the_ready_file_lists_each_replica_that_it_runs(dev: Dev) -> None:
    assert {role: len(pids) for role, pids in dev.ready["pids"].items()}.items() >= {
        ("kafka", 1),
        ("generator", 1),
        ("executor.vault", 2),
    }
    assert len(dev.ready["http"]["executor.vault"]) == 2
    assert [dev.ready["gateway"]] == dev.ready["http"]["gateway"]
    assert "executor.elsewhere" not in dev.ready["pids"]
    assert dev.variables("executor.elsewhere") and dev.variables("operator.dev")


def test_each_process_gets_only_its_own_variables(dev: Dev) -> None:
    generator, executor = (
        psutil.Process(dev.ready["pids"][role][0]).environ()
        for role in ("generator", "executor.vault")
    )
    assert generator.keys() & PARENT.keys() == {"MODEL_KEY", "OTEL_RESOURCE_ATTRIBUTES"}
    assert executor.keys() & PARENT.keys() == {"VAULT_TOKEN", "OTEL_RESOURCE_ATTRIBUTES"}
    assert executor.items() >= dev.variables("executor.vault").items()
    assert (executor["REGION"], executor["TURNWIRE_INSTANCE"]) == ("west", "vault-0")


def test_no_password_is_on_a_command_line_and_every_port_is_loopback(dev: Dev) -> None:
    secrets = [
        json.loads((dev.folder / "kafka" / "cluster.json").read_text())["password"],
        dev.variables("generator")["TURNWIRE_KAFKA_PASSWORD"],
        PARENT["VAULT_TOKEN"],
    ]
    for process in map(psutil.Process, dev.pids):
        assert not any(secret in " ".join(process.cmdline()) for secret in secrets)
        listening = [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
        assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}


def test_a_declared_secret_is_masked_and_a_tools_print_is_shown(dev: Dev) -> None:
    assert PARENT["VAULT_TOKEN"] not in dev.ask(call("read", name="VAULT_TOKEN"))
    wait_until(lambda: "reading VAULT_TOKEN" in dev.output, timeout_s=30, failure="not shown")


def test_a_second_dev_on_the_same_folder_is_refused(dev: Dev) -> None:
    second = turnwire("dev", cwd=dev.project, env=PARENT)
    assert second.returncode == 78
    assert "Another `turnwire dev`" in second.stderr
    assert dev.ready_file.exists()


def test_every_process_is_restarted_after_a_kill(dev: Dev) -> None:
    killed = dev.pids
    for pid in killed:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not dev.pids & killed, timeout_s=90, failure="not restarted")
    assert "west" in dev.ask(call("read", name="REGION"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
def test_nothing_outlives_dev_and_the_next_one_carries_on(dev: Dev, number: signal.Signals) -> None:
    grandchild = int(dev.ask(call("start_child")).split()[-1])
    request = {"conversation_id": number.name, "request_id": "once"}
    reply, kafka, pids = dev.ask("first", **request), dev.ready["kafka"], dev.pids

    os.kill(dev.process.pid, number)
    wait_until_gone({dev.process.pid, grandchild, *pids})
    if number == signal.SIGTERM:
        assert (dev.process.exit_code, dev.ready_file.exists()) == (0, False)

    dev.start()
    assert dev.ready["kafka"] == kafka
    assert dev.ask("second, under the same id", **request) == reply


def test_a_mistake_found_at_a_restart_stops_dev(dev: Dev) -> None:
    pids = dev.pids
    (dev.project / TOOL_FILE).write_text("import no_such_module")
    try:
        os.kill(dev.ready["pids"]["executor.vault"][0], signal.SIGKILL)
        wait_until_gone({dev.process.pid, *pids})
        assert dev.process.exit_code == 78
        assert "no_such_module" in dev.process.last_words()

        again = turnwire("dev", cwd=dev.project, env=PARENT)
        assert again.returncode == 78
        assert "no_such_module" in again.stderr.splitlines()[-1]
    finally:
        (dev.project / TOOL_FILE).write_text(TOOLS)


def test_a_missing_secret_is_named_before_anything_starts(
    obedient_model: ModelConfig, tmp_path: Path
) -> None:
    write_project(tmp_path, obedient_model)
    run = turnwire("dev", cwd=tmp_path, env={"MODEL_KEY": "set"})
    assert run.stderr.endswith("executors.vault.secrets: set VAULT_TOKEN in the environment.\n")
    assert not (tmp_path / ".turnwire").exists()
