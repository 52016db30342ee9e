"""Which replica of a model server to ask. Time arrives as an argument."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

from yarl import URL

_FIRST_REST_S = 2.0
_LONGEST_REST_S = 60.0


@dataclass(slots=True, eq=False)
class Replica:
    url: URL
    rest_s: float = 0
    """How long it is avoided after its latest failure. Zero while it is well."""
    rests_until: float = 0

    def failed(self, now: float, retry_after_s: float | None) -> None:
        self.rest_s = self.rest_s or _FIRST_REST_S
        self.rests_until = now + min(max(self.rest_s, retry_after_s or 0), _LONGEST_REST_S)

    def answered(self) -> None:
        self.rest_s = self.rests_until = 0


def in_order(replicas: Sequence[Replica], conversation: str, now: float) -> Sequence[Replica]:
    """Rank the replicas for one conversation, with those that lately failed last.

    Every generator finds the same order, and losing a replica moves only its own conversations.
    """
    if len(replicas) == 1:
        return replicas

    def rank(replica: Replica) -> tuple[bool, bytes]:
        key = f"{replica.url} {conversation}".encode()
        return replica.rests_until > now, blake2b(key, digest_size=8).digest()

    ranked = sorted(replicas, key=rank)
    first = ranked[0]
    if first.rest_s and first.rests_until <= now:
        # This call finds out whether it is back. The others stay away meanwhile.
        first.rest_s = min(2 * first.rest_s, _LONGEST_REST_S)
        first.rests_until = now + first.rest_s
    return ranked
