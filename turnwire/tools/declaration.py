"""`@tool` and `@hook`: turn a function into something that an executor can announce and run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar, overload

from pydantic import ValidationError
from pydantic_core import SchemaError

from turnwire.errors import SetupError
from turnwire.tools.callables import is_async, look_through
from turnwire.tools.context import ToolContext
from turnwire.tools.signatures import Signature
from turnwire_schemas.base import JsonObject, explain
from turnwire_schemas.calls import DEFAULT_TIMEOUT_S, HOOK_TIMEOUT_S, Effect, HookSpec, ToolSpec
from turnwire_schemas.validation import Validator

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
Kind = Literal["tool", "hook"]

_LOOKS = ("__module__", "__name__", "__qualname__", "__doc__", "__annotations__")
_KIND = ("__code__", "__defaults__", "__kwdefaults__")
"""With these, `inspect.iscoroutinefunction` sees through an object."""
_collectors: list[list["Tool[..., Any]"]] = []


@dataclass(frozen=True, eq=False)
class Tool(Generic[P, R]):
    """A function with its declaration. Calling it calls the function."""

    function: Callable[P, R]
    spec: ToolSpec
    validator: Validator
    bind: Callable[[JsonObject, ToolContext], dict[str, Any]]
    """Turns a call's JSON into the function's arguments by name, or raises `ValueError`."""
    max_concurrency: int
    is_method: bool = False
    """It has yet to be bound to an instance."""
    positional: tuple[str, ...] = ()
    """The arguments to pass by position. The last is spread if its name starts with `*`."""
    kind: Kind = "tool"
    """A hook is found, bound and limited like a tool. Its first argument takes the text."""

    def __post_init__(self) -> None:
        """Look like the function to a decorator above `@tool`."""
        for name in (*_LOOKS, *_KIND):
            # Since Python 3.14, reading the annotations resolves them.
            with suppress(AttributeError, NameError):
                vars(self)[name] = getattr(self.function, name)
        if isinstance(self.function, partial) or "__name__" not in vars(self):
            inner = look_through(self.function)
            vars(self).update(__name__=inner.name, __doc__=inner.doc)
            vars(self).update(__module__=inner.function.__module__)
        vars(self)["__wrapped__"] = self.function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "Tool[Q, R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, it is bound to the object that it is read from."""
        if not self.is_method or (instance is None and not isinstance(self.function, classmethod)):
            return self
        return replace(self, function=self.function.__get__(instance, owner), is_method=False)

    def run(self, arguments: dict[str, Any]) -> R:
        """Call the function with what `bind` gave."""
        function: Callable[..., R] = self.function
        named, placed = dict(arguments), list[Any]()
        for name in self.positional:
            placed += named.pop(name[1:]) if name.startswith("*") else [named.pop(name)]
        return function(*placed, **named)


@contextmanager
def collecting() -> Iterator[list[Tool[..., Any]]]:
    """List the tools declared meanwhile, so that an executor can tell if it would leave one out."""
    _collectors.append([])
    try:
        yield _collectors[-1]
    finally:
        _collectors.pop()


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    read_only: bool = ...,
    idempotent: bool = ...,
    approval: bool | None = ...,
    timeout_s: float = ...,
    max_concurrency: int | None = ...,
    parameters: JsonObject | None = ...,
    name: str | None = ...,
    description: str | None = ...,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[P, R] | None = None,
    /,
    *,
    read_only: bool = False,
    idempotent: bool = False,
    approval: bool | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    max_concurrency: int | None = None,
    parameters: JsonObject | None = None,
    name: str | None = None,
    description: str | None = None,
) -> Tool[P, R] | Callable[[Callable[P, R]], Tool[P, R]]:
    """Declare a tool. With no options it has side effects: it needs approval, and never runs twice.

    The schema comes from the signature and the docstring, where a `(choices: [...])`
    note limits an argument's values. A plain function runs on a thread. A result that is not a
    string is sent as JSON.

    Args:
        function: A function, method, partial or callable object, if there are no options.
        read_only: It changes nothing, so it needs no approval and is retried.
        idempotent: It is retried, so it can run twice. Deduplicate on `ctx.call_id`.
        approval: Whether a person must approve each call. By default, unless it is read-only.
        timeout_s: The time from dispatch to result, with queueing and retries.
        max_concurrency: Calls at once in each replica: by default 1024, or 64 on threads.
        parameters: A JSON Schema to use in place of the one from the signature.
        name: What the model calls it. By default, the function's name.
        description: What the model reads. By default, the docstring's text.

    Raises:
        SetupError: The function or an option cannot make a tool.
    """
    effect: Effect = "read_only" if read_only else "idempotent" if idempotent else "side_effect"
    options = {
        "effect": effect,
        "needs_approval": not read_only if approval is None else approval,
        "timeout_s": timeout_s,
        **({"description": description} if description else {}),
    }

    def mark(function: Callable[P, R]) -> Tool[P, R]:
        return _declare(function, "tool", name, max_concurrency, parameters, options)

    return mark if function is None else mark(function)


@overload
def hook(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def hook(
    *, timeout_s: float = ..., max_concurrency: int | None = ..., name: str | None = ...
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def hook(
    function: Callable[P, R] | None = None,
    /,
    *,
    timeout_s: float = HOOK_TIMEOUT_S,
    max_concurrency: int | None = None,
    name: str | None = None,
) -> Tool[P, R] | Callable[[Callable[P, R]], Tool[P, R]]:
    """Declare a hook, which an agent's `hooks` can run on messages, results and replies.

    The function takes a text, and may take a `ToolContext`. It returns the new text, or None to
    keep it, and raises `ToolError` to refuse it. If it fails, the text does not pass. Like a
    read-only tool, it can run twice, and a plain function runs on a thread. No model sees it.

    Args:
        function: A function, method, partial or callable object, if there are no options.
        timeout_s: The time from dispatch to verdict, with queueing and retries.
        max_concurrency: Calls at once in each replica: by default 1024, or 64 on threads.
        name: What the configuration calls it. By default, the function's name.

    Raises:
        SetupError: The function or an option cannot make a hook.
    """
    options = {"effect": "read_only", "needs_approval": False, "timeout_s": timeout_s}

    def mark(function: Callable[P, R]) -> Tool[P, R]:
        return _declare(function, "hook", name, max_concurrency, None, options)

    return mark if function is None else mark(function)


def _declare(
    function: Callable[P, R],
    kind: Kind,
    name: str | None,
    max_concurrency: int | None,
    parameters: JsonObject | None,
    options: JsonObject,
) -> Tool[P, R]:
    """`options` are fields of its `ToolSpec`."""
    known_as = name or getattr(function, "__name__", type(function).__name__)
    try:
        if max_concurrency is not None and max_concurrency < 1:
            raise ValueError("max_concurrency must be at least 1")
        if type(function) is Tool and function.kind != kind:
            raise ValueError(f"it is a {function.kind}, and cannot be both")
        target = look_through(function)
        known_as = name or target.name
        if known_as == "<lambda>":
            raise ValueError(f"a lambda has no name. Give it one with `{kind}(name=...)`")
        signature = Signature(target.given(1) if target.is_method else target, parameters)
        found: JsonObject = {
            "name": known_as,
            "description": signature.description,
            "parameters": signature.schema,
            "required_context": signature.required_context,
        }
        spec = ToolSpec(**found | options)
        if kind == "hook":
            _check_hook(spec)
        validator = Validator(spec.parameters)
    except (ValueError, TypeError, NameError, RuntimeError, SchemaError, Warning) as error:
        problem = explain(error) if isinstance(error, ValidationError) else error
        raise SetupError(f"{kind.title()} {known_as!r}: {problem}") from None
    declared = Tool(
        function,
        spec,
        validator,
        signature.bind,
        max_concurrency or (1024 if is_async(function) else 64),
        target.is_method,
        signature.positional,
        kind,
    )
    for collector in _collectors:
        collector.append(declared)
    return declared


def _check_hook(spec: ToolSpec) -> None:
    HookSpec(name=spec.name, timeout_s=spec.timeout_s)
    if not (arguments := spec.parameters["properties"]):
        raise TypeError("it needs an argument for the text")
    first = next(iter(arguments))
    if arguments[first].get("type", "string") != "string":
        raise TypeError(f"its first argument, {first!r}, gets the text, so its type must be `str`")
    if others := [name for name in spec.parameters.get("required", []) if name != first]:
        raise TypeError(
            f"nothing would fill {others[0]!r}. Give it a default, or the type `ToolContext`"
        )
