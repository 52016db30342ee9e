"""The arguments that Turnwire fills in, and that the model never sees."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, get_args, get_origin

from pydantic import GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from turnwire.tools.schemas import ToolSchema
from turnwire_schemas.base import JsonObject
from turnwire_schemas.calls import HookSource


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Given to any argument of this type. The model never sees it."""

    call_id: str
    """Unique to the call, and the same for each retry: use it as an idempotency key."""
    conversation_id: str = ""
    client: str = ""
    context: JsonObject = field(default_factory=dict)
    """The fields of the request's `context` that the operator grants this executor."""
    resources: Any = None
    """What the module's `lifespan` yielded."""
    handle: str = ""
    """Names this call to `Results`, if the tool returns `Deferred`. It reveals no conversation."""
    source: HookSource | None = None
    """For a hook, what its text is: `message`, `history`, `result`, `note` or `reply`."""

    def progress(self, note: str) -> None:
        """Tell the client how far the call is, from any thread. It never waits or raises.

        At most one note a second is sent: the latest. In a hook, or outside an executor, none is.
        """


@dataclass(frozen=True, slots=True)
class FromContext:
    """In `Annotated`, hides an argument from the model and fills it from the request's context."""

    field: str | None = None
    """The context's field. By default, the argument's name."""

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        """A marked argument is left out of a tool's schema, so this marks a field within one."""
        if isinstance(getattr(handler, "generate_json_schema", None), ToolSchema):
            raise TypeError(
                "`FromContext` is on a field of one of its arguments, which the model would "
                "write. Make that field an argument of the function"
            )
        return handler(schema)


def is_tool_context(hint: Any) -> bool:
    return any(part is ToolContext for part in _parts(hint))


def context_field(name: str, hint: Any) -> str | None:
    """The field of the request's context that fills an argument, if one does."""
    for part in _parts(hint):
        if part is FromContext or isinstance(part, FromContext):
            return (isinstance(part, FromContext) and part.field) or name
    return None


def _parts(hint: Any, aliases: tuple[Any, ...] = ()) -> Iterator[Any]:
    """A marker may sit anywhere, as in `Annotated[str, FromContext()] | None` or in an alias."""
    yield hint
    for part in get_args(hint):
        yield from _parts(part, aliases)
    alias = get_origin(hint) or hint
    if type(alias).__name__ == "TypeAliasType" and alias not in aliases:
        yield from _parts(alias.__value__, (*aliases, alias))
