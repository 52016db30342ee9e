"""Refuses a module that would lose a tool unawares, or serve another module's."""

import ast
import inspect
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from types import ModuleType

from turnwire.errors import SetupError
from turnwire_executor.discovery import AnyTool, held_by, is_project, members, unwrap


def refuse_omissions(
    main: ModuleType, imported: list[ModuleType], declared: list[AnyTool], served: list[AnyTool]
) -> None:
    """`imported` are the modules that `main` brought in, and that the executor does not list."""
    others = [module for module in imported if is_project(module, main.__name__)]
    foreign = {tool for module in others for tool, _ in held_by(vars(module).values())}
    named = {unwrap(value) for value in vars(main).values()}
    named |= {tool for value in vars(main).values() for tool, _ in members(value)}
    for tool, _ in held_by(vars(main).values()):
        if tool in foreign and tool not in named:
            raise SetupError(_not_served(tool, main))
    _refuse_lost_tools(main, others, declared, served)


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
    home = tool.__module__
    it = f"The {tool.kind} {tool.spec.name!r} of {home}"
    namespace = vars(sys.modules.get(home, main))
    variable = next((key for key, value in namespace.items() if unwrap(value) is tool), None)
    if tool.is_method:
        return (
            f"{it} is a method, and no top-level name of {main.__name__} "
            "holds an instance of its class. Make one there, or name one as `module:name`."
        )
    if variable:
        return (
            f"{it} would not be served. To serve it, add `from {home} "
            f"import {variable}` to {main.__name__}. To use other parts of {home} alone, import "
            f"them with `from {home} import ...`."
        )
    return (
        f"{it} would not be served, as no top-level name of {main.__name__} "
        "holds it. Give it a name or a place in a list, and give each "
        f"decorator above `@{tool.kind}` `functools.wraps`."
    )


def _layers(tool: AnyTool | None) -> Iterator[AnyTool]:
    """A tool, and those that it is declared on top of."""
    while tool:
        yield tool
        tool = unwrap(tool.function)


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
            if any(not inspect.ismodule(v) and not any(held_by([v])) for v in values):
                yield name
