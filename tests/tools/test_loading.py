"""Every tool that a project declares is served, or loading fails and says why."""

import sys
from textwrap import dedent

import pytest

from tests.tools.running import answer, offered
from turnwire import SetupError, ToolError
from turnwire_executor.toolbox import open_module
from turnwire_ops.doctor.tools import check_module

HEAD = """
import functools, inspect
from turnwire import ToolError, tool

def guard(function):
    @functools.wraps(function)
    def checked(**arguments):
        raise ToolError(f"{function.__name__} is not for you.")
    return checked

@tool
def own(): ...
"""
BILLING = """
from turnwire import tool

RATE = 2

def total(): ...

@tool
def refund(): ...

@tool
def void(): ...

ALL = [refund, void]
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "billing.py").write_text(BILLING)
    (tmp_path / "between.py").write_text("from billing import refund")
    (tmp_path / "helpers.py").write_text("from billing import RATE")

    def write(source):
        (tmp_path / "desk.py").write_text(HEAD + dedent(source))
        return str(tmp_path / "desk.py")

    yield write
    for name in ("desk", "billing", "between", "helpers", "shop", "shop.reads", "shop.payments"):
        sys.modules.pop(name, None)


async def served(*sources):
    async with open_module(*sources) as toolbox:
        return {tool.spec.name: tool for tool in toolbox}


@pytest.mark.parametrize(
    "source",
    [
        "@guard\n@tool\ndef pay(): ...",
        "@functools.cache\n@guard\n@tool\ndef pay(): ...",
        "@tool\n@guard\n@tool\ndef pay(): ...",
        "TOOLS = [guard(tool(name='pay')(lambda: None))]",
    ],
)
async def test_a_decorator_above_a_tool_runs_with_each_call(write, source):
    tools = await served(write(source))
    assert list(tools) == ["own", "pay"]
    with pytest.raises(ToolError, match="is not for you"):
        tools["pay"].function()


async def test_a_decorator_sees_the_name_and_kind_of_the_function(write):
    source = """
        @tool
        async def pay(amount: int): ...
        assert inspect.iscoroutinefunction(pay) and not inspect.iscoroutinefunction(own)
        assert (pay.__name__, list(inspect.signature(pay).parameters)) == ("pay", ["amount"])
    """
    await served(write(source))


@pytest.mark.parametrize(
    ("source", "others"),
    [
        ("TOOLS = [tool(name=name)(lambda: 1) for name in 'ab']", ["a", "b"]),
        ("TOOLS = {'x': (own, {tool(name='a')(lambda: 1)})}\nTOOLS['loop'] = TOOLS", ["a"]),
        ("alias = own", []),
        ("@tool\ndef own(): ...", []),
        ("class Desk:\n    def pay(self): ...\npay = tool(Desk().pay)", ["pay"]),
        ("from billing import *", ["refund", "void"]),
        ("from billing import refund", ["refund"]),
        ("import billing\nrefund = guard(billing.refund)", ["refund"]),
        ("from billing import total", []),
        ("from billing import RATE", []),
    ],
)
async def test_a_module_serves_the_tools_that_it_names_and_no_more(write, source, others):
    assert list(await served(write(source))) == ["own", *others]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("class Desk:\n    @tool\n    def pay(self): ...", "'pay'.*method"),
        ("class Desk:\n    def pay(self): ...\npay = tool(Desk.pay)", "'pay'.*method"),
        ("@(lambda f: lambda: f())\n@tool\ndef pay(): ...", "'pay'.*functools.wraps"),
        ("guarded = guard(own)", "'own'.*both with and without"),
        ("import billing", "'refund'.*from billing import refund"),
        ("import billing, helpers", "'refund'.*from billing import refund"),
        ("for n in 'ab':\n    @tool(name=n)\n    def pay(): ...", "'a'.*place in a list"),
        ("tool(name='pay')(lambda: None)", "'pay'.*Give it a name"),
        ("import between", "'refund'.*from billing import refund"),
        ("from billing import ALL", "'refund'.*from billing import refund"),
        ("from billing import refund, ALL", "'void'.*from billing import void"),
    ],
)
async def test_a_tool_that_would_be_missing_stops_the_executor(write, source, cause):
    with pytest.raises(SetupError, match=cause):
        await served(write(source))


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("print('Loading')", None),
        ("import a_library_that_only_the_executor_has", None),
        ("import billing", "from billing import refund"),
        ("@tool\ndef pay(): ...", "has not announced pay"),
    ],
)
async def test_doctor_finds_what_the_executor_would(write, tmp_path, source, problem):
    write(source)
    found = check_module(["desk.py"], tmp_path, {}, announced=["own"])
    assert problem in found if problem else found is None


async def test_a_package_can_hold_the_modules_of_two_executors(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (package := tmp_path / "shop").mkdir()
    (package / "__init__.py").write_text("from . import payments, reads")
    (package / "payments.py").write_text(BILLING)
    (package / "reads.py").write_text(HEAD)
    assert list(await served("shop.reads")) == ["own"]


DESK = """
class Desk:
    def __init__(self, name): self.name = name
    {}
    def pay({}amount: int): return f"Paid {{amount}}"
    def close(self): ...
"""


@pytest.mark.parametrize(
    ("decorators", "first", "rest"),
    [
        (["tool"], "self, ", "desk = Desk('a')"),
        (["tool"], "self, ", "desks = [Desk('a')]"),
        (["tool"], "self, ", "pay = Desk('a').pay"),
        (["tool"], "self, ", "desk = Desk('a'); pay = desk.pay; ALL = [desk.pay, desk]"),
        (["tool"], "self, ", "class Front(Desk): ...\ndesk = Front('a')"),
        (["passing", "tool"], "self, ", "desk = Desk('a'); pay = desk.pay"),
        (["tool", "passing"], "self, ", "desk = Desk('a')"),
        (["staticmethod", "tool"], "", ""),
        (["staticmethod", "tool"], "", "desk = Desk('a')"),
        (["tool", "staticmethod"], "", "desk = Desk('a')"),
        (["classmethod", "tool"], "cls, ", "desk = Desk('a')"),
        (["tool", "classmethod"], "cls, ", ""),
    ],
)
async def test_a_marked_method_is_served_once_and_the_others_are_not(
    write, decorators, first, rest
):
    passing = "def passing(f): return functools.wraps(f)(lambda *a, **k: f(*a, **k))"
    desk = DESK.format("\n    ".join(f"@{each}" for each in decorators), first)
    tools = await served(write(passing + desk + rest))
    assert (list(tools), list(offered(tools["pay"]))) == (["own", "pay"], ["amount"])
    assert await answer(tools["pay"], {"amount": 5}) == "Paid 5"


async def test_two_objects_with_one_tool_are_refused(write):
    with pytest.raises(SetupError, match="Two tools are named 'pay'"):
        await served(write(DESK.format("@tool", "self, ") + "a, b = Desk('a'), Desk('b')"))


EXISTING = """
from pydantic import BaseModel

def find(key: str, city: str): return f"{key} {city}"

class Crm(BaseModel):
    def add(self, name: str): ...
    def drop(self, name: str): ...
    def _connect(self): ...
    @property
    def size(self): raise RuntimeError

async def lifespan(app): yield

crm, count = Crm(), 3
in_oban = functools.partial(find, city="Oban")
SOME = [own, find, crm.add]
BY_NAME = {"a": functools.partial(find, "a"), "b": functools.partial(find, "b")}
"""


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        ("own", ["own"]),
        ("find", ["find"]),
        ("in_oban", ["in_oban"]),
        ("crm", ["add", "drop"]),
        ("crm.add", ["add"]),
        ("SOME", ["own", "find", "add"]),
        ("BY_NAME", ["a", "b"]),
    ],
)
async def test_a_name_after_the_module_serves_code_that_is_not_marked(write, name, tools):
    found = await served(f"{write(EXISTING)}:{name}")
    assert list(found) == tools
    assert all(each.spec.needs_approval for each in found.values())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("fnd", "Did you mean 'find'"),
        ("crm.ad", "Did you mean 'add'"),
        ("Crm", "Name an instance"),
        ("Crm.add", "on an instance"),
        ("count", "int is not a function"),
    ],
)
async def test_a_name_that_holds_no_tool_is_refused_with_the_cause(write, name, cause):
    with pytest.raises(SetupError, match=cause):
        await served(f"{write(EXISTING)}:{name}")


@pytest.mark.parametrize("source", ["", "import billing", "from billing import refund, ALL"])
@pytest.mark.parametrize("order", [1, -1])
async def test_several_modules_serve_each_tool_once(write, tmp_path, source, order):
    sources = [write(source), str(tmp_path / "billing.py")][::order]
    assert sorted(await served(*sources)) == ["own", "refund", "void"]


@pytest.mark.parametrize(("own", "expected"), [("", "desk"), ("billing", "billing")])
async def test_a_tool_gets_its_own_modules_resources_or_the_only_ones(
    write, tmp_path, own, expected
):
    lifespan = "async def lifespan():\n    yield {!r}\n".format
    source = "from turnwire import *\n@tool\ndef seen(ctx: ToolContext): return ctx.resources\n"
    (tmp_path / "billing.py").write_text(source + (own and lifespan(own)))
    async with open_module(write(lifespan("desk")), str(tmp_path / "billing.py")) as toolbox:
        _, (seen, resources) = toolbox.items()
        assert await answer(seen, resources=resources) == expected


async def test_a_tool_reports_progress_when_several_modules_have_a_lifespan(write, tmp_path):
    lifespan = "async def lifespan():\n    yield\n"
    source = "from turnwire import *\n@tool\ndef slow(ctx: ToolContext): ctx.progress('Half')\n"
    (tmp_path / "billing.py").write_text(source + lifespan)
    notes = []
    async with open_module(write(lifespan), str(tmp_path / "billing.py")) as (_, slow):
        await answer(slow, on_progress=notes.append)
    assert notes == ["Half"]


def test_doctor_loads_every_source(write, tmp_path):
    write("")
    found = check_module(["desk.py", "billing:void"], tmp_path, {}, announced=["own"])
    assert "has not announced void," in found


async def test_a_module_may_hold_only_hooks_and_the_doctor_sees_a_new_one(write, tmp_path):
    (tmp_path / "helpers.py").write_text("from turnwire import hook\n@hook\ndef redact(text): ...")
    assert (await served(str(tmp_path / "helpers.py")))["redact"].kind == "hook"
    found = check_module(["helpers.py"], tmp_path, {}, announced=["redact"])
    assert "has not announced redact (a hook)" in found
