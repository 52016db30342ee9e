"""One session with an MCP server: its requests, and its news of a changed list of tools."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import mcp
from mcp import MCPError, types
from mcp_types.methods import validate_server_result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from turnwire.runtime.waiting import UnderWay, wait_at_most
from turnwire_executor.mcp_server.failures import Failure, diagnose
from turnwire_executor.mcp_server.results import as_text, progress_note
from turnwire_executor.mcp_server.transports import Transport
from turnwire_schemas.base import JsonObject, explain
from turnwire_schemas.images import Illustrated, images_in, withheld

_START_S = 120
"""A child may first have to download itself."""
_LIST_S = 30
_POLL_S = 5
_POLL_IF_NOTIFIED_S = 30
_HINTS = ("readOnlyHint", "idempotentHint")


class McpConnection:
    def __init__(self, are_known: asyncio.Event) -> None:
        self.is_retired = False
        """It takes no new calls, and has no more say about the tools."""
        self.is_stale = False
        """Since the last listing began, something has suggested that the tools changed."""
        self.unreadable: set[str] = set()
        """Why each tool was left out of the last listing."""
        self.calls = UnderWay()
        self._are_known = are_known
        self._client: mcp.Client
        self._can_be_notified = False
        self._is_due = asyncio.Event()
        self._not_before = 0.0

    @asynccontextmanager
    async def open(self, transport: Transport) -> AsyncIterator[None]:
        self._client = mcp.Client(
            transport(self._note_notifications),
            message_handler=self._on_message,
            middleware=[self._read_leniently],
            cache=None,
            validate_tool_results=False,  # A call that finished has not failed.
        )
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(_START_S):
                await stack.enter_async_context(self._client)
            if self._client.protocol_version in MODERN_PROTOCOL_VERSIONS and self._notifies:
                stack.callback(asyncio.create_task(self._subscribe()).cancel)
            yield

    def mark_stale(self, pause_s: float = 0) -> None:
        """Hold new calls until the tools have been listed again, which is after the pause."""
        if not self.is_retired:
            self._are_known.clear()
            self._not_before = max(self._not_before, time.monotonic() + pause_s)
            self.is_stale = True
            self._is_due.set()

    def retire(self) -> None:
        self.mark_stale()
        self.is_retired = True

    def _note_notifications(self, can_arrive: bool) -> None:
        if self._can_be_notified:  # They were cut off, so one may have been missed.
            self.mark_stale()
        elif can_arrive:
            self._is_due.set()
        self._can_be_notified = can_arrive

    async def until_listing_is_due(self) -> None:
        is_notified = self._can_be_notified and self._notifies
        await wait_at_most(self._is_due, _POLL_IF_NOTIFIED_S if is_notified else _POLL_S)
        await asyncio.sleep(self._not_before - time.monotonic())

    async def list_tools(self) -> list[types.Tool]:
        self._is_due.clear()
        self.is_stale, self.unreadable = False, set()
        async with asyncio.timeout(_LIST_S):
            page = await self._client.list_tools()
            tools, cursors = list(page.tools), set()
            # An empty cursor is a cursor. But some servers end with one, and then start again.
            while (cursor := page.next_cursor) is not None and cursor not in cursors:
                cursors.add(cursor)
                try:
                    page = await self._client.list_tools(cursor=cursor)
                except MCPError as error:
                    if cursor or error.code != types.INVALID_PARAMS:
                        raise
                    break
                tools += page.tools
        return tools

    async def call(
        self, name: str, arguments: JsonObject, on_progress: Callable[[str], None]
    ) -> str | Failure:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            on_progress(progress_note(progress, total, message))

        if self.is_retired:
            return Failure("forgotten", "The MCP server went away.")
        try:
            with self.calls:
                result = await self._client.call_tool(name, arguments, progress_callback=report)
        except Exception as error:
            failure = diagnose(error)
            if failure.kind == "refused":
                self._is_due.set()
            else:
                self.mark_stale(failure.retry_after_s)
            return failure
        text, *images = [each.text for each in result.content if type(each) is types.TextContent]
        if result.is_error:
            return Failure(
                "refused", withheld(text, images, "the call failed") or "The tool failed."
            )
        return Illustrated.of(text, images)

    @property
    def _notifies(self) -> bool:
        tools = self._client.server_capabilities.tools
        return bool(tools and tools.list_changed)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.mark_stale()

    async def _subscribe(self) -> None:
        """From 2026-07-28 on, a server notifies only those who ask."""
        while True:
            with suppress(Exception):  # The next listing says what is wrong with the server.
                async with self._client.listen(tools_list_changed=True) as changes:
                    self._note_notifications(can_arrive=bool(changes.honored.tools_list_changed))
                    async for _ in changes:
                        self.mark_stale()
            self._note_notifications(can_arrive=False)
            await asyncio.sleep(_POLL_S)

    async def _read_leniently(self, request: Any, send: Any) -> JsonObject:
        """Comes before the SDK's validation, which refuses a whole answer for one odd part."""
        try:
            answer: JsonObject = await send(request)
        except Exception as error:
            if "requestState" in request.params:  # It continues a call, which has therefore begun.
                raise MCPError(types.INTERNAL_ERROR, diagnose(error).cause) from None
            raise
        if request.method == "tools/list" and isinstance(answer.get("tools"), list):
            tools = [self._readable(each) for each in answer["tools"]]
            return answer | {"tools": list(filter(None, tools))}
        if request.method == "tools/call" and answer.get("resultType") != "input_required":
            text = as_text(answer)
            return {
                "resultType": "complete",
                # The data URLs of its images follow the text.
                "content": [{"type": "text", "text": each} for each in (text, *images_in(text))],
                "isError": answer.get("isError") in (True, "true"),
            }
        return answer

    def _readable(self, listed: Any) -> JsonObject | None:
        """Keep only what is used, so that nothing else can be wrong."""
        listed = listed if isinstance(listed, dict) else {}
        schema, hints = listed.get("inputSchema") or {}, listed.get("annotations")
        hints = hints if isinstance(hints, dict) else {}
        tool = {
            "name": listed.get("name"),
            "description": listed.get("description") or "",
            "inputSchema": {"type": "object"} | schema if isinstance(schema, dict) else schema,
            "annotations": {key: hints.get(key) is True for key in _HINTS},
        }
        alone = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": [tool]}
        try:
            validate_server_result("tools/list", self._client.protocol_version, alone)
        except ValidationError as error:
            self.unreadable.add(f"Tool {tool['name']!r}: {explain(error).replace('tools.0.', '')}")
            return None
        return tool
