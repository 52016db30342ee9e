"""The tools that an executor serves, loaded from a Python module."""

import importlib
import inspect
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from turnwire.errors import SetupError
from turnwire.tools import Tool, collecting
from turnwire_executor.discovery import find_tools


class UnimportableError(SetupError):
    """The module, or one that it needs, is not on this machine."""


@dataclass(frozen=True, slots=True)
class Toolbox:
    tools: list[Tool[..., Any]]
    resources: Any = None

    def __post_init__(self) -> None:
        names = [tool.spec.name for tool in self.tools]
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise SetupError(f"Two tools are named {repeated!r}.")


@asynccontextmanager
async def open_module(name: str) -> AsyncIterator[Toolbox]:
    """Import a module by name or by the path of its file, and enter its `lifespan`."""
    module, toolbox = load_module(name)
    async with AsyncExitStack() as stack:
        resources = None
        if lifespan := getattr(module, "lifespan", None):
            if inspect.isasyncgenfunction(lifespan):
                lifespan = asynccontextmanager(lifespan)
            resources = await stack.enter_async_context(lifespan())
        yield replace(toolbox, resources=resources)


def load_module(name: str) -> tuple[ModuleType, Toolbox]:
    with collecting() as declared:
        # What its package imports, such as another executor's module, is not this one's concern.
        if not name.endswith(".py") and (package := name.rpartition(".")[0]):
            _import(package)
        known = set(sys.modules)
        module = _import(name)
    imported = [each for key, each in list(sys.modules.items()) if key not in known]
    if not (tools := find_tools(module, imported, declared)):
        raise SetupError(f"{name} has no function marked with `@tool`.")
    return module, Toolbox(tools)


def _import(name: str) -> ModuleType:
    # As with `python file.py` and `python -m module`, its neighbours can be imported too.
    path = Path(name).resolve() if name.endswith(".py") else None
    sys.path.insert(0, str(path.parent if path else Path.cwd()))
    try:
        module = importlib.import_module(path.stem if path else name)
    except (ImportError, SyntaxError) as error:
        kind = UnimportableError if isinstance(error, ImportError) else SetupError
        raise kind(f"Cannot import {name}: {error}") from None
    if path and module.__file__ != str(path):
        raise SetupError(f"{name} is missing, or has the name of another module. Rename it.")
    return module
