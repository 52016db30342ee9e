"""Turnwire: write tools with `tool`, and talk to agents with `Client`.

The imports below are the public API. Each runs on first use, so that a command or a tool module
pays only for what it needs.
"""

import ast
import inspect
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnwire.client import Client as Client
    from turnwire.client.blocking import SyncClient as SyncClient
    from turnwire.client.feed import read_event as read_event
    from turnwire.client.streaming import TokensDiscarded as TokensDiscarded
    from turnwire.errors import NoAnswerError as NoAnswerError
    from turnwire.errors import OutcomeUnknownError as OutcomeUnknownError
    from turnwire.errors import SetupError as SetupError
    from turnwire.errors import ToolError as ToolError
    from turnwire.errors import TurnError as TurnError
    from turnwire.results import Results as Results
    from turnwire.results import SyncResults as SyncResults
    from turnwire.runtime.broker import make_broker as make_broker
    from turnwire.runtime.settings import KafkaSettings as KafkaSettings
    from turnwire.tools import FromContext as FromContext
    from turnwire.tools import Tool as Tool
    from turnwire.tools import ToolContext as ToolContext
    from turnwire.tools import hook as hook
    from turnwire.tools import tool as tool
    from turnwire.tools.deferred import Deferred as Deferred
    from turnwire_schemas.events import AgentChanged as AgentChanged
    from turnwire_schemas.events import ApprovalRequested as ApprovalRequested
    from turnwire_schemas.events import AttemptFailed as AttemptFailed
    from turnwire_schemas.events import ConversationAppended as ConversationAppended
    from turnwire_schemas.events import ConversationErased as ConversationErased
    from turnwire_schemas.events import ConversationForked as ConversationForked
    from turnwire_schemas.events import ConversationImported as ConversationImported
    from turnwire_schemas.events import ConversationSummarized as ConversationSummarized
    from turnwire_schemas.events import Error as Error
    from turnwire_schemas.events import ErrorCode as ErrorCode
    from turnwire_schemas.events import Event as Event
    from turnwire_schemas.events import HookDelayed as HookDelayed
    from turnwire_schemas.events import HookEnded as HookEnded
    from turnwire_schemas.events import MessageQueued as MessageQueued
    from turnwire_schemas.events import MessageScheduled as MessageScheduled
    from turnwire_schemas.events import RequestRejected as RequestRejected
    from turnwire_schemas.events import RequestRepeated as RequestRepeated
    from turnwire_schemas.events import StepFinished as StepFinished
    from turnwire_schemas.events import Token as Token
    from turnwire_schemas.events import ToolBackgrounded as ToolBackgrounded
    from turnwire_schemas.events import ToolCalled as ToolCalled
    from turnwire_schemas.events import ToolDeferred as ToolDeferred
    from turnwire_schemas.events import ToolFinished as ToolFinished
    from turnwire_schemas.events import ToolLateResult as ToolLateResult
    from turnwire_schemas.events import ToolProgress as ToolProgress
    from turnwire_schemas.events import ToolRequested as ToolRequested
    from turnwire_schemas.events import TurnCancelled as TurnCancelled
    from turnwire_schemas.events import TurnCompleted as TurnCompleted
    from turnwire_schemas.events import TurnEvent as TurnEvent
    from turnwire_schemas.events import TurnFailed as TurnFailed
    from turnwire_schemas.events import TurnStarted as TurnStarted
    from turnwire_schemas.history import Entry as Entry
    from turnwire_schemas.images import Image as Image
    from turnwire_schemas.queries import Approvals as Approvals
    from turnwire_schemas.queries import Conversations as Conversations
    from turnwire_schemas.queries import History as History
    from turnwire_schemas.queries import StoredConversation as StoredConversation
    from turnwire_schemas.queries import WaitingApproval as WaitingApproval
    from turnwire_schemas.requests import Append as Append
    from turnwire_schemas.requests import Approval as Approval
    from turnwire_schemas.requests import Cancel as Cancel
    from turnwire_schemas.requests import ClientResult as ClientResult
    from turnwire_schemas.requests import ClientTool as ClientTool
    from turnwire_schemas.requests import Erase as Erase
    from turnwire_schemas.requests import Fork as Fork
    from turnwire_schemas.requests import Import as Import
    from turnwire_schemas.requests import Message as Message
    from turnwire_schemas.requests import Settle as Settle
else:
    _HOMES = {
        name.asname: node.module
        for node in ast.walk(ast.parse(inspect.getsource(sys.modules[__name__])))
        if isinstance(node, ast.ImportFrom)
        for name in node.names
        if name.asname
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'turnwire' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
