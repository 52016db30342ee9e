"""Finds an approval rule that cannot be compiled, before anything is started."""

from turnwire.errors import SetupError
from turnwire_schemas.config import Config


def check_rules(config: Config) -> None:
    """Raises `SetupError`, with the rule's key."""
    if not any(
        rule.when is not None for a in config.agents.values() for rule in a.require_approval
    ):
        return
    # Slow to import, and the commands that ask this need no other part of the core.
    from turnwire_generator.conversation.approval_rules import BadRuleError, compile_rules

    try:
        for name, agent in config.agents.items():
            compile_rules(name, agent)
    except BadRuleError as error:
        raise SetupError(str(error)) from None
