"""Takes one partition's queries from its requests topics, and has them answered.

A page is made from the store, committed or not, and leaves once all that the store then held is
committed. So it shows each request that was sent before it, and nothing that a crash could undo.
"""

import sqlite3
import time
from functools import partial
from typing import Any

import structlog
from pydantic import BaseModel, ValidationError

from turnwire.runtime.kafka import KafkaRecord, partition_of
from turnwire_generator.commit.pending import PendingCommit
from turnwire_generator.reads.answers import AnswerPublisher
from turnwire_generator.reads.kinds import KINDS
from turnwire_generator.reads.queue import ReadQueue
from turnwire_generator.reads.view import QueryError, View
from turnwire_schemas.base import Id, Record, explain, unknown
from turnwire_schemas.config import Config
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.export_queries import SnapshotsQuery
from turnwire_schemas.limits import MIB
from turnwire_schemas.queries import QueryAnswer, QueryRecord

log = structlog.get_logger()

_BY_TYPE = {kind.model_fields["type"].default: kind for kind in KINDS}
_MAX_QUERY_BYTES = MIB


class _Envelope(BaseModel):
    """Enough of a query to answer it, if only with an error."""

    type: str
    id: Id
    query: Any = None

    @property
    def is_for_export(self) -> bool:
        name = self.query.get("type") if isinstance(self.query, dict) else None
        return _BY_TYPE.get(str(name)) is SnapshotsQuery


class QueryReader:
    def __init__(
        self, config: Config, pending: PendingCommit, queue: ReadQueue, answers: AnswerPublisher
    ) -> None:
        self._config = config
        self._pending = pending
        self._queue = queue
        self._answers = answers
        self._number = pending.state.partition

    def take(self, client: str, record: KafkaRecord) -> bool:
        """Return whether the record is a query."""
        if not record.value or len(record.value) > _MAX_QUERY_BYTES:
            return False
        try:
            envelope = _Envelope.model_validate_json(record.value)
        except ValidationError:
            return False
        if envelope.type != "query":
            return False
        read = partial(
            self._pending.between_saves, partial(self._read, client, envelope.id, record)
        )
        line = self._queue.exports if envelope.is_for_export else self._queue.pages
        if not line.put(client, (self._number, envelope.id), read):
            error = Error.of(ErrorCode.OVERLOADED, "This client has too many reads waiting.")
            self._answers.publish(client, envelope.id, _failure(envelope.id, error))
        return True

    def _read(self, client: str, query_id: str, record: KafkaRecord) -> None:
        if not self._pending.is_live:
            return
        try:
            asked = QueryRecord.model_validate_json(record.value)
            if time.time() > record.timestamp / 1000 + asked.timeout_s:
                return
            page = self._page(View(client, self._pending.store, self._config), asked)
            kind: Any = QueryAnswer
            answer = kind[type(page)](id=query_id, page=page).encode()
        except sqlite3.Error as error:
            self._pending.abandon(error)
            return
        except Exception as cause:
            answer = _failure(query_id, _error_of(cause))
        self._pending.once_committed(partial(self._answers.publish, client, query_id, answer))

    def _page(self, view: View, asked: QueryRecord) -> Record:
        if (name := str(asked.query.get("type"))) not in _BY_TYPE:
            raise QueryError(ErrorCode.INVALID_REQUEST, unknown("query type", name, _BY_TYPE))
        query = _BY_TYPE[name].model_validate(asked.query)
        if conversation_id := getattr(query, "conversation_id", None):
            home = partition_of(conversation_id, self._config.partitions)
            if home != self._number:
                problem = f"Send this query to partition {home}, where its conversation lives."
                raise QueryError(ErrorCode.INVALID_REQUEST, problem)
        return KINDS[type(query)](view, query)


def _error_of(cause: Exception) -> Error:
    if isinstance(cause, QueryError):
        return Error(code=cause.code, message=str(cause), retryable=False)
    if isinstance(cause, ValidationError):
        return Error.of(ErrorCode.INVALID_REQUEST, explain(cause))
    log.error("A query could not be answered", exc_info=cause)
    return Error.of(ErrorCode.INTERNAL, "The generator broke on this read. See its log.")


def _failure(query_id: str, error: Error) -> bytes:
    return QueryAnswer[Record](id=query_id, error=error).encode()
