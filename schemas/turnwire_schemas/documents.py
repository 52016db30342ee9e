"""Writes the JSON Schemas and the AsyncAPI document: `python -m turnwire_schemas.documents DIR`."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from turnwire_schemas import queries as q
from turnwire_schemas.base import JsonObject, Record
from turnwire_schemas.calls import Call, Catalog, Claim, Report, Result, Withdrawal
from turnwire_schemas.config import Config
from turnwire_schemas.dead_letters import DeadLetter
from turnwire_schemas.events import Event, Token
from turnwire_schemas.exports import Line
from turnwire_schemas.names import Names
from turnwire_schemas.prompts import Prompts, PromptsQuery
from turnwire_schemas.requests import Request


class Query(q.QueryRecord):
    """A read. Its answer is on the answers topic."""

    query: (
        q.HistoryQuery
        | q.ImageQuery
        | q.ListQuery
        | q.ApprovalsQuery
        | q.StandingQuery
        | PromptsQuery
    )  # type: ignore[assignment]


class Answer(
    q.QueryAnswer[q.History | q.StoredImage | q.ListPart | q.ApprovalsPart | q.Standing | Prompts]
):
    """It has a `page`, of the kind that its query asks for, or an `error`."""


class _Channel(NamedTuple):
    address: str
    records: Any
    action: str
    """From the generator's side. Empty if it has no part in it."""
    description: str

    @property
    def kinds(self) -> tuple[type[Record], ...]:
        return get_args(self.records) or (self.records,)

    @property
    def mode(self) -> JsonSchemaMode:
        return "serialization" if self.action == "send" else "validation"


_names = Names("{namespace}")
_CHANNELS = {
    "request": _Channel(
        _names.requests("{client}"),
        Request | Query,
        "receive",
        "Key by conversation id to keep the order.",
    ),
    "event": _Channel(
        _names.events("{client}"),
        Event,
        "send",
        "Keyed by conversation id. Read with isolation.level=read_committed, and ignore unknown "
        "fields and types.",
    ),
    "token": _Channel(_names.tokens("{client}"), Token, "send", "Keyed by conversation id."),
    "answer": _Channel(
        _names.answers("{client}"),
        Answer,
        "send",
        "Keyed by the query's id. A large one comes in pieces, each with a `piece` header.",
    ),
    "call": _Channel(
        _names.calls("{executor}"),
        Call | Withdrawal,
        "send",
        "Keyed by call id. Read with isolation.level=read_committed.",
    ),
    "result": _Channel(
        _names.results("{executor}"),
        Result | Report,
        "receive",
        "On the partition that the call names.",
    ),
    "catalog": _Channel(_names.catalog("{executor}"), Catalog, "receive", "Compacted."),
    "claim": _Channel(_names.claims("{executor}"), Claim, "", "On its call's partition."),
    "dead-letter": _Channel(_names.dead_letters, DeadLetter, "send", "Read by `admin`."),
}
_PARAMETERS = {
    "namespace": {"description": "The configured namespace.", "default": "turnwire"},
    "client": {"description": "A name under `clients`."},
    "executor": {"description": "A name under `executors`."},
}
_EVENT_HEADERS = [
    "traceparent",
    "tracestate",
    "ce_specversion",
    "ce_id",
    "ce_source",
    "ce_type",
    "content-type",
]


def documents() -> dict[str, str]:
    """Each generated file's name and text."""
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    files = {
        f"{name}.schema.json": draft | TypeAdapter(channel.records).json_schema(mode=channel.mode)
        for name, channel in _CHANNELS.items()
    }
    files["config.schema.json"] = draft | Config.model_json_schema()
    files["export.schema.json"] = draft | TypeAdapter(Line).json_schema()
    files["asyncapi.json"] = _asyncapi()
    return {name: json.dumps(document, indent=2) + "\n" for name, document in files.items()}


def _asyncapi() -> JsonObject:
    references, definitions = models_json_schema(
        [(kind, channel.mode) for channel in _CHANNELS.values() for kind in channel.kinds],
        ref_template="#/components/schemas/{model}",
    )
    headers = {
        "type": "object",
        "properties": {name: {"type": "string"} for name in _EVENT_HEADERS},
    }
    channels = {
        name: {
            "address": channel.address,
            "description": channel.description,
            "parameters": {k: v for k, v in _PARAMETERS.items() if f"{{{k}}}" in channel.address},
            "messages": {
                kind.__name__: {"payload": references[kind, channel.mode]}
                | ({"headers": headers} if name == "event" else {})
                for kind in channel.kinds
            },
        }
        for name, channel in _CHANNELS.items()
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Turnwire", "version": "1", "description": "As the generator sees it."},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": {
            name: {"action": channel.action, "channel": {"$ref": f"#/channels/{name}"}}
            for name, channel in _CHANNELS.items()
            if channel.action
        },
        "components": {"schemas": definitions["$defs"]},
    }


if __name__ == "__main__":
    for file_name, text in documents().items():
        Path(sys.argv[1], file_name).write_text(text)
