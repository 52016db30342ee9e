"""A real Prometheus scrapes the local stack, and answers every query that is shipped."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import aiohttp
import pytest
import yaml

from tests.deploy.programs import REPOSITORY, from_conda_forge
from tests.deploy.system import (
    DELEGATE,
    HAND_OVER,
    ORDER,
    PAY,
    RENEW,
    System,
    desk_config,
    eventually,
    get,
    running,
)
from turnwire import KafkaSettings, Results
from turnwire_ops.local.ports import LOOPBACK, free_port
from turnwire_ops.local.process import Process
from turnwire_ops.testing import ScriptedModel

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(400)]

INFRA = REPOSITORY / "infra"
BROKEN_CALL = "<|tool_call_start|>[renew_loan(loan_id=]<|tool_call_end|>"


@pytest.fixture(scope="module")
async def system(
    model: ScriptedModel, tmp_path_factory: pytest.TempPathFactory
) -> AsyncIterator[System]:
    async with running(desk_config(model), tmp_path_factory.mktemp("stack"), {}) as system:
        yield system


@pytest.fixture(scope="module")
async def prometheus(
    system: System, tmp_path_factory: pytest.TempPathFactory
) -> AsyncIterator[str]:
    folder, address = tmp_path_factory.mktemp("prometheus"), f"{LOOPBACK}:{free_port()}"
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(INFRA / "prometheus/alerts.yml")],
        "scrape_configs": [
            {
                "job_name": f"turnwire-{replica.role}",
                "static_configs": [{"targets": [replica.url.removeprefix("http://")]}],
            }
            for replica in system.stack.replicas
        ],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    program = from_conda_forge("prometheus", "2.34.0") / "prometheus"
    command = [str(program), f"--web.listen-address={address}"]
    process = Process(command, env={}, cwd=folder, log=folder / "prometheus.log")
    process.start()
    try:
        await eventually(lambda: get(f"http://{address}/-/ready"))
        yield f"http://{address}"
    finally:
        process.kill()


async def query(prometheus: str, expression: str) -> list[dict[str, Any]]:
    answer = json.loads(await get(f"{prometheus}/api/v1/query", query=expression))
    return [sample for sample in answer["data"]["result"] if sample["value"][1] != "NaN"]


def shipped_queries() -> list[str]:
    """The dashboard's, the alerts' without their thresholds, and KEDA's for the test's executor."""
    panels = json.loads((INFRA / "grafana/turnwire.json").read_text())["panels"]
    rules = yaml.safe_load((INFRA / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    scalers = [yaml.safe_load(f.read_text()) for f in INFRA.glob("kubernetes/**/scaling.yaml")]
    drawn = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    scaled = [scaler["spec"]["triggers"][0]["metadata"]["query"] for scaler in scalers]
    return [
        *(re.sub(r"\$__\w+", "5m", expression) for expression in drawn),
        *(re.sub(r"(<|>|==) [\d.]+$", "", rule["expr"].strip()) for rule in rules),
        *(re.sub(r'executor="\w+"', 'executor="desk"', expression) for expression in scaled),
    ]


async def make_every_kind_of_traffic(system: System, model: ScriptedModel) -> None:
    model.says(BROKEN_CALL, RENEW, PAY, "Renewed, but perhaps not paid.")
    conversation = await system.send("Renew it and pay.", stream=True)
    await system.approve(conversation)
    await system.ending(conversation)
    await system.ending(await system.send("The model has no reply left, so this fails."))
    model.says(DELEGATE, ORDER, "Ordered.", HAND_OVER, "It is ordered.")
    await system.ending(await system.send("Order it.", agent="porter"))
    model.says("Hello.")
    await system.ending(await system.send("Hello.", agent="stand-in"))
    async with Results(KafkaSettings.of(system.stack.credentials["executor.desk"]), "desk") as late:
        await late.finish(f"{'0' * 32}.0", "For no call.")
    with suppress(aiohttp.ClientResponseError):
        await get(f"{system.replica('gateway').url}/v1/models")


async def test_prometheus_scrapes_every_service(prometheus: str):
    async def look() -> None:
        jobs = {sample["metric"]["job"] for sample in await query(prometheus, "up == 1")}
        assert jobs == {"turnwire-generator", "turnwire-executor.desk", "turnwire-gateway"}

    await eventually(look)


async def test_the_very_first_unknown_outcome_fires_its_alert(
    prometheus: str, system: System, model: ScriptedModel
):
    firing = 'ALERTS{alertname="TurnwireOutcomeUnknown", alertstate="firing", tool="pay_fine"}'

    async def look() -> None:
        assert await query(prometheus, firing)

    assert not await query(prometheus, firing)
    model.says(PAY, "It may have been paid.")
    await system.ending(await system.send("Pay my fine."))
    await eventually(look)


async def test_every_query_of_the_dashboard_the_alerts_and_keda_returns_data(
    prometheus: str, system: System, model: ScriptedModel
):
    async def look() -> None:
        await make_every_kind_of_traffic(system, model)
        assert [each for each in shipped_queries() if not await query(prometheus, each)] == []

    await eventually(look)
