"""Looks through partials, bound methods, decorators and `__call__` to the function inside.

`inspect.signature` will not do: it shows what a partial binds by keyword as a default, which the
model could read and override, and it overlooks a partial that has `__wrapped__`.
"""

import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from inspect import Parameter
from typing import Any

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _signature = inspect.signature


@dataclass(frozen=True, slots=True)
class Target:
    function: Any
    """The innermost one, in whose module the annotations were written."""
    name: str
    doc: str
    parameters: list[Parameter]
    """Those that a caller has yet to give."""
    bound: frozenset[str] = frozenset()
    """The names of the others."""

    @property
    def is_method(self) -> bool:
        """It was defined in a class, and has yet to be bound to an instance."""
        takes_self = any(each.name in ("self", "cls") for each in self.parameters[:1])
        return takes_self and is_defined_in_class(self.function)

    def given(self, count: int, keywords: frozenset[str] = frozenset()) -> "Target":
        """What is left once `count` positional arguments and `keywords` are bound."""
        taken = {each.name for each in self.parameters[:count] if each.kind in POSITIONAL}
        kinds = {each.kind for each in self.parameters}
        if len(taken) < count and Parameter.VAR_POSITIONAL not in kinds:
            raise TypeError("more arguments are bound than the function takes")
        names = {each.name for each in self.parameters} - taken
        if Parameter.VAR_KEYWORD not in kinds and (unknown := keywords - names):
            raise TypeError(f"{min(unknown)!r} is bound twice, or the function does not take it")
        left = [each for each in self.parameters if each.name not in taken | keywords]
        if any(each.name in keywords for each in self.parameters if each.kind in POSITIONAL):
            left = [each for each in left if each.kind is not Parameter.VAR_POSITIONAL]
        return replace(self, parameters=left, bound=self.bound | taken | keywords)


def look_through(function: Any) -> Target:
    own = getattr(function, "__dict__", {})
    if inspect.ismethod(function):
        target = look_through(function.__func__).given(1)
        return replace(target, doc=inspect.getdoc(function) or target.doc)
    if isinstance(function, partial):
        target = look_through(function.func).given(len(function.args), frozenset(function.keywords))
    elif hasattr(function, "__wrapped__"):
        target = look_through(function.__wrapped__)
    elif inspect.isroutine(function) or isinstance(function, type):
        parameters = list(_signature(function).parameters.values())
        return Target(function, function.__name__, inspect.getdoc(function) or "", parameters)
    elif callable(function):
        target = _object(function)
    else:
        raise TypeError(f"a {type(function).__name__} cannot be called")
    if "__signature__" in own and not isinstance(function, partial):
        declared = _signature(function).parameters.values()
        target = replace(target, parameters=[p for p in declared if p.name not in target.bound])
    name, doc = own.get("__name__"), own.get("__doc__")
    # Around a partial, `functools.wraps` finds no name, and the docstring of `partial` itself.
    if inspect.isfunction(function) and hasattr(own["__wrapped__"], "__name__"):
        name, doc = function.__name__, function.__doc__
    return replace(target, name=name or target.name, doc=inspect.cleandoc(doc or "") or target.doc)


def _object(instance: Callable[..., Any]) -> Target:
    kind, call = type(instance), type(instance).__call__
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower()
    # A dataclass with no docstring has its signature for one, with the defaults of its fields.
    about = "" if (kind.__doc__ or "").startswith(f"{kind.__name__}(") else kind.__doc__
    docs = [inspect.cleandoc(doc) for doc in (about, call.__doc__) if doc]
    return replace(look_through(call).given(1), name=name, doc="\n\n".join(docs))


def is_defined_in_class(function: Any) -> bool:
    scope = getattr(function, "__qualname__", "").rpartition(".")[0]
    return bool(scope) and not scope.endswith("<locals>")


def is_async(function: Any) -> bool:
    """Whether calling it runs none of its body, so that it needs no thread."""
    if isinstance(function, partial):
        return is_async(function.func)
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )
