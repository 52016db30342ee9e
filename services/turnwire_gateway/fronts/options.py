"""The fields that OpenAI's two APIs have in common."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from turnwire_gateway.errors import RefusalError
from turnwire_schemas.base import Id, JsonObject, Record, unknown
from turnwire_schemas.requests import ClientTool, Sampling

APPROVALS_LABEL = "turnwire"
"""The `server_label` of a request for approval. A tool of the type `mcp` may declare it."""


class ResponseFormat(Record):
    """Chat completions nest the schema in `json_schema`, and Responses do not."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonObject | None = None
    schema_: JsonObject | None = Field(default=None, alias="schema")

    @model_validator(mode="after")
    def _has_its_schema(self) -> Self:
        if self.type == "json_schema" and self.json_schema is None and self.schema_ is None:
            raise ValueError("the type `json_schema` needs the field `json_schema`, or `schema`")
        return self

    @property
    def response_schema(self) -> Any:
        if self.type == "json_schema":
            return self.json_schema.get("schema", {}) if self.json_schema else self.schema_ or {}
        return {"type": "object"} if self.type == "json_object" else None


class Options(Record):
    unsupported: ClassVar[dict[str, tuple[object, ...]]] = {"top_logprobs": (0,), "moderation": ()}
    """What the protocol offers and Turnwire does not, with the values that ask for nothing."""

    model: Id
    """An agent's name."""
    stream: bool = False
    tools: list[JsonObject] = Field(default=[])
    """Functions that the caller runs, beside the agent's own tools."""
    tool_choice: Literal["auto", "none", "required"] | JsonObject = "auto"
    """It is about the caller's tools. The agent may always use its own."""
    parallel_tool_calls: bool = True
    temperature: float | None = None
    top_p: float | None = None
    user: str | None = None
    safety_identifier: str | None = None
    """Stands in for `user`."""
    context: JsonObject | None = None
    """Not OpenAI's: values for `pin` and `FromContext`."""

    @model_validator(mode="before")
    @classmethod
    def _asks_for_nothing_unsupported(cls, fields: Any) -> Any:
        for name in sorted(cls.unsupported.keys() & fields.keys()):
            if fields[name] not in (None, {}, [], *cls.unsupported[name]):
                raise ValueError(f"{name}: Turnwire does not support this. Leave it out.")
        return fields

    @field_validator("tool_choice", mode="before")
    @classmethod
    def _is_a_choice(cls, choice: Any) -> Any:
        if not isinstance(choice, dict) and choice not in ("auto", "none", "required"):
            named = '{"type": "function", "name": …}'
            raise ValueError(f"it takes `auto`, `none`, `required` or {named}")
        return choice

    @property
    def bars_tools(self) -> bool:
        return self.tool_choice == "none"

    def turn_fields(self, max_tokens: int | None, stop: list[str] | None = None) -> JsonObject:
        """These options, as fields of a `Message`."""
        tools, is_required = self._chosen_tools()
        given = {"temperature": self.temperature, "top_p": self.top_p, "max_tokens": max_tokens}
        sampling = Sampling.model_validate(given | {"stop": stop or None})
        return {
            "agent": self.model,
            "client_tools": tools or None,
            "tool_choice": "required" if is_required else "auto",
            "sampling": sampling if sampling.model_dump(exclude_none=True) else None,
            "user": self.user or self.safety_identifier or None,
            "context": self.context,
        }

    def _chosen_tools(self) -> tuple[list[JsonObject], bool]:
        tools = [_function(tool, "tools") for tool in self.tools if not _is_for_approvals(tool)]
        choice = self.tool_choice
        if isinstance(choice, str):
            return [] if choice == "none" else tools, choice == "required"
        is_required, chosen = True, [choice]
        if choice.get("type") == "allowed_tools":
            allowed = _Allowed.model_validate(choice.get("allowed_tools", choice))
            is_required, chosen = allowed.mode == "required", allowed.tools
        names, offered = [_function(each, "tool_choice")["name"] for each in chosen], _names(tools)
        for name in filter(lambda name: name not in offered, names):
            raise RefusalError("invalid_request", f"tool_choice: {unknown('tool', name, offered)}")
        return [tool for tool in tools if tool["name"] in names], is_required


class _Allowed(Record):
    mode: Literal["auto", "required"] = "auto"
    tools: list[JsonObject]


def _is_for_approvals(tool: JsonObject) -> bool:
    return (tool.get("type"), tool.get("server_label")) == ("mcp", APPROVALS_LABEL)


def _names(tools: list[JsonObject]) -> list[str]:
    return [tool["name"] for tool in tools]


def _function(tool: JsonObject, field: str) -> JsonObject:
    """Chat completions nest it in `function`, and Responses do not."""
    if (kind := tool.get("type", "function")) != "function":
        problem = f"Turnwire does not support the type {str(kind)[:50]!r}, only `function`."
        raise RefusalError("invalid_request", f"{field}: {problem}")
    function = tool.get("function", tool)
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise RefusalError("invalid_request", f"{field}: a function needs a `name`.")
    given = {name: function[name] for name in ClientTool.model_fields if function.get(name)}
    return given | {"name": function["name"]}
