"""Records conversations on the core alone, and replays their export on a scripted model."""

import asyncio
from functools import partial
from pathlib import Path

import yaml

from tests.conversation.driver import ADDRESS, Driver, ids
from tests.conversation.driver import call as made
from tests.transfer.files import export_of
from turnwire_generator.conversation import portable
from turnwire_ops.replay.export import replay_export
from turnwire_ops.testing import ScriptedModel
from turnwire_schemas.exports import ConversationLine, EndLine, SetupLine


def turn(driver: Driver, *steps, reply="done", **fields) -> Driver:
    """Record a turn. Each step is a list of calls, whose results are their own arguments."""
    driver.say(**fields)
    for step in steps:
        called = ids(driver.answer(*[made(each.tool, **each.arguments) for each in step]))
        for call_id, each in zip(called, step, strict=True):
            driver.result(call_id, f"result of {each.arguments}")
    driver.reply(reply)
    return driver


class Studio:
    def __init__(self, folder: Path, model: ScriptedModel) -> None:
        self.model = model
        self.file, self.config = folder / "export.jsonl", folder / "turnwire.yaml"

    def export(self, *drivers: Driver) -> None:
        setups = {id: setup for driver in drivers for id, setup in driver.setups.items()}
        lines = [
            *[SetupLine(type="setup", setup=setup) for setup in setups.values()],
            *[
                ConversationLine(
                    type="conversation",
                    conversation_id=f"c{number}",
                    head=portable.head_of(driver.state),
                    entries=[
                        portable.entry_of(*each, partial(driver.image, ADDRESS))
                        for each in driver.everything(ADDRESS)
                    ],
                )
                for number, driver in enumerate(drivers)
            ],
            EndLine(type="end", conversations=len(drivers), setups=len(setups)),
        ]
        self.file.write_bytes(b"".join([export_of()[0], *[line.line() for line in lines]]))

    def configure(self, driver: Driver, *, model=None, **agents) -> None:
        """As the driver is. Each keyword is an agent's changes, or None to leave it out."""
        config = driver.world.config.model_dump(mode="json", exclude_defaults=True)
        config["models"]["m"] |= {"url": self.model.url} | (model or {})
        for name, changes in agents.items():
            config["agents"][name] = config["agents"].get(name, {"model": "m"}) | (changes or {})
            if changes is None:
                del config["agents"][name]
        self.config.write_text(yaml.safe_dump(config, sort_keys=False))

    async def run(self, **options):
        turns = []
        self.totals = await asyncio.to_thread(
            replay_export, self.file, self.config, turns.append, **options
        )
        return turns

    async def replay(self, driver: Driver, *replies, agent=None, **changes):
        self.export(driver)
        self.configure(driver, **changes)
        self.model.says(*replies)
        return await self.run(agent=agent)

    def sent(self, at: int = -1) -> list[str]:
        return [message["content"] for message in self.model.requests[at]["messages"]]

    def offered(self, at: int = -1) -> list[str]:
        return [tool["function"]["name"] for tool in self.model.requests[at].get("tools", [])]
