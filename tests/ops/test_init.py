import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.gateway.flows import drafts_and_reply
from tests.ops.commands import environment, turnwire
from tests.ops.dev import Dev
from turnwire.runtime.config import load_config
from turnwire_ops.local.ports import free_port


class ListsOneModel(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.path == "/v1/models" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"id": "a/b: 1", "max_model_len": 2048}]}).encode())


@pytest.fixture
def url() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), ListsOneModel) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.mark.kafka
@pytest.mark.model
@pytest.mark.slow
@pytest.mark.timeout(1200)
async def test_a_new_project_answers_in_the_terminal_and_streams_to_the_console(
    tmp_path: Path,
) -> None:
    turnwire("init", "project", cwd=tmp_path)
    with Dev(tmp_path / "project") as dev:
        run = turnwire("chat", "When is the central branch open?", cwd=dev.project)
        token = dev.variables("operator.dev")["TURNWIRE_API_KEY"]
        drafts, reply = await drafts_and_reply(dev.ready["gateway"], token, "Tell me a story.")
    assert any(len(draft) < len(reply) and reply.startswith(draft) for draft in drafts), drafts
    assert "lookup_hours ok" in run.stderr
    assert "9" in run.stdout


@pytest.mark.kafka
def test_a_new_projects_own_tests_pass(tmp_path: Path) -> None:
    turnwire("init", ".", cwd=tmp_path)
    subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, env=environment(), check=True)


def test_the_server_tells_its_models_name_and_window(url: str, tmp_path: Path) -> None:
    turnwire("init", ".", "--url", url, cwd=tmp_path)
    model = load_config(tmp_path / "turnwire.yaml").models["main"]
    assert (model.url, model.name, model.context_tokens) == ([url], "a/b: 1", 2048)


def test_a_server_that_is_down_needs_the_models_name(tmp_path: Path) -> None:
    command = ["init", "project", "--url", f"http://127.0.0.1:{free_port()}/v1"]
    assert turnwire(*command, cwd=tmp_path).stderr.endswith("Name one with --model.\n")
    assert not (tmp_path / "project").exists()
    assert turnwire(*command, "--model", "mine", cwd=tmp_path).returncode == 0


def test_nothing_is_overwritten(tmp_path: Path) -> None:
    (tmp_path / "library_tools.py").write_text("mine")
    assert turnwire("init", ".", cwd=tmp_path).returncode == 78
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
