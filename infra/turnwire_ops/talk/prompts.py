"""Prints what a model was sent, for `turnwire inspect --prompt`."""

import json
import re
import textwrap
from collections.abc import Iterator

from rich.text import Text

from turnwire import Client, KafkaSettings, TurnError
from turnwire_ops.terminal import err, line, out, plain
from turnwire_schemas.base import JsonObject
from turnwire_schemas.prompts import Prompts, SentPrompt
from turnwire_schemas.queries import NOT_FOUND

_STATES = {"answered": "", "open": ", not answered yet", "failed": ", where its turn ended"}
_IMAGE = re.compile(r"([A-Za-z0-9+/]{32})[A-Za-z0-9+/]{1000,}=*")
_PLACE = re.compile(r"[1-9][0-9]{0,9}")


async def print_prompts(
    settings: KafkaSettings, conversation_id: str, turn: str | None, *, as_json: bool
) -> int:
    """Return the exit code, which is 1 unless all of the turn's prompts were printed."""
    try:
        async with Client(settings) as client:
            found = await _read(client, conversation_id, turn)
    except TurnError as error:
        err.print(line(error.error.message))
        return 1
    for prompt in found.prompts:
        if as_json:
            print(prompt.model_dump_json(ensure_ascii=True))
        else:
            out.print(Text("\n").join(lines_of(prompt)), end="\n\n")
    if problem := found.lacks or (not found.prompts and "No step of this turn reached a model."):
        err.print(line(problem))
    return 1 if problem else 0


async def _read(client: Client, conversation_id: str, turn: str | None) -> Prompts:
    """A request id goes first, as it may be a number too."""
    try:
        return await client.prompts(conversation_id, request_id=turn)
    except TurnError as error:
        if not (turn and _PLACE.fullmatch(turn) and error.error.code == NOT_FOUND):
            raise
        return await client.prompts(conversation_id, turn=int(turn))


def lines_of(prompt: SentPrompt) -> Iterator[Text]:
    who = f"{prompt.agent} (version {prompt.agent_version})"
    whose = f" for {prompt.parent_call_id}" if prompt.parent_call_id else ""
    state = _STATES[prompt.state]
    yield line(f"Step {prompt.step} of {who}{whose}, on {prompt.model}{state}", "bold")
    rest = dict(prompt.request)
    messages, tools = rest.pop("messages"), rest.pop("tools", None)
    yield from _part("settings", [_compact(rest)])
    if tools:
        yield from _part("tools", [*map(_compact, tools)])
    for message in messages:
        yield from _message(dict(message))


def _message(fields: JsonObject) -> Iterator[Text]:
    role, content = fields.pop("role"), fields.pop("content", None)
    texts = [content if isinstance(content, str) else _brief(content)] if content else []
    yield from _part(role, [*texts, *(f"{name}: {_brief(v)}" for name, v in fields.items())])


def _part(name: str, texts: list[str]) -> Iterator[Text]:
    """Every line is indented, so that no text can pass for another message."""
    yield line(f"  {name}", "cyan")
    yield from (plain(textwrap.indent(plain(text).plain, "    ", bool)) for text in texts)


def _brief(value: object) -> str:
    """An image's data would fill the screen. `--json` has it."""
    return _IMAGE.sub(lambda found: f"{found[1]}… ({len(found[0])} characters)", _compact(value))


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
