"""Each kind of query, and the function that makes its page."""

from collections.abc import Callable
from typing import Any

from turnwire_generator.reads import approvals, history, lists, prompts, snapshots, standing
from turnwire_generator.reads.view import View
from turnwire_schemas.base import Record
from turnwire_schemas.export_queries import IdsQuery, SnapshotsQuery
from turnwire_schemas.prompts import PromptsQuery
from turnwire_schemas.queries import (
    ApprovalsQuery,
    HistoryQuery,
    ImageQuery,
    ListQuery,
    Query,
    StandingQuery,
)

KINDS: dict[type[Query[Any]], Callable[[View, Any], Record]] = {
    HistoryQuery: history.page,
    ImageQuery: history.image,
    ListQuery: lists.page,
    ApprovalsQuery: approvals.page,
    StandingQuery: standing.page,
    IdsQuery: snapshots.ids,
    SnapshotsQuery: snapshots.page,
    PromptsQuery: prompts.page,
}
