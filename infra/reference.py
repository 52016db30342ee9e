"""Writes the pages of docs/reference/ that the code already says. Run `make reference`."""

import ast
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast, get_args, get_origin

from cyclopts import App, Parameter
from prometheus_client.metrics import MetricWrapperBase
from pydantic import BaseModel

import turnwire
from turnwire_executor import metrics as executor_metrics
from turnwire_gateway.api import observed as gateway_metrics
from turnwire_gateway.errors import status_of
from turnwire_generator.partitions.gauges import Gauges
from turnwire_generator.telemetry import metrics as generator_metrics
from turnwire_ops import testing
from turnwire_ops.cli import COMMANDS
from turnwire_ops.testing.model import ScriptedModel
from turnwire_ops.testing.turn import Turn
from turnwire_schemas import events, exports, queries
from turnwire_schemas.base import JsonObject
from turnwire_schemas.config import Config, Section
from turnwire_schemas.prompts import Prompts
from turnwire_schemas.requests import REQUEST_TYPES

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- Written by `make reference` from the code's docstrings. Change those. -->"


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    first, *rest = (f"| {' | '.join(row)} |".replace("  ", " ") for row in [head, *cells])
    return "\n".join([first, "|---" * len(head) + "|", *rest])


def anchor_of(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def quoted(names: Iterable[Any]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _type(field: JsonObject, link: Callable[[str], str]) -> str:
    if "$ref" in field:
        return link(field["$ref"].rpartition("/")[2])
    if choices := field.get("anyOf") or field.get("oneOf"):
        named = [_type(choice, link) for choice in choices if choice.get("type") != "null"]
        return " or ".join(dict.fromkeys(named))
    if "enum" in field or "const" in field:
        return quoted(field.get("enum") or [field["const"]])
    if field.get("items"):
        return f"list of {_type(field['items'], link)}"
    for values in (field.get("additionalProperties"), *field.get("patternProperties", {}).values()):
        if isinstance(values, dict) and "$ref" in values:
            return _type(values, link)
    return "time" if field.get("format") == "date-time" else str(field.get("type", "any"))


def _default(name: str, schema: JsonObject) -> str:
    if name in schema.get("required", []):
        return "required"
    default = schema["properties"][name].get("default")
    return "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"


def records(
    models: dict[str, type[BaseModel]],
    *,
    bases: Iterable[type[BaseModel]] = (),
    defaults: bool = True,
) -> Iterator[str]:
    """A section for each model, less the fields of its `bases`, and one for each object in them."""
    titles = {model.__name__: title for title, model in models.items()}
    known, linked = dict[str, JsonObject](), list[str]()

    def link(name: str) -> str:
        if "enum" in known[name]:
            return "string"
        if name not in (*titles, *linked):
            linked.append(name)
        title = titles.get(name, name)
        return f"[{title}](#{anchor_of(title)})"

    def section(title: str, schema: JsonObject, left_out: Iterable[str]) -> Iterator[str]:
        rows = [
            [f"`{name}`", _type(field, link)]
            + ([_default(name, schema)] if defaults else [])
            + [field.get("description", "")]
            for name, field in schema["properties"].items()
            if name not in left_out
        ]
        yield f"## {title}"
        yield schema.get("description", "")
        head = ["Field", "Type", *(["Default"] if defaults else []), "Meaning"]
        yield table(head, rows) if rows else ""

    for title, model in models.items():
        schema = model.model_json_schema()
        known |= schema.get("$defs", {})
        shared = [name for base in bases if issubclass(model, base) for name in base.model_fields]
        yield from section(title, schema, ["type", "checksum", *shared])
    for name in linked:  # It grows as their own fields are written.
        yield from section(name, known[name], ())


def attribute_docs(owner: type) -> dict[str, str]:
    """Python keeps no docstring of an attribute, so they are read from the source."""
    body = cast(ast.ClassDef, ast.parse(inspect.getsource(owner)).body[0]).body
    docs = {}
    for pair in pairwise(body):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                docs[name] = text
    return docs


def _sections(model: type[BaseModel], path: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    """Each section within `model`, under the path of its key."""
    for name, field in model.model_fields.items():
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Section):
                key = path + name + ".NAME" * (get_origin(field.annotation) is dict)
                yield f"`{key}`", inner
                yield from _sections(inner, f"{key}.")


def configuration() -> list[str]:
    return [
        "# Configuration",
        "These are the keys of `turnwire.yaml`, which holds no secrets. Where a key takes a list "
        "of names, one name will do. An editor can complete them from "
        "[`config.schema.json`](../../schemas/config.schema.json).",
        *records({"The top level": Config, **dict(_sections(Config))}),
    ]


def requests() -> list[str]:
    return [
        "# Requests",
        "A request is one JSON object on `<ns>.requests.<client>`, with a `conversation_id` and a "
        "`type`, which is `message` by default. A null field counts as absent, and an integer id "
        "as its digits. Unknown fields are logged and counted. "
        "[`turnwire import`](commands.md#turnwire-import) writes one more type.",
        *records({f"`{name}`": kind for name, kind in REQUEST_TYPES.items() if name != "import"}),
    ]


def published() -> list[str]:
    bases = events.ConversationEvent, events.StepEvent
    kinds = {f"`{name}`": kind for name, kind in events.EVENT_TYPES.items()}
    of_steps = [name for name, kind in kinds.items() if issubclass(kind, events.StepEvent)]
    seq = " ".join(attribute_docs(events.ConversationEvent)["seq"].lower().split())
    causes = attribute_docs(events.ErrorCode)
    errors = {code: events.Error.of(code, causes[code.name]) for code in events.ErrorCode}
    return [
        "# Events and error codes",
        "Each event on `<ns>.events.<client>` has its `type`, `conversation_id`, `request_id`, "
        f"`time` and a `seq`, which {seq} Its headers are `traceparent`, `tracestate` and those "
        "of CloudEvents. Tokens are on `<ns>.tokens.<client>`.",
        f"In a sub-agent, these also have its `agent` and `parent_call_id`: {', '.join(of_steps)}.",
        "## Error codes",
        table(
            ["Code", "Retryable", "HTTP", "Cause"],
            (
                [f"`{code}`", "yes" if each.retryable else "", str(status_of(each)), each.message]
                for code, each in errors.items()
            ),
        ),
        "`Client` and the gateway add [codes that no event has](protocols.md#more-error-codes).",
        *records(kinds | {"`token`": events.Token}, bases=bases, defaults=False),
    ]


def stored() -> list[str]:
    reads: list[type[BaseModel]] = [
        queries.History,
        queries.Conversations,
        queries.Approvals,
        Prompts,
    ]
    lines = {
        f"The line `{get_args(line.model_fields['type'].annotation)[0]}`": line
        for line in get_args(get_args(exports.Line)[0])
    }
    return [
        "# Reads and exports",
        "These are the pages that reads return, and the lines of an "
        "[export](../conversations.md#the-export-format). Every line also has a `checksum`.",
        *records({r.__name__: r for r in reads} | lines, defaults=False),
    ]


def commands() -> list[str]:
    app = App(name="turnwire", default_parameter=Parameter(negative=()))
    for name, command in COMMANDS.items():
        app.command(f"turnwire_ops.commands.{command.target}", name=name)
    # cyclopts forgets `default_parameter` in a subcommand's docs, though not in its help.
    text = re.sub(r", --no-[\w-]+`", "`", app.generate_docs())
    text = re.sub(r"^(\*\*\w+\*\*:\n\n|\* `--dir PATH`: The folder of .*\n)", "", text, flags=re.M)
    extras = ([f"`{name}`", f"`{each.extra}`"] for name, each in COMMANDS.items() if each.extra)
    return [
        "# Commands",
        "A mistake in configuration or credentials prints one line, and exits with code 78. "
        "Every command takes `--env-file`, and those that talk to a running system take `--dir`: "
        "see [how a command finds its credentials](variables.md#commands).",
        table(["Command", "May need the extra"], extras),
        re.sub(r"\n{3,}", "\n\n", text[text.index("\n## turnwire ") :]).strip(),
    ]


def metrics() -> list[str]:
    def declared(module: Any) -> list[list[str]]:
        return [
            [f"`{family.name}{'_total' * (family.type == 'counter')}`", *about(family, metric)]
            for metric in vars(module).values()
            if isinstance(metric, MetricWrapperBase)
            for family in metric.describe()
        ]

    def about(family: Any, labelled: Any) -> list[str]:
        # A metric with no series yet has no public way to give its labels.
        return [family.type, quoted(labelled._labelnames), family.documentation]

    idle: Any = SimpleNamespace(config=SimpleNamespace(executors={}, clients={}), queues={})
    gauges = [[f"`{each.name}`", *about(each, each)] for each in Gauges(idle, {}).collect()]
    head = ["Metric", "Kind", "Labels", "Meaning"]
    return [
        "# Metrics",
        "A generator reports only its own partitions, so sum over generators. It also has the "
        "[GenAI metrics](telemetry.md#genai-metrics).",
        *("## Generator", table(head, declared(generator_metrics) + gauges)),
        *("## Executor", table(head, declared(executor_metrics))),
        *("## Gateway", table(head, declared(gateway_metrics))),
    ]


def _docstring(documented: Any) -> str:
    """Google's sections become lists."""
    text = re.sub(r"\n {8}", " ", inspect.getdoc(documented) or "").replace("Args:\n", "")
    return re.sub(r"^ {4}(\w+):", r"- `\1`:", text, flags=re.M).replace("Raises:", "It raises:")


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for n, p in signature.parameters.items() if n != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def _described(name: str, thing: Any, *, without: Iterable[str] = ()) -> Iterator[str]:
    yield f"## {name}"
    if not inspect.isclass(thing):
        yield from (_call(name, thing), _docstring(thing))
        return
    yield _docstring(thing)
    docs = attribute_docs(thing)
    yield "\n".join(f"- `{f}` {docs.get(f, '')}".strip() for f in inspect.get_annotations(thing))
    for member in vars(thing):
        value = getattr(thing, member, None)
        if member[0] != "_" and member not in without and inspect.isroutine(value):
            yield f"**{_call(member, value)}** {_docstring(value)}".strip()


def python() -> list[str]:
    names = ["tool", "hook", "ToolContext", "FromContext", "Deferred", "Results", "Image"]
    names += ["Client", "TurnError", "NoAnswerError", "make_broker", "read_event"]
    properties = [(n, p) for n, p in vars(Turn).items() if isinstance(p, property)]
    return [
        "# Python",
        "Import these from `turnwire`, as well as events such as `TurnCompleted`, requests such "
        "as `Message`, and errors. `SyncClient` and `SyncResults` have the same methods as "
        "`Client` and `Results`, and block. A turn's `options` are the "
        "[fields of a message](requests.md#message).",
        *(part for name in names for part in _described(name, getattr(turnwire, name))),
        *_described(
            "The `turnwire` fixture", testing.System, without=["running", "erase_unfinished"]
        ),
        f"**{_call('model.says', ScriptedModel.says)}** {_docstring(ScriptedModel.says)}",
        "`model.requests` has the bodies that the model got. A turn has its `events`, and:",
        "\n".join(f"- `{name}` {each.__doc__ or ''}".strip() for name, each in properties),
    ]


def pages() -> dict[str, str]:
    """Each generated file's name and text."""
    written = {
        "configuration.md": configuration(),
        "requests.md": requests(),
        "events.md": published(),
        "stored.md": stored(),
        "commands.md": commands(),
        "metrics.md": metrics(),
        "python.md": python(),
    }
    return {
        name: "\n\n".join(filter(None, [NOTICE, *parts])) + "\n" for name, parts in written.items()
    }


if __name__ == "__main__":
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page)
