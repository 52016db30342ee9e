"""Fetches Apache Kafka's jars, each pinned by its checksum."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jgo.maven import MavenContext

from turnwire.errors import SetupError
from turnwire_ops.local.cache import cache_folder, filling
from turnwire_ops.terminal import progress


@dataclass(frozen=True, slots=True)
class Jar:
    sha256: str
    path: str
    """Its place in a Maven repository."""

    def is_in(self, repository: Path) -> bool:
        try:
            return hashlib.sha256((repository / self.path).read_bytes()).hexdigest() == self.sha256
        except FileNotFoundError:  # Also if another process is just replacing it.
            return False

    def download_to(self, repository: Path) -> None:
        *group, name, version, filename = self.path.split("/")
        (repository / self.path).unlink(missing_ok=True)
        project = MavenContext(repo_cache=repository, timeout=60).project(".".join(group), name)
        try:
            project.at_version(version).artifact().resolve()
        except (OSError, RuntimeError) as error:
            raise SetupError(f"Could not download {filename}: {error}") from None
        if not self.is_in(repository):
            raise SetupError(f"The download of {filename} does not match its pinned checksum.")


def kafka_jars() -> list[Jar]:
    pins = files(__package__).joinpath("kafka-jars.sha256").read_text()
    return [Jar(*pin.split()) for pin in pins.splitlines()]


def fetch(jars: list[Jar]) -> list[Path]:
    """Return the jars' files, having downloaded any that is missing or damaged."""
    repository = cache_folder("jars")
    if not all(jar.is_in(repository) for jar in jars):
        with filling(repository), progress() as bars:
            missing = [jar for jar in jars if not jar.is_in(repository)]
            for jar in bars.track(missing, description="Downloading Apache Kafka"):
                jar.download_to(repository)
    return [repository / jar.path for jar in jars]
