"""A project's real services on a real broker, with only the model scripted."""

from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from anyio.from_thread import BlockingPortal, start_blocking_portal

from turnwire import Results
from turnwire.client import Client, TurnOptions, check_options
from turnwire.client.blocking import SyncClient
from turnwire.runtime.config import load_config
from turnwire.runtime.settings import KafkaSettings
from turnwire_ops.local.stack import Stack
from turnwire_ops.testing.backend import Answers, Backend, OpenCall
from turnwire_ops.testing.model import ScriptedModel
from turnwire_ops.testing.turn import Turn
from turnwire_schemas.config import Config, ModelConfig
from turnwire_schemas.names import client_principal, executor_principal

_TIMEOUT_S = 60


class System:
    """What the `turnwire` fixture gives a test. A `call` is one of a turn's `background`."""

    def __init__(
        self, model: ScriptedModel, stack: Stack, portal: BlockingPortal, client: str
    ) -> None:
        self.model = model
        self.stack = stack
        self._portal = portal
        self._default_client = client
        self._clients: dict[str, SyncClient] = {}
        self._backends: dict[str, Backend] = {}
        self._owners: dict[str, Backend] = {}
        """By the id of a background call."""
        self._results: dict[str, Results] = {}
        self._connections = AsyncExitStack()

    @classmethod
    @contextmanager
    def running(cls, config_file: Path, folder: Path) -> Iterator[Self]:
        config = load_config(config_file)
        with ExitStack() as running:
            enter = running.enter_context
            portal = enter(start_blocking_portal())
            model = enter(portal.wrap_async_context_manager(ScriptedModel(agents=config.agents)))
            stack = enter(Stack(_on(model, config), project=config_file.parent, folder=folder))
            system = cls(model, stack, portal, next(iter(config.clients)))
            enter(portal.wrap_async_context_manager(system._connections))
            for name in config.executors:
                results = Results(system._settings(executor_principal(name)), name)
                system._results[name] = results
                system._connections.push_async_callback(results.close)
            yield system

    def ask(
        self,
        content: str,
        *,
        approve: bool | None = False,
        answers: Answers | None = None,
        client: str | None = None,
        **options: Unpack[TurnOptions],
    ) -> Turn:
        """Run one turn.

        Args:
            content: The user's message.
            approve: Whether its calls are approved or rejected. None leaves them waiting.
            answers: For its client tools and deferred calls, by tool: a result, a `ToolError`,
                or a function that takes the call's arguments and gives either.
            client: By default, the first.
            options: The fields of the message.
        """
        check_options(options, "approve", "answers", "client")
        backend = self._backend(client or self._default_client)
        ask = partial(backend.ask, content, options, approve=approve, answers=answers or {})
        return self._noted(self._portal.call(ask), backend)

    def turn_after(
        self, call: OpenCall, *, approve: bool | None = False, answers: Answers | None = None
    ) -> Turn:
        """Wait for the turn that tells of a background call's end, and treat it as `ask` does."""
        backend = self._owner(call)
        wait = partial(backend.turn_after, call, approve=approve, answers=answers or {})
        return self._noted(self._portal.call(wait), backend)

    def decide(self, call: OpenCall, *, approve: bool) -> None:
        """Approve or reject a call that was left waiting."""
        self._portal.call(partial(self._owner(call).decide, call, approve=approve))

    def finish(self, call: OpenCall, result: Any) -> None:
        """Give a call its result, or a `ToolError`, as soon as it is deferred."""
        self._portal.call(self._owner(call).finish, call, result)

    def handle(self, call: OpenCall) -> str:
        """A call's `ctx.handle`, as soon as it is deferred. It lets a test call a real webhook."""
        return self._portal.call(self._owner(call).deferral, call)[1]

    def client(self, name: str | None = None) -> SyncClient:
        """A connected client, by default the first, to read, fork or settle conversations with."""
        name = name or self._default_client
        if name not in self._clients:
            blocking = self._clients[name] = SyncClient(self._settings(client_principal(name)))
            self._connections.callback(blocking.close)
        return self._clients[name]

    def erase_unfinished(self) -> None:
        """Erase each conversation that could still ask the model, and so take a later reply."""
        for backend in self._backends.values():
            self._portal.call(backend.erase_unfinished)

    def _backend(self, name: str) -> Backend:
        if name not in self._backends:
            client = Client(self._settings(client_principal(name)))
            self._portal.call(self._connections.enter_async_context, client)
            rules = [r for each in self.stack.config.agents.values() for r in each.require_approval]
            groups = [group for rule in rules for group in rule.approvers]
            backend = Backend(client, self._results, groups=groups, timeout_s=_TIMEOUT_S)
            self._backends[name] = backend
        return self._backends[name]

    def _noted(self, turn: Turn, backend: Backend) -> Turn:
        self._owners |= {call.call_id: backend for call in turn.background}
        return turn

    def _owner(self, call: OpenCall) -> Backend:
        return self._owners.get(call.call_id) or self._backend(self._default_client)

    def _settings(self, principal: str) -> KafkaSettings:
        return KafkaSettings.of(self.stack.credentials[principal])


def _on(model: ScriptedModel, config: Config) -> Config:
    """Each agent asks for a model of its own name, which is how the script tells them apart."""
    models = {n: ModelConfig(url=[model.url], name=n, dialect="native") for n in config.agents}
    agents = {
        name: agent.model_copy(update={"model": [name], "summarize": bool(agent.summarize)})
        for name, agent in config.agents.items()
    }
    return config.model_copy(update={"models": models, "agents": agents})
