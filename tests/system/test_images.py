"""Images from an executor and from a webhook, on real Kafka."""

import pytest

from tests.rig.pictures import RED, picture, url_of, urls_in
from tests.rig.services import Rig
from turnwire import Image, Results
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.testing import ScriptedModel, call
from turnwire_schemas.limits import MIB

pytestmark = pytest.mark.kafka


async def test_a_tools_image_reaches_the_model_unless_it_is_too_large(kafka, tmp_path):
    async with ScriptedModel() as model:
        with Rig(kafka, tmp_path, model.url) as rig:
            rig.executor(serves=("--module", "tests.system.picture_tools")), rig.generator()
            for service in rig.services:
                await service.ready()
            webhook = Results(KafkaSettings.of(rig.credentials["executor.kit"]), "kit")
            snaps = [call("snap", padding=size) for size in (2 * MIB, 20 * MIB)]
            model.says(snaps, call("order"), "Done.")
            results = []
            async with rig.client() as client, webhook:
                async for item in client.stream("Look.", tokens=False):
                    if item.type == "tool.deferred":
                        await webhook.finish(item.note, Image(picture()))
                    elif item.type == "tool.finished":
                        results.append((item.status, "too large" in item.content))
    assert sorted(results) == [("ok", False), ("ok", False), ("ok", True)]
    assert urls_in(model.requests[-1]) == [url_of(picture() + bytes(2 * MIB)), RED]
