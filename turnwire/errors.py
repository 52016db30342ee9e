"""The exceptions that Turnwire raises, and the one that tools raise."""

from turnwire_schemas.events import Error


class SetupError(Exception):
    """A mistake in configuration, credentials or topics. Its text says what to fix."""


class ToolError(Exception):
    """Raised by a tool to say that it changed nothing, and why. The call is not retried."""


class OutcomeUnknownError(ToolError):
    """Raised by a tool that cannot tell whether its side effect happened, as after a lost reply."""


class TurnError(Exception):
    """A turn failed or was cancelled, or a request was rejected."""

    def __init__(self, error: Error) -> None:
        super().__init__(f"{error.code}: {error.message}")
        self.error = error
