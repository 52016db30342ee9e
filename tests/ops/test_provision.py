import json
import stat
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from tests.ops.commands import changed, new_config, turnwire, variables_of, write_config
from tests.rig.provisioning import provision
from turnwire.errors import SetupError
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.local.kafka import LocalKafka
from turnwire_ops.provisioning import layout
from turnwire_ops.provisioning.admin import Admin, visible_topics
from turnwire_ops.provisioning.credentials import Credentials, read_folder
from turnwire_ops.provisioning.layout import Acl
from turnwire_ops.provisioning.plan import Found, compare
from turnwire_ops.provisioning.reconcile import Reconciliation
from turnwire_ops.waiting import wait_until
from turnwire_schemas.config import Config

pytestmark = pytest.mark.kafka

DAY_MS = 24 * 3600 * 1000


@dataclass
class Provisioner:
    kafka: LocalKafka
    project: Path

    @property
    def folder(self) -> Path:
        return self.project / "credentials"

    def apply(self, config: Config) -> Credentials:
        return provision(config, self.kafka.superuser, self.folder)

    def found(self, config: Config) -> Found:
        return Admin(self.kafka.superuser).describe(config.namespace)

    def run(self, config: Config, *options: str) -> CompletedProcess[str]:
        write_config(self.project, config)
        env = variables_of(self.kafka.superuser)
        return turnwire("provision", *options, cwd=self.project, env=env)

    def grant(self, config: Config, acl: Acl) -> None:
        Admin(self.kafka.superuser).grant([acl])
        wait_until(lambda: acl in self.found(config).acls, timeout_s=30, failure="no right")


@pytest.fixture
def admin(kafka: LocalKafka, tmp_path: Path) -> Provisioner:
    return Provisioner(kafka, tmp_path)


def test_topics_get_their_partitions_and_settings(admin: Provisioner) -> None:
    config = new_config(executors={"library": {"partitions": 3}})
    admin.apply(config)
    topics = {name.partition(".")[2]: t for name, t in admin.found(config).topics.items()}
    week = str(7 * DAY_MS)
    assert {
        name: (t.partitions, t.settings["cleanup.policy"], t.settings["retention.ms"])
        for name, t in topics.items()
    } == {
        "requests.default": (2, "delete", week),
        "events.default": (2, "delete", week),
        "tokens.default": (2, "delete", "600000"),
        "answers.default": (1, "delete", "600000"),
        "calls.library": (3, "delete", week),
        "claims.library": (3, "delete", str(14 * DAY_MS)),
        "results.library": (2, "delete", week),
        "catalog.library": (1, "compact", week),
        "state": (2, "compact", week),
        "forwarded": (2, "delete", week),
        "dead-letters": (1, "delete", week),
    }
    assert topics["state"].settings["max.compaction.lag.ms"] == str(DAY_MS)
    assert topics["tokens.default"].settings["segment.ms"] == "600000"
    assert topics["requests.default"].settings["message.timestamp.type"] == "LogAppendTime"


def test_three_brokers_give_three_copies_of_which_two_must_be_in_sync() -> None:
    plan = compare(new_config(), Found(brokers=list("abcd"), topics={}, acls=set()))
    assert plan.replication == 3
    assert {t.settings(plan.replication)["min.insync.replicas"] for t in plan.new_topics} == {"2"}


def test_credentials_are_private_and_complete(admin: Provisioner) -> None:
    admin.apply(new_config(gateway={"operators": {"ada": {}}}))
    assert {stat.S_IMODE(file.stat().st_mode) for file in admin.folder.iterdir()} == {0o600}
    names = {
        holder: {n.removeprefix("TURNWIRE_") for n in variables}
        for holder, variables in read_folder(admin.folder).items()
    }
    service = {
        "NAMESPACE",
        "KAFKA_BOOTSTRAP",
        "KAFKA_MECHANISM",
        "KAFKA_USERNAME",
        "KAFKA_PASSWORD",
    }
    assert names == {
        **dict.fromkeys(["admin", "generator"], service),
        "executor.library": service | {"EXECUTOR"},
        "client.default": service | {"CLIENT", "API_KEY"},
        "operator.ada": {"NAMESPACE", "API_KEY"},
    }


def test_a_second_run_changes_nothing(admin: Provisioner) -> None:
    config = new_config()
    first = admin.apply(config)
    assert admin.run(config).stdout.startswith("Changes made: 0.")
    assert read_folder(admin.folder) == first


def test_a_plan_shows_the_difference_and_changes_nothing(admin: Provisioner) -> None:
    config = new_config(clients={"default": {}, "old": {}})
    admin.apply(config)
    before, ns = (admin.found(config), read_folder(admin.folder)), config.namespace
    wanted = changed(config, clients={"default": {}, "new": {}}, kafka={"tokens_retention_s": 60})
    assert {
        f"+ topic {ns}.requests.new (partitions 2, replication 1)",
        f"~ topic {ns}.tokens.default: retention.ms=60000, segment.ms=60000",
        "+ password for client.new",
        f"+ {ns}.generator may read topic {ns}.requests.new",
        f"- {ns}.client.old may read group {ns}.client.old.*",
    } <= set(admin.run(wanted, "--plan").stdout.splitlines())
    assert (admin.found(config), read_folder(admin.folder)) == before


def test_a_removed_client_loses_its_rights_and_file_but_not_its_data(admin: Provisioner) -> None:
    config = new_config(clients={"default": {}, "old": {}})
    old = KafkaSettings.of(admin.apply(config)["client.old"])
    smaller = changed(config, clients={"default": {}})
    admin.apply(smaller)
    assert admin.found(config).acls == layout.acls(smaller)
    assert visible_topics(old, admin.kafka.bootstrap) == set()
    assert "client.old" not in read_folder(admin.folder)
    assert config.names.events("old") in admin.found(config).topics


def test_a_renamed_user_takes_the_rights_from_the_old_one(admin: Provisioner) -> None:
    config = new_config(kafka={"users": {"generator": "svc-first"}})
    admin.apply(config)
    renamed = changed(config, kafka={"users": {"generator": "svc-second"}})
    admin.apply(renamed)
    assert admin.found(config).acls == layout.acls(renamed)


def test_a_right_added_by_hand_is_kept_only_for_a_user_that_is_no_principal(
    admin: Provisioner,
) -> None:
    config = new_config()
    admin.apply(config)
    auditor = Acl("auditor", "READ", "TOPIC", config.names.events("default"))
    admin.grant(config, auditor)
    admin.grant(config, Acl(config.user("executor.library"), "ALL", "TOPIC", config.names.state))
    admin.apply(config)
    assert admin.found(config).acls == layout.acls(config) | {auditor}


def test_a_namespace_leaves_one_with_a_longer_name_alone(admin: Provisioner) -> None:
    config = new_config()
    neighbour = changed(config, namespace=f"{config.namespace}-2")
    provision(neighbour, admin.kafka.superuser)
    admin.apply(config)
    assert admin.found(neighbour).acls == layout.acls(neighbour)


def test_a_changed_partition_count_is_refused_with_its_cause(admin: Provisioner) -> None:
    config = new_config()
    admin.apply(config)
    with pytest.raises(SetupError, match=r"has 2 partitions.* asks for 3.* partition number"):
        admin.apply(changed(config, partitions=3))


def test_more_copies_than_brokers_are_refused(admin: Provisioner) -> None:
    with pytest.raises(SetupError, match="replication_factor is 3"):
        admin.apply(new_config(kafka={"replication_factor": 3}))


def test_rotation_replaces_one_principals_secrets(admin: Provisioner) -> None:
    config = new_config()
    old = admin.apply(config)
    assert admin.run(config, "--rotate", "client.default").returncode == 0
    new, broker = read_folder(admin.folder), admin.kafka.bootstrap
    assert [holder for holder in old if old[holder] != new[holder]] == ["client.default"]
    assert old["client.default"]["TURNWIRE_API_KEY"] != new["client.default"]["TURNWIRE_API_KEY"]
    assert visible_topics(KafkaSettings.of(new["client.default"]), broker)
    assert visible_topics(KafkaSettings.of(old["client.default"]), broker) is None


def test_files_that_were_saved_again_on_windows_keep_every_secret(admin: Provisioner) -> None:
    config = new_config()
    issued = admin.apply(config)
    for holder, variables in issued.items():
        lines = [f"{name}={value}\r\n" for name, value in reversed(variables.items())]
        (admin.folder / f"{holder}.env").write_bytes("".join(lines).encode("utf-8-sig"))
    assert admin.apply(config) == issued


def test_a_password_whose_file_is_elsewhere_keeps_working(admin: Provisioner) -> None:
    config = new_config()
    first = provision(config, admin.kafka.superuser)
    second = Reconciliation(config, admin.kafka.superuser, folder=admin.folder)
    assert second.apply() == {}
    assert "`--rotate generator`" in "".join(second.plan.notes)
    assert visible_topics(KafkaSettings.of(first["generator"]), admin.kafka.bootstrap)


def test_a_wrong_admin_password_is_one_line(admin: Provisioner) -> None:
    write_config(admin.project, new_config())
    env = variables_of(admin.kafka.superuser) | {"TURNWIRE_KAFKA_PASSWORD": "mistyped"}
    run = turnwire("provision", cwd=admin.project, env=env)
    assert (run.returncode, run.stderr.count("\n")) == (78, 1)
    assert "Authentication failed" in run.stderr


def test_an_export_as_data_needs_no_broker(tmp_path: Path) -> None:
    config = new_config()
    write_config(tmp_path, config)
    document = json.loads(turnwire("provision", "--export", "--format=json", cwd=tmp_path).stdout)
    assert {Acl(**acl) for acl in document["acls"]} == layout.acls(config)
    assert {topic["replication_factor"] for topic in document["topics"]} == {3}
