"""Completes the description of every route by the same rules, so a new route needs no entry."""

from functools import cache
from importlib.metadata import version

from ag_ui.core import RunAgentInput
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from turnwire_gateway.completions.request import CompletionRequest
from turnwire_gateway.reference import examples, statuses
from turnwire_gateway.responses.request import ResponseRequest
from turnwire_schemas.base import JsonObject
from turnwire_schemas.requests import REQUEST_TYPES, Import

_SCHEMAS = "#/components/schemas/"
_INTRODUCTION = """\
Every route takes `Authorization: Bearer TOKEN`. To try one here, press **Authorize**.

{tokens}

The examples use the agent `librarian`; `GET /v1/models` lists yours. Ids of calls, responses and
images come from earlier answers. What you try here is real: it runs tools, and erases.

An error's body has `error`: `{{code, message, retryable}}`. For a message whose turn failed, it is
the whole `turn.failed` event. Once a stream has begun, an error is its last frame.
"""
_TOKENS = """\
A token is the `TURNWIRE_API_KEY` in its holder's credentials file, which `turnwire provision`
writes. Under `turnwire dev`, take it from `.turnwire/credentials/client.default.env`.
A client's token reaches that client's conversations. An operator's, in `operator.NAME.env`, reads
those of every client, and with the role `approve` also decides on calls."""
_TAGS = {
    "Requests": "Send a message, answer what its turn waits for, and manage the conversation.",
    "Reading": "Conversations, their events, and the calls that wait for a person.",
    "OpenAI-compatible": "Chat completions and Responses, with an agent as the `model`.",
    "AG-UI": "For front ends that speak AG-UI, with the thread as the conversation.",
}


@cache
def document_of(app: FastAPI) -> JsonObject:
    document = get_openapi(
        title="Turnwire",
        version=version("turnwire"),
        description=_INTRODUCTION.format(tokens=_TOKENS),
        routes=app.routes,
        tags=[{"name": name, "description": text} for name, text in _TAGS.items()],
        # It is relative to the document, and so holds under any prefix that a proxy strips.
        servers=[{"url": "."}],
    )
    components = document["components"]
    components["schemas"] |= _bodies() | _ag_ui_input()
    for scheme in components["securitySchemes"].values():
        scheme["description"] = _TOKENS
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _take_summary_from_description(operation)
            _add_examples(operation)
            _add_stream(operation, components["schemas"])
            responses = operation["responses"] | statuses.responses_of(method, path, operation)
            operation["responses"] = dict(sorted(responses.items()))
    return document


def _bodies() -> JsonObject:
    """Routes read their own bodies, so FastAPI has not seen these."""
    requests = [model for model in REQUEST_TYPES.values() if model is not Import]
    _, found = models_json_schema(
        [(model, "validation") for model in (CompletionRequest, ResponseRequest, *requests)],
        ref_template=_SCHEMAS + "{model}",
    )
    schemas: JsonObject = found["$defs"]
    for model in requests:
        schema = schemas[model.__name__]
        del schema["properties"]["type"], schema["properties"]["conversation_id"]
        schema["required"] = [name for name in schema["required"] if name in schema["properties"]]
    return schemas


def _ag_ui_input() -> JsonObject:
    """Its parts get a prefix, since some have the names of Turnwire's."""
    schema = RunAgentInput.model_json_schema(ref_template=_SCHEMAS + "AgUi{model}")
    parts = {f"AgUi{name}": part for name, part in schema.pop("$defs").items()}
    return {RunAgentInput.__name__: schema, **parts}


def _take_summary_from_description(operation: JsonObject) -> None:
    text: str = operation.get("description") or operation["summary"]
    first, _, rest = text.partition("\n\n")
    operation |= {"summary": " ".join(first.replace("`", "").split()), "description": rest}


def _add_examples(operation: JsonObject) -> None:
    body = _body_of(operation)
    in_the_path = examples.IN_A_PATH | examples.IN_THE_PATH_OF.get(body, {})
    for parameter in operation["parameters"]:
        if parameter["in"] == "path" and parameter["name"] in in_the_path:
            parameter["example"] = in_the_path[parameter["name"]]
    if body:
        operation["requestBody"]["content"]["application/json"]["examples"] = {
            title.lower().replace(" ", "_"): {"summary": title, "value": value}
            for title, value in examples.BODIES[body].items()
        }


def _add_stream(operation: JsonObject, schemas: JsonObject) -> None:
    """Whatever takes `stream` can also answer with server-sent events."""
    fields = schemas[body]["properties"] if (body := _body_of(operation)) else {}
    if "stream" in (*fields, *(parameter["name"] for parameter in operation["parameters"])):
        operation["responses"]["200"]["content"]["text/event-stream"] = {}


def _body_of(operation: JsonObject) -> str:
    """The name of its body's schema, if it takes one."""
    match operation:
        case {"requestBody": {"content": {"application/json": {"schema": {"$ref": str(target)}}}}}:
            return target.removeprefix(_SCHEMAS)
    return ""
