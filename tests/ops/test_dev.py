import json
import os
import pty
import signal
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import psutil
import pytest
import yaml

from tests.ops.commands import TURNWIRE, environment, new_config, run_turn, turnwire, write_config
from tests.ops.dev import Dev
from tests.ops.model import CENTRAL_HOURS, call
from turnwire_ops.local.logs import MAX_LOG_BYTES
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
import os, pathlib, subprocess, sys, time
from helpers import words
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

@tool(read_only=True)
def greet() -> str:
    """Greet."""
    return words.GREETING + "!"

@tool(approval=False)
def pay() -> str:
    """Pay, once the bank opens."""
    print("paying")
    while not pathlib.Path("open").exists():
        time.sleep(0.05)
    return "paid"

@tool(read_only=True)
def chatter(lines: int) -> str:
    """Write log records that are not shown."""
    for n in range(lines):
        sys.stderr.write('{"level": "info", "event": "chatter %d", "x": "%s"}\\n' % (n, "x" * 1000))
    return "done"
'''
WORDS_FILE, WORDS = "helpers/words.py", "GREETING = 'hello'"


def write_project(project: Path, model: ModelConfig) -> None:
    (project / TOOL_FILE).write_text(TOOLS)
    (project / "helpers").mkdir()
    (project / WORDS_FILE).write_text(WORDS)
    (project / ".env").write_text("")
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
    with Dev(project, PARENT | {"OTEL_PROPAGATORS": "absent"}, "--env-file=.env") as dev:
        yield dev


@pytest.fixture
def dev(shared: Dev) -> Dev:
    if not shared.process.is_running:
        shared.start()
    return shared


@contextmanager
def restored(dev: Dev, name: str) -> Iterator[str]:
    text = (dev.project / name).read_text()
    try:
        yield text
    finally:
        dev.save(name, text, until="Reloaded|Nothing to reload")


def edited(config: str, **sections: dict[str, Any]) -> str:
    fields = yaml.safe_load(config)
    return yaml.safe_dump(fields | {name: fields[name] | more for name, more in sections.items()})


def agents_in_console(url: str, token: str) -> dict[str, list[str]]:
    with urlopen(Request(f"{url}/v1/me", headers={"authorization": f"Bearer {token}"})) as answer:
        return json.load(answer)["agents"]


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


def test_a_module_that_the_tools_import_is_reloaded_and_nothing_else_is(dev: Dev) -> None:
    before = dev.ready["pids"]
    with restored(dev, WORDS_FILE):
        # Python's cache of bytecode cannot tell this edit by its size or its second.
        file, shown = dev.project / WORDS_FILE, len(dev.output)
        saved_at = file.stat().st_mtime_ns + 1
        file.write_text(WORDS.replace("hello", "howdy"))
        os.utime(file, ns=(saved_at, saved_at))
        dev.wait_for("Reloaded vault-0, vault-1", after=shown)
        assert "howdy!" in dev.ask(call("greet"))
    replaced = {role for role, pids in dev.ready["pids"].items() if pids != before[role]}
    assert replaced == {"executor.vault"}


def test_a_turn_waits_while_the_tools_are_broken_and_ends_once_they_are_mended(dev: Dev) -> None:
    with restored(dev, TOOL_FILE), ThreadPoolExecutor() as threads:
        assert "vault.py, line 1" in dev.save(TOOL_FILE, "def (")
        reply = threads.submit(dev.ask, call("greet"))
        importing = "import extra\n" + TOOLS.replace('"!"', "extra.MARK")
        assert "No module named 'extra'" in dev.save(TOOL_FILE, importing)
        assert "NameError" in dev.save("extra.py", "MARK = oops")
        dev.save("extra.py", "MARK = '?'")
        assert "hello?" in reply.result()


def test_a_call_that_outlasts_a_reload_runs_once_and_holds_nothing_up(dev: Dev) -> None:
    with restored(dev, TOOL_FILE), ThreadPoolExecutor() as threads:
        payment = threads.submit(dev.ask, call("pay"))
        dev.wait_for("paying")
        try:
            dev.save(TOOL_FILE, TOOLS.replace('"!"', '"."'))
            assert "hello." in dev.ask(call("greet"))
        finally:
            (dev.project / "open").touch()
        assert "paid" in payment.result()
    assert dev.output.count("paying") == 1


def test_an_edited_prompt_takes_effect_and_a_mistake_changes_nothing(dev: Dev) -> None:
    gateway = dev.ready["pids"]["gateway"]
    with restored(dev, "turnwire.yaml") as config:
        assert "line 1" in dev.save("turnwire.yaml", "agents: [")
        assert "month must be" in dev.save("turnwire.yaml", "namespace: 2024-13-45")
        recounted = config.replace("partitions: 2", "partitions: 3")
        assert "the configuration asks for 3" in dev.save("turnwire.yaml", recounted)
        assert "hello" in dev.ask(call("greet"))

        clerk = yaml.safe_load(config)["agents"]["clerk"] | {"instructions": "Be terse."}
        dev.save("turnwire.yaml", edited(config, agents={"clerk": clerk}))
        assert "Be terse." in dev.ask("recite")
    assert dev.ready["pids"]["gateway"] == gateway


def test_a_new_price_reaches_the_gateway(dev: Dev) -> None:
    with restored(dev, "turnwire.yaml") as config:
        model = yaml.safe_load(config)["models"]["main"] | {"price": {"input": 1, "output": 2}}
        assert "gateway" in dev.save("turnwire.yaml", edited(config, models={"main": model}))


def test_a_new_agent_executor_and_client_are_served_on_the_same_console(dev: Dev) -> None:
    console = dev.ready["gateway"], dev.variables("operator.dev")["TURNWIRE_API_KEY"]
    with restored(dev, "turnwire.yaml") as config:
        more = edited(
            config,
            agents={"guide": {"model": "main", "tools": "library.*"}},
            executors={"library": {"module": "turnwire_tools.library"}},
            clients={"kiosk": {"agents": "guide"}},
        )
        dev.save("turnwire.yaml", more)
        reply = run_turn(dev.variables("client.kiosk"), call("lookup_hours", branch="central"))
        assert CENTRAL_HOURS in reply
        assert agents_in_console(*console)["kiosk"] == ["guide"]
        library = set(dev.ready["pids"]["executor.library"])
    wait_until_gone(library)


def test_a_changed_env_file_reaches_those_who_declare_its_variables(dev: Dev) -> None:
    def key() -> str:
        return psutil.Process(dev.ready["pids"]["generator"][0]).environ()["MODEL_KEY"]

    with restored(dev, ".env"):
        assert "Reloaded generator-0." in dev.save(".env", "MODEL_KEY=another")
        assert key() == "another"
    assert key() == PARENT["MODEL_KEY"]


def test_a_full_log_is_rotated_with_no_line_lost(dev: Dev) -> None:
    lines, logs = MAX_LOG_BYTES // 1000 * 3 // 2, dev.folder / "logs"
    dev.ask(call("chatter", lines=lines))
    wait_until(
        lambda: all(log.stat().st_size <= MAX_LOG_BYTES for log in logs.glob("*.log")),
        timeout_s=30,
        failure="not rotated",
    )
    assert sum(log.read_text().count('"chatter ') for log in logs.glob("executor.*")) == lines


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
    console = dev.ready["gateway"], dev.variables("operator.dev")["TURNWIRE_API_KEY"]

    os.kill(dev.process.pid, number)
    wait_until_gone({dev.process.pid, grandchild, *pids})
    if number == signal.SIGTERM:
        assert (dev.process.exit_code, dev.ready_file.exists()) == (0, False)

    dev.start()
    assert dev.ready["kafka"] == kafka
    assert agents_in_console(*console)
    assert dev.ask("second, under the same id", **request) == reply


def test_a_mistake_at_the_start_stops_a_dev_that_has_no_terminal(dev: Dev) -> None:
    dev.process.stop()
    (dev.project / TOOL_FILE).write_text("import no_such_module")
    try:
        run = turnwire("dev", cwd=dev.project, env=PARENT)
    finally:
        (dev.project / TOOL_FILE).write_text(TOOLS)
    assert run.returncode == 78
    assert "no_such_module" in run.stderr.splitlines()[-1]


def test_on_a_terminal_dev_waits_for_mistakes_at_the_start_to_be_mended(shared: Dev) -> None:
    shared.process.stop()
    mended = {name: (shared.project / name).read_text() for name in ("turnwire.yaml", TOOL_FILE)}
    for name in mended:
        (shared.project / name).write_text("oops: [")
    screen, terminal = pty.openpty()
    command, env = [*TURNWIRE, "dev"], environment(PARENT)
    with (
        open(screen) as lines,  # noqa: PTH123
        subprocess.Popen(command, cwd=shared.project, env=env, stderr=terminal) as process,
    ):
        os.close(terminal)
        try:
            for name, text in mended.items():
                next(line for line in lines if "mend this" in line)
                (shared.project / name).write_text(text)
            next(line for line in lines if "Ready." in line)
            assert "hello" in shared.ask(call("greet"))
        finally:
            process.terminate()


def test_a_missing_secret_is_named_before_anything_starts(
    obedient_model: ModelConfig, tmp_path: Path
) -> None:
    write_project(tmp_path, obedient_model)
    run = turnwire("dev", cwd=tmp_path, env={"MODEL_KEY": "set"})
    assert run.stderr.endswith("executors.vault.secrets: set VAULT_TOKEN in the environment.\n")
    assert not (tmp_path / ".turnwire").exists()
