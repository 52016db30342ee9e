"""Reads what executors publish, and finds the conversation that each record is for."""

from typing import Annotated

import msgspec
import structlog
from pydantic import Field, TypeAdapter, ValidationError

from turnwire_generator.commit.pending import PendingCommit
from turnwire_generator.conversation import Address
from turnwire_generator.conversation.inputs import ReportArrived, ResultArrived
from turnwire_generator.partitions.conversations import Conversations
from turnwire_generator.state.formats import REPORT_KEY, ForwardedReport, encode
from turnwire_generator.telemetry import metrics
from turnwire_schemas.calls import DeferredResult, ReplyTo, Report, Result
from turnwire_schemas.config import Config

log = structlog.get_logger()

_records: TypeAdapter[Result | Report] = TypeAdapter(
    Annotated[Result | Report, Field(discriminator="type")]
)


class ResultReader:
    def __init__(
        self, config: Config, pending: PendingCommit, conversations: Conversations
    ) -> None:
        self._config = config
        self._pending = pending
        self._conversations = conversations
        self._number = pending.state.partition

    def read(self, executor: str, value: bytes) -> None:
        """Raises `ValidationError` for a record that is unreadable."""
        record = _decode(value)
        if isinstance(record, Result):
            address = Address(record.reply_to.client, record.reply_to.conversation_id)
            self._feed_result(executor, address, record)
        elif record.partition != self._number and record.partition < self._config.partitions:
            self._forward(executor, record)
        elif found := self._conversations.with_call(record.call_id):
            self._feed_report(executor, found, record)
        elif isinstance(record, DeferredResult):
            _note_unmatched(executor, record.call_id)

    def read_forwarded(self, report: ForwardedReport) -> None:
        if report.executor in self._config.executors:
            self.read(report.executor, bytes(report.record))
        else:
            _note_unmatched(report.executor, "")

    def _forward(self, executor: str, report: Report) -> None:
        if isinstance(report, DeferredResult):
            report = report.cut_to(self._config.executors[executor].max_result_bytes)
        forwarded = ForwardedReport(executor, msgspec.Raw(report.encode()))
        record = self._pending.outbox.to_owner(report.partition, REPORT_KEY, encode(forwarded))
        if len(record.value) <= self._pending.outbox.limit.bytes:
            self._pending.send(record)
        else:
            _note_unmatched(executor, report.call_id)

    def _feed_report(self, executor: str, address: Address, report: Report) -> None:
        if not isinstance(report, DeferredResult):
            self._conversations.feed(address, ReportArrived(executor, report))
            return
        result = Result(
            call_id=report.call_id,
            reply_to=ReplyTo(**address._asdict(), partition=self._number),
            status="error" if report.is_error else "ok",
            content=report.content,
            images=report.images,
            original_bytes=report.original_bytes,
        )
        self._feed_result(executor, address, result)

    def _feed_result(self, executor: str, address: Address, result: Result) -> None:
        # With a slash, another client's name and id could spell the same key.
        if "/" in address.client or not self._conversations.feed(
            address, ResultArrived(executor, result)
        ):
            _note_unmatched(executor, result.call_id)


def _decode(value: bytes) -> Result | Report:
    try:
        return _records.validate_json(value)
    except ValidationError as error:
        if error.errors()[0]["type"] != "union_tag_not_found":
            raise
    return Result.model_validate_json(value)  # Only a result may leave out its `type`.


def _note_unmatched(executor: str, call_id: str) -> None:
    """It is not published, as what it says of its conversation cannot be trusted."""
    metrics.UNMATCHED_RESULTS.labels(executor).inc()
    log.info("A result matches no waiting call", executor=executor, call_id=call_id[:100])
