"""The tools that this replica serves now. A module's are fixed, while an MCP server's change."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from turnwire.runtime.masking import Mask
from turnwire.runtime.tracing import Tracing
from turnwire_executor.hooks import HookRunner
from turnwire_executor.runner import Runner
from turnwire_executor.toolbox import Toolbox, open_module
from turnwire_schemas.calls import Call, Catalog, HookSpec, ToolSpec


class ServedTools:
    def __init__(self, mask: Mask, tracing: Tracing) -> None:
        self.mask = mask
        self.runners: dict[str, Runner] = {}
        self.hooks: dict[str, Runner] = {}
        self.are_fixed = False
        self.are_known = asyncio.Event()
        """Clear while their server is away, or may have changed them. Calls wait for it."""
        self.have_changed = asyncio.Event()
        """Set until the change is announced."""
        self._tracing = tracing
        self._arguments_so_far: dict[str, set[str]] = defaultdict(set)

    @property
    def catalog(self) -> Catalog:
        hooks = [HookSpec(name=n, timeout_s=each.spec.timeout_s) for n, each in self.hooks.items()]
        return Catalog(tools=[runner.spec for runner in self.runners.values()], hooks=hooks)

    def choices(self, call: Call) -> dict[str, Runner]:
        """Those that a call can name. A model cannot reach a hook, nor a hook's call a tool."""
        return self.hooks if call.is_hook else self.runners

    def replace(self, toolbox: Toolbox) -> None:
        """A tool that is the same object as before keeps its runner, and so its slots."""
        kept = {runner.tool: runner for runner in self.runners.values()}
        self.runners = {
            tool.spec.name: kept.get(tool) or Runner(tool, resources, self.mask, self._tracing)
            for tool, resources in toolbox.items()
        }
        self.remember(self.catalog)
        self.have_changed.set()

    def remember(self, catalog: Catalog) -> None:
        for spec in catalog.tools:
            self._arguments_so_far[spec.name] |= _arguments(spec)

    def lost_arguments(self, name: str) -> set[str]:
        """Those that a tool once had. A call that was made back then may still set them."""
        return self._arguments_so_far[name] - _arguments(self.runners[name].spec)

    def fix(self, toolbox: Toolbox) -> None:
        self.hooks = {
            each.spec.name: HookRunner(each, resources, self.mask, self._tracing)
            for each, resources in toolbox.items()
            if each.kind == "hook"
        }
        self.replace(
            {each: resources for each, resources in toolbox.items() if each.kind == "tool"}
        )
        self.are_fixed = True
        self.are_known.set()


def _arguments(spec: ToolSpec) -> set[str]:
    properties = spec.parameters.get("properties")
    return set(properties) if isinstance(properties, dict) else set()


Source = Callable[[ServedTools], AbstractAsyncContextManager[None]]
"""Provides the tools, and keeps them up to date for as long as it is open."""


@asynccontextmanager
async def serve_modules(modules: list[str], served: ServedTools) -> AsyncIterator[None]:
    async with open_module(*modules) as toolbox:
        served.fix(toolbox)
        yield
