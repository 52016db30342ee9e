"""What a kind of query has to answer from."""

from dataclasses import dataclass

from turnwire_generator.conversation import Address, Conversation
from turnwire_generator.state.store import Store
from turnwire_schemas.config import Config
from turnwire_schemas.queries import NOT_FOUND

PAGE_BYTES = 256 * 1024
"""A page stops growing here. Nothing else runs while one is made, so it should take a few ms."""


class QueryError(Exception):
    """The query is answered with this error."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, slots=True)
class View:
    """One client's part of one partition."""

    client: str
    store: Store
    config: Config

    def address(self, conversation_id: str) -> Address:
        return Address(self.client, conversation_id)

    def conversation(self, conversation_id: str) -> Conversation:
        """Raises `QueryError` if it holds nothing."""
        found = self.store.conversation(self.address(conversation_id), to_change=False)
        if found.is_empty:
            raise not_found()
        return found


def not_found() -> QueryError:
    return QueryError(NOT_FOUND, "There is no such conversation, or it was erased.")
