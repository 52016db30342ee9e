"""The tools and hooks that an executor serves, loaded from Python modules."""

import importlib
import inspect
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from turnwire.errors import SetupError
from turnwire.tools import collecting
from turnwire_executor.discovery import AnyTool, identity, module_tools, named_tools
from turnwire_executor.omissions import refuse_omissions
from turnwire_schemas.config import split_source

Lifespan = Callable[[], Any]
Toolbox = dict[AnyTool, Any]
"""Each tool, with the resources that its context holds."""


class UnimportableError(SetupError):
    """The module, or one that it needs, is not on this machine."""


@asynccontextmanager
async def open_module(*sources: str) -> AsyncIterator[Toolbox]:
    """Load the tools, and enter each module's `lifespan`.

    The only lifespan serves every tool. Of several, each serves the tools of its own module.
    """
    loaded = load_tools(sources)
    async with AsyncExitStack() as stack:
        resources: dict[Lifespan | None, Any] = {
            lifespan: await stack.enter_async_context(_as_context(lifespan))
            for lifespan in dict.fromkeys(loaded.values())
            if lifespan
        }
        only = next(iter(resources.values())) if len(resources) == 1 else None
        yield {tool: resources.get(own, only) for tool, own in loaded.items()}


def load_tools(sources: Sequence[str]) -> dict[AnyTool, Lifespan | None]:
    """Each tool, with its module's `lifespan`.

    A source is a module's name or the path of its file, which `:name` may follow.
    """
    with collecting() as declared:
        loaded = [_load(source) for source in dict.fromkeys(sources)]
    tools: dict[Hashable, tuple[AnyTool, Lifespan | None]] = {}
    for each in loaded:
        for tool in each.tools:
            tools.setdefault(identity(tool), (tool, each.lifespan))
    served = [tool for tool, _ in tools.values()]
    listed = {each.module for each in loaded}
    for each in loaded:
        if each.is_whole:
            others = [module for module in each.imported if module not in listed]
            refuse_omissions(each.module, others, declared, served)
        if not each.tools and (not each.is_whole or not each.lifespan or not served):
            raise SetupError(
                f"{each.source} has no function marked with `@tool` or `@hook`. Mark one, or name "
                f"a function, list or object of it, as in `{split_source(each.source)[0]}:NAME`."
            )
    _refuse_repeats(served)
    return dict(tools.values())


@dataclass(frozen=True, slots=True)
class _Loaded:
    source: str
    module: ModuleType
    imported: list[ModuleType]
    """The modules that importing it brought in."""
    is_whole: bool
    tools: list[AnyTool]
    lifespan: Lifespan | None


def _load(source: str) -> _Loaded:
    name, part = split_source(source)
    # What its package imports, such as another executor's module, is not this one's concern.
    if not name.endswith(".py") and (package := name.rpartition(".")[0]):
        _import(package)
    known = set(sys.modules)
    module = _import(name)
    imported = [each for key, each in list(sys.modules.items()) if key not in known]
    tools = named_tools(module, part) if part else module_tools(module)
    lifespan = getattr(module, "lifespan", None)
    if lifespan and not _takes_no_arguments(lifespan):
        if not part:
            raise SetupError(f"The `lifespan` of {name} must be a function with no arguments.")
        lifespan = None  # It is another framework's, such as FastAPI's.
    return _Loaded(source, module, imported, not part, tools, lifespan)


def _refuse_repeats(tools: list[AnyTool]) -> None:
    for (kind, name), count in Counter((tool.kind, tool.spec.name) for tool in tools).items():
        if count > 1:
            raise SetupError(f"Two {kind}s are named {name!r}. Give one `{kind}(name=...)`.")


def _takes_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True


def _as_context(lifespan: Lifespan) -> Any:
    return asynccontextmanager(lifespan)() if inspect.isasyncgenfunction(lifespan) else lifespan()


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
