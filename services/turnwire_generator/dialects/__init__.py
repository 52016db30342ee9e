"""How each family of models is told about tools, and how it writes calls. No I/O."""

from turnwire_generator.dialects.call_lists import TooLongError, check_call_count
from turnwire_generator.dialects.choice import DialectChoice
from turnwire_generator.dialects.dialect import Chat, Dialect, Template
from turnwire_generator.dialects.families import DIALECTS, family_of
from turnwire_generator.dialects.json_calls import read_arguments
from turnwire_generator.dialects.literals import ParseError
from turnwire_generator.dialects.parser import Reply, ReplyParser
from turnwire_generator.dialects.reasoning import ReasoningStart

__all__ = [
    "DIALECTS",
    "Chat",
    "Dialect",
    "DialectChoice",
    "ParseError",
    "ReasoningStart",
    "Reply",
    "ReplyParser",
    "Template",
    "TooLongError",
    "check_call_count",
    "family_of",
    "read_arguments",
]
