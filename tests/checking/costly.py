"""Schemas and values that would keep an unbounded checker busy, each with its true verdict."""

import random
from itertools import product
from typing import Any, NamedTuple

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


class Case(NamedTuple):
    schema: dict
    value: Any
    is_valid: bool


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def chain(keyword, length, *, width=2, last=None):
    links = {f"d{n}": {keyword: [ref(f"d{n + 1}")] * width} for n in range(length)}
    return {"$defs": links | {f"d{length}": last or {"type": "integer"}}, **ref("d0")}


def nested(times, wrap, innermost):
    for _ in range(times):
        innermost = wrap(innermost)
    return innermost


def expression_schema():
    """The tag comes after the first child, so a checker that goes in order meets it late."""
    operand = {"anyOf": [ref("add"), ref("sub"), ref("mul"), {"type": "integer"}]}
    kinds = {
        kind: {
            "type": "object",
            "properties": {"left": operand, "op": {"const": kind}, "right": operand},
            "required": ["left", "op", "right"],
        }
        for kind in ("add", "sub", "mul")
    }
    return {"$defs": kinds, **operand}


def expression(depth, leaf):
    return nested(depth, lambda left: {"left": left, "op": "mul", "right": 1}, leaf)


def _dynamic_chain(length):
    """Each way through it has other dynamic anchors in force."""
    links = {
        f"{side}{n}": {
            "$id": f"{side}{n}",
            "$dynamicAnchor": f"{side}{n}",
            "allOf": [{"$ref": f"a{n + 1}"}, {"$ref": f"b{n + 1}"}] if n < length else [{}],
        }
        for n in range(length + 1)
        for side in "ab"
    }
    return {"$defs": links, "$ref": "a0"}


def _forking_chain(length):
    links = {
        f"d{n}": {"type": "object", "properties": dict.fromkeys("abcd", ref(f"d{n + 1}"))}
        for n in range(length)
    }
    return {"$defs": links | {f"d{length}": {}}, **ref("d0")}


def _letters(count):
    return "".join(random.Random(1).choices("ab", k=count))


def _patterns(sources):
    return {"allOf": [{"pattern": source} for source in sources]}


def small_cases():
    """Each takes a client a few kilobytes at most."""
    return {
        "a wrong leaf at depth 10": Case(expression_schema(), expression(10, "x"), False),
        "a wrong leaf at depth 60": Case(expression_schema(), expression(60, "x"), False),
        "17 chained anyOf": Case(chain("anyOf", 17), "x", False),
        "60 chained allOf": Case(chain("allOf", 60), "x", False),
        "60 chained oneOf": Case(chain("oneOf", 60), 1, False),
        "a chain under unevaluatedProperties": Case(
            chain("anyOf", 40, last={"properties": {"a": {}}}) | {"unevaluatedProperties": False},
            {"a": 1, "b": 2},
            False,
        ),
        "a chain through properties": Case(_forking_chain(18), {"a": {"b": 1}}, False),
        "a chain of dynamic anchors": Case(_dynamic_chain(25), 1, True),
        "a circle of references": Case({"allOf": [{"$ref": "#"}], "type": "null"}, 1, False),
        "a dynamic circle": Case(
            {"$dynamicAnchor": "a", "$dynamicRef": "#a", "type": "null"}, 1, False
        ),
        "backtracking": Case({"items": {"pattern": r"^(a*)*\1b$"}}, ["a" * 40] * 50, False),
        "backtracking under not": Case({"not": {"pattern": r"^((a*)*\2b|a*)$"}}, "a" * 40, False),
        "backtracking on names": Case(
            {"patternProperties": {r"^((a*)*\2b|a*)$": False}}, {"a" * 40: 1}, False
        ),
        "large patterns": Case(_patterns(rf"\p{{L}}{{150}}{n}+" for n in range(50)), "a", False),
        "the largest pattern": Case({"pattern": r"^\p{L}{1,235}x+$"}, "a", False),
        "a run that starts anywhere": Case({"pattern": "^.*a[ab]{2000}c"}, _letters(1500), False),
        "folded patterns": Case({"pattern": "(?i)" + r"\p{Any}" * 500}, "a", False),
        "nested counts": Case({"pattern": "((a{1000}){1000}){1000}"}, "a", False),
    }


def large_cases():
    """Each has a large schema or a large value."""
    wide = [{"properties": {"a": {"minimum": n, "maximum": n}}} for n in range(600)]
    names = [f"name{n}" for n in range(15_000)]
    alike = [*map(list, product(range(9 * 10**16 - 7, 9 * 10**16 + 8), repeat=3))]
    return {
        "a schema of 4 MiB": Case({"enum": [f"{n:060}" for n in range(65_000)]}, "x", False),
        "20,000 chained references": Case(chain("allOf", 20_000, width=1), "x", False),
        "900 chained references": Case(chain("allOf", 900, width=1), "x", False),
        "the most subschemas": Case(
            {"allOf": [{"minimum": -n, "type": "integer"} for n in range(1300)]}, 1.5, False
        ),
        "a malformed schema, deep down": Case(
            {"$schema": DRAFT_7, **nested(60, lambda s: {"items": s}, {"type": names})}, [], False
        ),
        "long integers in a draft 4 enum": Case(
            {"$schema": DRAFT_4, "enum": [2**63 + n for n in range(10_000)]}, 1, False
        ),
        "lists that share a hash": Case({"required": alike}, {}, False),
        "the same in a draft 4 enum": Case({"$schema": DRAFT_4, "enum": alike}, 1, False),
        "unclosed classes": Case({"pattern": "[" * 20_000}, "a", False),
        "unclosed classes in a lookahead": Case({"pattern": "^(?=" + "[" * 20_000}, "a", False),
        "unclosed properties": Case({"pattern": r"\p{" * 2500}, "a", False),
        "counts of counts": Case({"pattern": "a" + "{999999}" * 3000}, "a", False),
        "many escapes": Case({"pattern": r"\d" * 2900}, "a", False),
        "control escapes": Case({"pattern": r"\cA" * 950}, "a", False),
        "folded classes": Case({"pattern": "(?i)(?<=a)" + r"[\w\W]" * 240}, "a", False),
        "many patterns": Case(
            _patterns(f"a[ab]{{14}}{n}|$" for n in range(150)), _letters(2000), True
        ),
        "a wide pattern": Case({"pattern": "a[ab]{2000}c"}, _letters(10**6), False),
        "a narrow pattern": Case({"pattern": "a[ab]{20}c"}, _letters(400_000), False),
        "a lookahead at each character": Case({"pattern": "(?=.*x)a"}, "a" * 10**6, False),
        "a regex as a format": Case(
            {"$schema": DRAFT_7, "format": "regex"},
            "".join(f"(?<a{n}>a)" for n in range(80_000)),
            True,
        ),
        "unique long integers": Case(
            {"uniqueItems": True}, [2**63 + n for n in range(45_000)], True
        ),
        "a wide enum of fractions": Case(
            {"items": {"enum": [n + 0.5 for n in range(10_000)]}}, [7] * 300_000, False
        ),
        "extreme multiples": Case({"items": {"multipleOf": 1e-300}}, [1.7e308] * 100_000, True),
        "a wide oneOf on a long array": Case(
            {"items": {"oneOf": wide}}, [{"a": 599}] * 100_000, True
        ),
        "many contains": Case(
            {"allOf": [{"contains": {"const": n}} for n in range(900)]}, [-1] * 300_000, False
        ),
        "many errors about one large value": Case({"required": names}, {"a": [1] * 400_000}, False),
        "an error for each item": Case({"items": {"type": "string"}}, [1] * 500_000, False),
        "a long row of expressions": Case(
            expression_schema() | {"anyOf": [{"items": ref("mul")}]},
            [expression(5, 1) for _ in range(6000)],
            True,
        ),
        "many evaluated properties": Case(
            chain("allOf", 100, last={"additionalProperties": True})
            | {"unevaluatedProperties": False},
            {f"{n:x}": 0 for n in range(90_000)},
            True,
        ),
        "many remembered faults": Case(
            {"$defs": {"a": {"type": "null"}}, "contains": ref("a"), "pattern": "a"},
            list(range(150_000)),
            False,
        ),
    }
