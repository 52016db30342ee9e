"""Each kind of query, and the function that makes its page."""

from collections.abc import Callable
from typing import Any

from turnwire_generator.reads import history
from turnwire_generator.reads.view import View
from turnwire_schemas.base import Record
from turnwire_schemas.queries import HistoryQuery, Query

KINDS: dict[type[Query[Any]], Callable[[View, Any], Record]] = {
    HistoryQuery: history.page,
}
