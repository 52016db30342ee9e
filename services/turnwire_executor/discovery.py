"""Finds the tools that a module serves, or one name in it.

A module serves the tools that its own top-level names hold: directly, under decorators, in
collections, or as an object's methods. Importing another module never serves that module's tools.
Only what is named as `module:name` is served without `@tool`, and then it needs approval.
"""

import inspect
import sys
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partialmethod, reduce
from pathlib import Path
from types import MethodType, ModuleType
from typing import Any

from turnwire.errors import SetupError
from turnwire.tools import Tool, tool
from turnwire.tools.callables import is_defined_in_class
from turnwire_schemas.base import unknown

AnyTool = Tool[..., Any]

_COLLECTIONS = (list, tuple, set, frozenset, dict)
_METHODS = (staticmethod, classmethod, partialmethod)


def module_tools(module: ModuleType) -> list[AnyTool]:
    own = [
        value
        for value in vars(module).values()
        if not issubclass(type(value), type) or value.__module__ == module.__name__
    ]
    found: dict[Hashable, tuple[AnyTool, Any]] = {}
    for each, entry in held_by(own):
        _, first = found.setdefault((id(each.spec), id(_owner(entry))), (each, entry))
        if _unbound(first) is not _unbound(entry):
            raise SetupError(
                f"{module.__name__} holds the {each.kind} {each.spec.name!r} both with and without "
                "a decorator, or under two. Keep only the one that calls should go through."
            )
    return [_through(*pair) for pair in found.values()]


def named_tools(module: ModuleType, name: str) -> list[AnyTool]:
    """The tools of `module:name`, where the name may have dots."""

    def attribute(holder: Any, part: str) -> Any:
        if not hasattr(holder, part):
            public = [each for each in dir(holder) if not each.startswith("_")]
            raise SetupError(f"{module.__name__}:{name}: {unknown('name', part, public)}")
        return getattr(holder, part)

    value = reduce(attribute, name.split("."), module)
    source = f"{module.__name__}:{name}"
    tools = list(_declare(value, name.rpartition(".")[2], source))
    if unbound := next((each.spec.name for each in tools if each.is_method), None):
        raise SetupError(f"{source}: {unbound!r} is a method. Name it on an instance of its class.")
    return tools


def _declare(value: Any, name: str | None, source: str) -> Iterator[AnyTool]:
    if declared := unwrap(value):
        yield _through(declared, value)
    elif marked := list(members(value)):
        yield from (_through(*pair) for pair in marked)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _declare(item, str(key), source)
    elif isinstance(value, _COLLECTIONS):
        for item in value:
            yield from _declare(item, None, source)
    elif isinstance(value, type):
        raise SetupError(f"{source}: {value.__name__} is a class. Name an instance of it.")
    elif hasattr(value, "tool_call_schema"):
        raise SetupError(f"{source} holds a LangChain tool. Wrap it, as docs/tools.md shows.")
    elif callable(value):
        yield tool(name=name)(value)
    elif methods := _public_methods(type(value), source.partition(":")[0]):
        yield from (tool(name=each)(getattr(value, each)) for each in methods)
    else:
        kind = type(value).__name__
        raise SetupError(f"{source}: this {kind} is not a function, and has no method to serve.")


def _public_methods(kind: type, main: str) -> list[str]:
    """Those that it inherits from another library, such as pydantic, are not what it is for."""
    package = kind.__module__.partition(".")[0]
    return [
        name
        for name, (owner, value) in _attributes(kind).items()
        if not name.startswith("_")
        and (isinstance(value, _METHODS) or (callable(value) and not isinstance(value, type)))
        and (home := sys.modules.get(owner.__module__))
        and owner.__module__.partition(".")[0] not in sys.stdlib_module_names
        and (is_project(home, main) or is_project(home, package))
    ]


def held_by(values: Iterable[Any], seen: set[int] | None = None) -> Iterator[tuple[AnyTool, Any]]:
    """Each tool, with the outermost decorator around it."""
    seen = set() if seen is None else seen
    for value in list(values):
        if found := unwrap(value):
            if not found.is_method or inspect.ismethod(value):
                yield found, value
            continue
        yield from members(value)
        if issubclass(type(value), _COLLECTIONS) and id(value) not in seen:
            seen.add(id(value))
            yield from held_by(value.values() if isinstance(value, dict) else value, seen)


def members(holder: Any) -> Iterator[tuple[AnyTool, Any]]:
    """The marked methods of an object, or those of a class that need no instance."""
    is_class = issubclass(type(holder), type)
    kind: type = holder if is_class else type(holder)
    for name, found in _marked(kind).items():
        entry = getattr(holder, name)
        if not (is_class and found.is_method and _owner(entry) is None):
            yield found, entry


@lru_cache(maxsize=256)
def _marked(kind: type) -> dict[str, AnyTool]:
    """A class that only refers to a function's tool does not serve it."""
    return {
        name: found
        for name, (_, value) in _attributes(kind).items()
        if (found := unwrap(value.__func__ if type(value) is classmethod else value))
        and is_defined_in_class(found)
    }


def _attributes(kind: type) -> dict[str, tuple[type, Any]]:
    """With the class that defines each. Reading them so runs no property."""
    owners = reversed(kind.__mro__[:-1])
    return {name: (owner, value) for owner in owners for name, value in vars(owner).items()}


def identity(served: AnyTool) -> Hashable:
    """Equal for a tool that is reached twice, though each look at a method gives a new object."""
    function = served.function
    return served.kind, served.spec.name, id(_unbound(function)), id(_owner(function))


def _owner(entry: Any) -> Any:
    function = entry.function if type(entry) is Tool else entry
    return function.__self__ if inspect.ismethod(function) else None


def _unbound(entry: Any) -> Any:
    function = entry.function if type(entry) is Tool else entry
    return function.__func__ if inspect.ismethod(function) else function


def _through(declared: AnyTool, entry: Any) -> AnyTool:
    if type(entry) is Tool:
        return entry
    return replace(declared, function=entry, is_method=declared.is_method and _owner(entry) is None)


def unwrap(value: Any) -> AnyTool | None:
    """It goes by `type`, as a proxy around a tool passes `isinstance`."""
    if not callable(value):
        return None
    try:
        start = value.__func__ if type(value) is MethodType else value
        inner = inspect.unwrap(start, stop=lambda each: type(each) is Tool)
    except Exception:  # A lazy object can raise anything when it is asked for an attribute.
        return None
    return inner if type(inner) is Tool else None


def is_project(module: ModuleType, main: str) -> bool:
    """An installed library may have tools of its own, which are no concern of this executor's."""
    if type(module) is not ModuleType or not (file := vars(module).get("__file__")):
        return False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return not is_installed or module.__name__.split(".")[0] == main.split(".")[0]
