"""The queries behind `turnwire export`, `import` and `erase`. Each is about one partition."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from turnwire_schemas.base import Id, Record
from turnwire_schemas.history import Entry, Head, Index, Key, Setup
from turnwire_schemas.queries import Limit, Query


class Ids(Record):
    ids: list[str]
    """In the order of their code points."""
    next: str | None = None
    """The `after` of the next page, if there may be one."""


class IdsQuery(Query[Ids]):
    """Finds every conversation that holds anything, if only a message that waits."""

    page = Ids
    type: Literal["ids"] = "ids"
    user: Id | None = None
    among: list[Id] | None = Field(default=None, max_length=1000)
    """Look only at these, all in one page."""
    after: str = ""
    limit: Limit = 1000


class Resume(Record):
    """Where a conversation goes on that is too long for one page."""

    index: Index = Field(gt=0)
    anchor: str
    """Stands for what came before. If that has been erased since, the conversation starts again."""


class Snapshot(Record):
    """A conversation, or a stretch of it that no longer changes."""

    conversation_id: str
    entries: list[Entry]
    continues: bool = False
    """The entries add to those of the last page."""
    head: Head | None = None
    """In the last stretch. Together, the stretches are the conversation as it was then."""
    digest: str = ""
    """That of the import which it began as."""
    is_arriving: bool = False
    """It is a fork or an import that is not whole. Its entries are left out."""


class Snapshots(Record):
    found: list[Snapshot]
    setups: list[Setup]
    done: NonNegativeInt
    """How many of the query's `ids` need not be asked for again."""
    resume: Resume | None = None
    """For the first that is not done."""


class SnapshotsQuery(Query[Snapshots]):
    """Reads whole conversations. One that holds nothing is skipped."""

    page = Snapshots
    type: Literal["snapshots"] = "snapshots"
    ids: list[Id] = Field(max_length=1000)
    user: Id | None = None
    """Skip those of any other."""
    resume: Resume | None = None
    known_setups: list[Key] = []
    """These are not sent again."""
