"""Finds the tools that a module serves, and refuses a module that would lose one unawares.

A module serves the tools that its own top-level names hold: directly, under decorators, or in
collections. Importing another module never serves that module's tools.
"""

import ast
import inspect
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from turnwire.errors import SetupError
from turnwire.tools import Tool

AnyTool = Tool[..., Any]


def find_tools(
    main: ModuleType, imported: Iterable[ModuleType], declared: list[AnyTool]
) -> list[AnyTool]:
    """`imported` and `declared` are the modules and tools that importing `main` brought in."""
    others = [module for module in imported if module is not main and _is_project(module, main)]
    foreign = {tool for module in others for tool, _ in _held_by(vars(module).values())}
    named = {_unwrap(value) for value in vars(main).values()}
    entries: dict[AnyTool, Any] = {}
    for tool, entry in _held_by(vars(main).values()):
        if tool in foreign and tool not in named:
            raise SetupError(_not_served(tool, main))
        if entries.setdefault(tool, entry) is not entry:
            raise SetupError(
                f"{main.__name__} holds the tool {tool.spec.name!r} both with and without a "
                "decorator, or under two. Keep only the one that calls should go through."
            )
    _refuse_lost_tools(main, others, declared, [*entries])
    return [t if entry is t else replace(t, function=entry) for t, entry in entries.items()]


def _refuse_lost_tools(
    main: ModuleType, others: list[ModuleType], declared: list[AnyTool], served: list[AnyTool]
) -> None:
    reached = {inner for tool in served for inner in _layers(tool)}
    names = {tool.spec.name for tool in reached}
    modules = {module.__name__ for module in (main, *others)}
    if lost := [t for t in declared if t.spec.name not in names and t.__module__ in modules]:
        # To take some names from a module is to leave the rest on purpose.
        whole = {value.__name__ for value in vars(main).values() if type(value) is ModuleType}
        chosen_from = {name for module in others for name in _borrows_from(module)} - whole
        chosen_from |= {*_borrows_from(main), *[tool.__module__ for tool in reached]}
        for tool in lost:
            if tool.__module__ == main.__name__ or tool.__module__ not in chosen_from:
                raise SetupError(_not_served(tool, main))


def _not_served(tool: AnyTool, main: ModuleType) -> str:
    name, home = tool.spec.name, tool.__module__
    namespace = vars(sys.modules.get(home, main))
    variable = next((key for key, value in namespace.items() if _unwrap(value) is tool), None)
    if variable:
        return (
            f"The tool {name!r} of {home} would not be served. To serve it, add `from {home} "
            f"import {variable}` to {main.__name__}. To use other parts of {home} alone, import "
            f"them with `from {home} import ...`."
        )
    return (
        f"The tool {name!r} of {home} would not be served, as no top-level name of {main.__name__} "
        "holds it. Give it a name or a place in a list, move it out of any class, and give each "
        "decorator above `@tool` `functools.wraps`."
    )


def _held_by(values: Iterable[Any], seen: set[int] | None = None) -> Iterator[tuple[AnyTool, Any]]:
    """Each tool, with the outermost decorator around it."""
    seen = set() if seen is None else seen
    for value in list(values):
        if tool := _unwrap(value):
            yield tool, value
        elif (
            issubclass(type(value), list | tuple | set | frozenset | dict) and id(value) not in seen
        ):
            seen.add(id(value))
            yield from _held_by(value.values() if isinstance(value, dict) else value, seen)


def _unwrap(value: Any) -> AnyTool | None:
    """It goes by `type`, as a proxy around a tool passes `isinstance`."""
    if not callable(value):
        return None
    try:
        inner = inspect.unwrap(value, stop=lambda each: type(each) is Tool)
    except Exception:  # A lazy object can raise anything when it is asked for an attribute.
        return None
    return inner if type(inner) is Tool else None


def _layers(tool: AnyTool | None) -> Iterator[AnyTool]:
    """A tool, and those that it is declared on top of."""
    while tool:
        yield tool
        tool = _unwrap(tool.function)


def _is_project(module: ModuleType, main: ModuleType) -> bool:
    """An installed library may have tools of its own, which are no concern of this executor's."""
    if type(module) is not ModuleType or not (file := vars(module).get("__file__")):
        return False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return not is_installed or module.__name__.split(".")[0] == main.__name__.split(".")[0]


def _borrows_from(module: ModuleType) -> Iterator[str]:
    """The modules from which it imports, by name, something other than a tool or a module."""
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            name = resolve_name("." * node.level + (node.module or ""), module.__package__)
            namespace = getattr(sys.modules.get(name), "__dict__", {})
            values = [namespace[each.name] for each in node.names if each.name in namespace]
            if any(not inspect.ismodule(v) and not any(_held_by([v])) for v in values):
                yield name
