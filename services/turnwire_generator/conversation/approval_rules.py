"""The operator's rules on which calls need approval, and whose. They only add to a tool's own."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, TypedDict

from turnwire_generator.values import Value
from turnwire_schemas.base import JsonObject
from turnwire_schemas.config import AgentConfig, ApprovalRule

if TYPE_CHECKING:
    from cel_expr_python import cel


_QUALIFIER = re.compile(r"""["']([a-z0-9-]+)\.\w""")


class BadRuleError(ValueError):
    """Its message starts with the rule's key in the configuration."""


class MadeCall(TypedDict):
    """A call of the turn that has run or may still run, as rules see it."""

    id: str
    tool: str
    args: JsonObject


class Demand(Value, frozen=True):
    """What the rules that hold for a call ask of its approver."""

    approvers: tuple[tuple[str, ...], ...] = ()
    """The approver needs one group of each."""
    editable: bool = True

    @property
    def groups(self) -> list[str]:
        return [*dict.fromkeys(group for each in self.approvers for group in each)]

    def problem(self, groups: Sequence[str], *, edits: bool) -> str | None:
        if lacking := next((each for each in self.approvers if set(each).isdisjoint(groups)), None):
            return f"It needs an approver of the group {' or '.join(lacking)}."
        return "A rule forbids editing it." if edits and not self.editable else None


@dataclass(frozen=True, slots=True)
class Rule:
    config: ApprovalRule
    condition: "cel.Expression | None"

    @property
    def sees_calls(self) -> bool:
        return "calls" in (self.config.when or "")

    def holds(self, facts: JsonObject) -> bool:
        """Also if it cannot be evaluated: the result is then an error's text."""
        return self.condition is None or self.condition.eval(data=facts).value() is not False


def compile_rules(name: str, agent: AgentConfig) -> list[Rule]:
    return [
        Rule(rule, _compile(rule.when, f"agents.{name}.require_approval.{n}.when", agent.executors))
        for n, rule in enumerate(agent.require_approval)
    ]


def demand(
    rules: Iterable[Rule], args: JsonObject, context: JsonObject, calls: Iterable[MadeCall]
) -> Demand | None:
    """Return None if no rule holds."""
    facts = {"args": args, "context": context, "calls": [*calls]}
    if not (held := [rule.config for rule in rules if rule.holds(facts)]):
        return None
    approvers = dict.fromkeys(tuple(rule.approvers) for rule in held if rule.approvers)
    return Demand(tuple(approvers), all(rule.editable for rule in held))


def _compile(source: str | None, key: str, executors: list[str]) -> "cel.Expression | None":
    if source is None:
        return None
    if "calls" in source and (slips := set(_QUALIFIER.findall(source)).intersection(executors)):
        # It would match no call, and so switch a limit off.
        raise BadRuleError(f"{key}: a call's `tool` is its bare name, without `{min(slips)}.`.")
    try:
        expression = _environment().compile(source)
    except RuntimeError as error:
        cause = str(error).removeprefix("INVALID_ARGUMENT: ERROR: <input>:").splitlines()[0]
        raise BadRuleError(f"{key}: at {cause}") from None
    if expression.return_type().name() not in ("BOOL", "DYN"):
        raise BadRuleError(f"{key}: it must give true or false.")
    return expression


@cache
def _environment() -> "cel.Env":
    # A large library, which only those with conditions should have to load.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    kind = cel.Type
    fields = kind.Map(kind.STRING, kind.DYN)
    total = cel.Overload("sum_list", kind.DYN, [kind.List(kind.DYN)], impl=math.fsum)
    return cel.NewEnv(
        variables={"args": fields, "context": fields, "calls": kind.List(fields)},
        extensions=[
            ext_strings.ExtStrings(),
            cel.CelExtension("turnwire", [cel.FunctionDecl("sum", [total])]),
        ],
    )
