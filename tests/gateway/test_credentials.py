import pytest

from tests.gateway.site import configuration
from turnwire.errors import SetupError
from turnwire_gateway.credentials import Caller, Credentials

CONFIG = configuration("http://127.0.0.1:1/v1")


def write(folder, holder, token):
    lines = f"TURNWIRE_KAFKA_BOOTSTRAP=file:9092\nTURNWIRE_API_KEY={token}\n"
    (folder / f"{holder}.env").write_text(lines)


def test_only_the_configured_holders_with_a_file_are_served(tmp_path):
    for holder in ("client.web", "client.former", "operator.vic", "operator.former"):
        write(tmp_path, holder, holder * 3)
    credentials = Credentials(tmp_path, CONFIG)
    assert list(credentials.clients) == ["web"]
    assert credentials.caller("operator.vic" * 3) == Caller("vic", "view")
    assert credentials.caller("operator.former" * 3) is None


def test_the_environment_overrides_the_broker_and_lends_no_token(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNWIRE_KAFKA_BOOTSTRAP", "kafka:9092")
    monkeypatch.setenv("TURNWIRE_API_KEY", "e" * 48)
    write(tmp_path, "client.web", "w" * 48)
    assert Credentials(tmp_path, CONFIG).clients["web"].kafka_bootstrap == "kafka:9092"
    write(tmp_path, "operator.ada", "")
    with pytest.raises(SetupError, match="needs 16 characters"):
        Credentials(tmp_path, CONFIG)


def test_a_token_that_two_holders_share_is_refused(tmp_path):
    write(tmp_path, "client.web", "s" * 48)
    write(tmp_path, "client.kiosk", "s" * 48)
    with pytest.raises(SetupError, match="also the token of 'web'"):
        Credentials(tmp_path, CONFIG)


def test_a_folder_with_no_client_is_refused(tmp_path):
    with pytest.raises(SetupError, match="--credentials"):
        Credentials(tmp_path / "missing", CONFIG)
