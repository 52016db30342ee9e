"""A rule that cannot be compiled is reported with its key, with no broker to be had."""

import pytest

from turnwire import SetupError
from turnwire.runtime.config import load_config
from turnwire_ops.commands.doctor import doctor
from turnwire_ops.commands.serve import generator
from turnwire_ops.local.services import services
from turnwire_ops.state_folder import StateFolder

KEY = "agents.a.require_approval.0.when"
CONFIG = """
models: {m: {local: smollm2}}
executors: {shop: {}}
agents:
  a: {model: m, tools: shop.*, require_approval: {tool: shop.refund, when: "args.amount >"}}
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "turnwire.yaml").write_text(CONFIG)
    return tmp_path / "turnwire.yaml"


def test_a_generator_does_not_start(file):
    with pytest.raises(SetupError, match=KEY):
        generator(config=file)


def test_dev_neither_starts_nor_reloads(file, tmp_path):
    with pytest.raises(SetupError, match=KEY):
        list(services(load_config(file), project=tmp_path, folder=StateFolder(tmp_path)))


def test_the_doctor_reports_it_and_goes_on(file, capsys):
    with pytest.raises(SystemExit):
        doctor(config=file)
    said = capsys.readouterr().out
    assert (KEY in said, "model m" in said) == (True, True)
