"""A broker with a real `CreateTopicPolicy`, which checks logins as MSK and Confluent Cloud do."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.ops.certificates import Authority
from tests.ops.commands import (
    changed,
    new_config,
    run_turn,
    service,
    turnwire,
    variables_of,
    write_config,
)
from tests.ops.model import CENTRAL_HOURS, call
from tests.ops.test_security import sasl
from tests.rig.provisioning import provision
from turnwire import KafkaSettings, SetupError
from turnwire_ops.local.jars import fetch, kafka_jars
from turnwire_ops.local.kafka import SUPERUSER, LocalKafka
from turnwire_ops.provisioning.admin import Admin
from turnwire_ops.provisioning.credentials import read_folder
from turnwire_ops.waiting import wait_until

MIB_8 = 8 * 1024 * 1024
FIXED = ["delete.retention.ms", "max.compaction.lag.ms", "min.insync.replicas", "segment.ms"]
SERVERLESS = {"max_record_bytes": MIB_8, "topic_settings": dict.fromkeys(FIXED)}
FLOOR = {"max_record_bytes": MIB_8, "topic_settings": {"segment.ms": None}}
NO_AWS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
}


def aws(user, secret="made-up-secret"):
    return NO_AWS | {"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": secret}


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def strict(tmp_path_factory, authority):
    assert shutil.which("javac"), "These checks need a JDK, 17 or later."
    classes = tmp_path_factory.mktemp("classes")
    jars = os.pathsep.join(map(str, fetch(kafka_jars())))
    sources = (Path(__file__).parent / "plugins").glob("*.java")
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", classes, *sources], check=True)
    module = "oauthbearer.OAuthBearerLoginModule"
    properties = {
        "create.topic.policy.class.name": "Policy",
        "alter.config.policy.class.name": "Policy",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": authority.issue("broker"),
        **sasl("oauth", "OAUTHBEARER", module, 'unsecuredLoginStringClaim_sub="broker"'),
        "listener.name.oauth.oauthbearer.sasl.server.callback.handler.class": "Logins",
    }
    folder, listeners = tmp_path_factory.mktemp("strict"), {"OAUTH": "SASL_SSL"}
    with LocalKafka(folder, listeners=listeners, properties=properties, plugins=[classes]) as kafka:
        yield kafka


@pytest.fixture
def oauth(strict, authority):
    return {
        "TURNWIRE_KAFKA_BOOTSTRAP": strict.address("OAUTH"),
        "TURNWIRE_KAFKA_CA_FILE": str(authority.file),
    }


@pytest.mark.parametrize(
    ("namespace", "advice"),
    [
        ("serverless", SERVERLESS),
        ("floor", FLOOR),
        ("brief", {"retention_s": 43200}),
        ("lasting", {"tokens_retention_s": 3600}),
        ("insist", FLOOR),
    ],
)
def test_provision_says_what_to_write_and_that_works(strict, tmp_path, namespace, advice):
    config, env = new_config(namespace=namespace), variables_of(strict.superuser)
    write_config(tmp_path, config)
    refused = turnwire("provision", cwd=tmp_path, env=env)
    assert refused.returncode == 78
    assert yaml.safe_load(refused.stderr[refused.stderr.index("\nkafka:") :]) == {"kafka": advice}
    assert not Admin(strict.superuser).describe(namespace).topics
    provision(changed(config, kafka=advice), strict.superuser)


def test_a_plan_names_a_change_that_would_be_refused(strict, tmp_path):
    config = new_config(namespace="floor-changed", kafka=FLOOR)
    provision(config, strict.superuser)
    write_config(tmp_path, changed(config, kafka={"max_record_bytes": MIB_8}))
    refused = turnwire("provision", "--plan", cwd=tmp_path, env=variables_of(strict.superuser))
    assert "segment.ms: null" in refused.stderr


@pytest.mark.parametrize(
    ("namespace", "message"),
    [("uncompacted", "must be compacted"), ("barred", "no one setting.*Not on this cluster")],
)
def test_a_refusal_that_no_setting_mends_gets_no_such_advice(strict, namespace, message):
    with pytest.raises(SetupError, match=message):
        provision(new_config(namespace=namespace), strict.superuser)


def turn_with(folder, logins, monkeypatch):
    """Run a turn with the files that were provisioned, and what each principal adds to its own."""
    variables = {p: each | logins(p) for p, each in read_folder(folder / "credentials").items()}
    for name, value in variables["client.default"].items():
        monkeypatch.setenv(name, value)
    with (
        service("generator", variables=variables["generator"], folder=folder),
        service("executor", "library", variables=variables["executor.library"], folder=folder),
    ):
        return run_turn(variables["client.default"], call("lookup_hours", branch="central"))


def test_a_turn_runs_as_on_msk_serverless(oauth, obedient_model, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/reference/kafka.md").read_text()
    kafka = yaml.safe_load(manual.rpartition("```yaml")[2].partition("```")[0])["kafka"]
    config = new_config(namespace="serverless-iam", models={"main": obedient_model}, kafka=kafka)
    write_config(tmp_path, config)
    admin = oauth | {"TURNWIRE_KAFKA_AWS_REGION": "eu-west-1"} | aws(SUPERUSER)
    made = turnwire("provision", cwd=tmp_path, env=admin)
    assert "Changes made" in made.stdout, made.stderr
    assert "segment.ms=604800000: erased and expired text stays" in made.stdout
    assert CENTRAL_HOURS in turn_with(tmp_path, lambda _: aws(SUPERUSER), monkeypatch)


@pytest.mark.parametrize(
    "command", [["provision"], ["tail", "--no-follow"]], ids=lambda command: command[0]
)
@pytest.mark.parametrize(
    ("credentials", "message"),
    [(NO_AWS, "there are no AWS credentials"), (aws(SUPERUSER, "wrong"), "Cannot connect")],
    ids=["none", "wrong"],
)
def test_a_failed_iam_login_names_its_cause(oauth, tmp_path, command, credentials, message):
    write_config(tmp_path, new_config())
    env = oauth | {"TURNWIRE_KAFKA_AWS_REGION": "eu-west-1"} | credentials
    refused = turnwire(*command, cwd=tmp_path, env=env)
    assert (refused.returncode, message in refused.stderr) == (78, True), refused.stderr


def test_a_service_logs_why_its_token_is_refused(oauth, tmp_path):
    write_config(tmp_path, new_config())
    variables = oauth | {"TURNWIRE_KAFKA_AWS_REGION": "eu-west-1"} | aws(SUPERUSER, "wrong")
    with service("generator", variables=variables, folder=tmp_path) as generator:
        wait_until(lambda: "invalid_token" in generator.log.read_text(), timeout_s=60, failure="no")


def test_a_turn_runs_as_on_confluent_cloud(oauth, obedient_model, tmp_path, monkeypatch):
    kafka = {"max_record_bytes": MIB_8, "topic_settings": {"segment.ms": 14_400_000}}
    config = new_config(namespace="floor-oauth", models={"main": obedient_model}, kafka=kafka)

    def login(user):
        (file := tmp_path / f"{user}.token").write_text(f"token-{user}\n")
        extensions = "logicalCluster=lkc-1, identityPoolId=pool-1"
        return {
            "TURNWIRE_KAFKA_TOKEN_FILE": str(file),
            "TURNWIRE_KAFKA_OAUTH_EXTENSIONS": extensions,
        }

    write_config(tmp_path, config)
    admin = oauth | login(SUPERUSER)
    with pytest.raises(SetupError, match="Cannot connect"):
        provision(config, KafkaSettings.of(admin | {"TURNWIRE_KAFKA_OAUTH_EXTENSIONS": ""}))
    provision(config, KafkaSettings.of(admin), tmp_path / "credentials")
    assert CENTRAL_HOURS in turn_with(tmp_path, lambda p: login(config.user(p)), monkeypatch)
