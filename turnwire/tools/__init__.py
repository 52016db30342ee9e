"""Declares tools: reads a callable's signature and docstring, and binds a call's JSON to it."""

from turnwire.tools.context import FromContext, ToolContext
from turnwire.tools.declaration import Tool, collecting, hook, tool
from turnwire.tools.deferred import Deferred

__all__ = ["Deferred", "FromContext", "Tool", "ToolContext", "collecting", "hook", "tool"]
