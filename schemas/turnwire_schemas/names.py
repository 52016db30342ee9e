"""The names of topics, principals and groups."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import StringConstraints

Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]+$", max_length=64)]
"""A namespace, client or executor. It has no dot, so no name is a prefix of another's rights."""

DEFAULT_NAMESPACE = "turnwire"
ADMIN = "admin"
GENERATOR = "generator"


def client_principal(client: str) -> str:
    return f"client.{client}"


def executor_principal(executor: str) -> str:
    return f"executor.{executor}"


def results_principal(executor: str) -> str:
    return f"results.{executor}"


@dataclass(frozen=True, slots=True)
class Names:
    """Everything that one namespace calls by name in Kafka."""

    namespace: str

    def requests(self, client: str) -> str:
        return f"{self.namespace}.requests.{client}"

    def events(self, client: str) -> str:
        return f"{self.namespace}.events.{client}"

    def tokens(self, client: str) -> str:
        return f"{self.namespace}.tokens.{client}"

    def answers(self, client: str) -> str:
        return f"{self.namespace}.answers.{client}"

    def calls(self, executor: str) -> str:
        return f"{self.namespace}.calls.{executor}"

    def results(self, executor: str) -> str:
        return f"{self.namespace}.results.{executor}"

    def catalog(self, executor: str) -> str:
        return f"{self.namespace}.catalog.{executor}"

    def claims(self, executor: str) -> str:
        return f"{self.namespace}.claims.{executor}"

    @property
    def state(self) -> str:
        return f"{self.namespace}.state"

    @property
    def forwarded(self) -> str:
        return f"{self.namespace}.forwarded"

    @property
    def dead_letters(self) -> str:
        return f"{self.namespace}.dead-letters"

    def prefix(self, principal: str) -> str:
        """What a principal's groups and transactional ids start with."""
        return f"{self.namespace}.{principal}."
