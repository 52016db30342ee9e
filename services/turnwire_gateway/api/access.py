"""Who is calling, and for which client.

A client's token reaches that client's conversations and no others. An operator's token reads
those of every client; with the role `approve` it also decides and settles, and may chat in,
and fork into, conversations of the console's own.
"""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from turnwire_gateway import stored
from turnwire_gateway.clients import GatewayClient
from turnwire_gateway.credentials import Caller
from turnwire_gateway.errors import RefusalError
from turnwire_gateway.gateway import Gateway
from turnwire_gateway.index import queries
from turnwire_gateway.index.views import Conversation
from turnwire_schemas.base import unknown
from turnwire_schemas.names import client_principal
from turnwire_schemas.requests import Approval, Cancel, Fork, Message, Settle
from turnwire_schemas.requests import Request as KafkaRequest

CONSOLE_PREFIX = "console-"

_bearer = HTTPBearer(auto_error=False, description="A client's or operator's TURNWIRE_API_KEY.")


@dataclass(frozen=True, slots=True)
class Access:
    gateway: Gateway
    caller: Caller
    only: str | None
    """The one client that the request is about. None if an operator asks about them all."""

    @property
    def clients(self) -> list[str]:
        return [self.only] if self.only else list(self.gateway.credentials.clients)

    @property
    def client(self) -> str:
        if len(self.clients) > 1:
            raise RefusalError("invalid_request", "Name the client with `?client=`.")
        return self.clients[0]

    async def connect(self) -> GatewayClient:
        return await self.gateway.clients.get(self.client)

    def by(self, given: str | None) -> str:
        """Who is recorded as having decided. Only a client may name someone."""
        name = self.caller.name
        return (given or client_principal(name)) if self.caller.role == "client" else name

    async def find(self, conversation_id: str) -> Conversation | None:
        if indexed := await self._indexed(conversation_id):
            return indexed
        kept = await stored.conversation(self.gateway, self.client, conversation_id)
        # One that has begun just now must not pass for one whose events have expired.
        return kept and (await self._indexed(conversation_id) or kept)

    async def _indexed(self, conversation_id: str) -> Conversation | None:
        index = self.gateway.index
        await index.catch_up([self.client])
        return await index.database.run(queries.conversation, self.client, conversation_id)

    async def require(self, conversation_id: str) -> Conversation:
        if conversation := await self.find(conversation_id):
            return conversation
        raise RefusalError("not_found", "There is no such conversation.")

    def require_client(self) -> None:
        if self.caller.role != "client":
            raise RefusalError("forbidden", "This takes a client's token, not an operator's.")

    def permit(self, request: KafkaRequest) -> None:
        if self.caller.role == "view":
            raise RefusalError("forbidden", "This operator's role is `view`.")
        if self.caller.role == "client" or isinstance(request, Approval | Settle):
            return
        if not isinstance(request, Message | Cancel | Fork):
            self.require_client()
        if not request.conversation_id.startswith(CONSOLE_PREFIX):
            problem = f"An operator may chat only where the id starts with {CONSOLE_PREFIX!r}."
            raise RefusalError("forbidden", problem)
        if isinstance(request, Message) and request.context is not None:
            # Tools trust the context to say who the user is.
            raise RefusalError("forbidden", "Only a client may set `context`.")
        if isinstance(request, Message) and request.user is not None:
            # It would put the conversation in that user's lists, exports and fair share.
            raise RefusalError("forbidden", "Only a client may set `user`.")
        if isinstance(request, Message) and request.client_tools:
            raise RefusalError("forbidden", "Only a client may offer `client_tools`.")


async def _authenticate(
    request: Request,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
    client: Annotated[str | None, Query(description="For operators: which client.")] = None,
) -> Access:
    gateway: Gateway = request.app.state.gateway
    caller = gateway.credentials.caller(bearer.credentials) if bearer else None
    if caller is None:
        raise RefusalError("unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.")
    own = caller.name if caller.role == "client" else None
    reachable = [own] if own else list(gateway.credentials.clients)
    if client and client not in reachable:
        raise RefusalError("not_found", unknown("client", client, reachable))
    return Access(gateway, caller, client or own)


Authenticated = Annotated[Access, Depends(_authenticate)]
