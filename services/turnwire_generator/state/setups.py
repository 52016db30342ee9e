"""How a setup is laid out in slots. Each tool has its own, as all may not fit in one record."""

from collections.abc import Callable

import msgspec

from turnwire_schemas.history import Setup, short_digest


def slot_of(setup_id: str) -> str:
    return f"setup.{setup_id}"


def encode(setup: Setup) -> dict[str, bytes]:
    tools = [tool.encode() for tool in setup.tools]
    slots = {f"tool.{short_digest(tool)}": tool for tool in tools}
    fields = setup.model_dump(exclude={"tools"}) | {"tools": [*slots]}
    return slots | {slot_of(setup.id): msgspec.json.encode(fields)}


def decode(setup_id: str, read: Callable[[str], bytes | None]) -> Setup | None:
    if (stored := read(slot_of(setup_id))) is None:
        return None
    fields = msgspec.json.decode(stored)
    pieces = filter(None, [read(slot_of(each)) for each in fields.get("tools_in", ())])
    slots = [slot for each in (fields, *map(msgspec.json.decode, pieces)) for slot in each["tools"]]
    tools = [msgspec.json.decode(read(slot) or b"") for slot in slots]
    return Setup.model_validate(fields | {"tools": tools})
