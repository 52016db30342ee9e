"""Turnwire's fixtures. pytest loads this for every project, so it imports little."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from turnwire_ops.testing import System


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("turnwire_config", "Turnwire's configuration file", default="turnwire.yaml")


@pytest.fixture(scope="session")
def turnwire_system(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> "Iterator[System]":
    """The project's services on a real broker, started once."""
    from turnwire_ops.testing import System

    with System.running(_config(pytestconfig), tmp_path_factory.mktemp("turnwire")) as system:
        yield system


@pytest.fixture
def turnwire(turnwire_system: "System") -> "Iterator[System]":
    """The running project, with a model that has been told nothing yet."""
    turnwire_system.model.reset()
    yield turnwire_system
    turnwire_system.erase_unfinished()


@pytest.fixture
def turnwire_replay(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Replays an export on the project's real models, and fails the test if a call differs."""
    from turnwire.errors import SetupError
    from turnwire_ops.replay.check import failure_of

    def replay(
        export: Path | str,
        *,
        config: Path | str | None = None,
        agent: str | None = None,
        same_replies: bool = False,
    ) -> None:
        """Relative paths start at the test's own folder."""
        folder = request.path.parent
        settings = folder / config if config else _config(request.config)
        try:
            failure = failure_of(folder / export, settings, agent=agent, same_replies=same_replies)
        except SetupError as error:
            failure = str(error)
        if failure:
            pytest.fail(failure, pytrace=False)

    return replay


def _config(pytestconfig: pytest.Config) -> Path:
    name: str = pytestconfig.getini("turnwire_config")
    folders = [pytestconfig.rootpath, pytestconfig.invocation_params.dir]
    return next(
        (folder / name for folder in folders if (folder / name).exists()), folders[0] / name
    )
