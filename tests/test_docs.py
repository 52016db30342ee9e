"""The manual's snippets run, its links lead somewhere, and its reference fits the code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from infra import reference
from turnwire.runtime.config import load_config
from turnwire_ops.testing import System, call
from turnwire_schemas.config import Config
from turnwire_schemas.requests import Message

ROOT = Path(__file__).parents[1]
PATTERNS = ["*.md", "docs/**/*.md", "examples/README.md", "examples/*/README.md"]
PAGES = [page for pattern in PATTERNS for page in sorted(ROOT.glob(pattern))]
FENCE = re.compile(r'^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```$', re.MULTILINE)
BLOCKS = [(page, *block) for page in PAGES for block in FENCE.findall(page.read_text())]


def untitled(language):
    return [
        pytest.param(text, id=page.name)
        for page, its_language, title, text in BLOCKS
        if its_language == language and not title
    ]


def python(project, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def project(tmp_path):
    """The tutorial's project: every snippet that has a file name."""
    for _, _, title, text in BLOCKS:
        if title:
            (tmp_path / title).write_text(text)
    return tmp_path


@pytest.mark.kafka
def test_the_tutorials_test_passes(project):
    assert "1 passed" in python(project, "-m", "pytest", f"--basetemp={project / 'run'}")


@pytest.mark.kafka
def test_the_backends_get_their_replies(project):
    with System.running(project / "turnwire.yaml", project / ".turnwire") as system:
        system.model.says(call("order_status", order_id="A-17"), "It is packed.")
        assert python(project, "backend.py") == "It is packed.\n"
        system.model.says("Packed.", call("cancel_order", order_id="A-17"), "It is cancelled.")
        assert python(project, "conversation.py") == "Packed.\nIt is cancelled."
        system.model.says("Shipped.")
        assert python(project, "blocking.py") == "Shipped.\n"
        system.model.says(call("locate"), "Oslo's.", call("locate"), "Oslo's.")
        assert python(project, "client_tools.py") == "Oslo's.\nturn.completed\n"
        system.model.says("Packed.", "Lost.")
        read = "user: Where is order A-17?\nassistant: Packed.\nLost.\n"
        assert python(project, "reading.py") == read
        assert len(system.client().conversations(user="ann").conversations) == 2
        cancel = call("cancel_order", order_id="A-17")
        system.model.says(call("locate"), "On its way.", cancel, "It is cancelled.")
        assert python(project, "with_responses.py") == "On its way.\nIt is cancelled.\n"


@pytest.mark.parametrize("text", untitled("python"))
def test_a_python_snippet_runs(text, tmp_path):
    (tmp_path / "snippet.py").write_text(text)
    python(tmp_path, "snippet.py")


@pytest.mark.parametrize("text", untitled("yaml"))
def test_a_configuration_snippet_is_valid(text, tmp_path):
    """A fragment gets what it leaves out."""
    model = next(iter(re.findall(r"^models:\n  ([\w-]+):", text, re.MULTILINE)), "m")
    rest = {
        "models:": "{m: {local: smollm2}}",
        "agents:": f"{{a: {{model: {model}}}}}",
        "executors:": "{library: {}}",
    }
    missing = [f"{key} {value}\n" for key, value in rest.items() if f"\n{key}" not in f"\n{text}"]
    (tmp_path / "turnwire.yaml").write_text(text + "".join(missing))
    assert load_config(tmp_path / "turnwire.yaml").agents


@pytest.mark.parametrize("text", untitled("json"))
def test_a_json_snippet_parses(text):
    value = json.loads(text)
    assert value.keys() != {"conversation_id", "content"} or Message(**value)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_its_heading(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in map(reference.anchor_of, headings), f"{path}#{anchor}"


def test_the_generated_reference_is_current():
    written = {page.name: page.read_text() for page in reference.FOLDER.glob("*.md")}
    generated = {name: text for name, text in written.items() if text.startswith(reference.NOTICE)}
    assert generated == reference.pages(), "make reference"


def test_every_configuration_key_is_explained():
    schema = Config.model_json_schema()
    unexplained = [
        f"{section['title']}.{key}"
        for section in (schema, *schema["$defs"].values())
        for key, field in section["properties"].items()
        if not field.get("description")
    ]
    assert unexplained == []


def test_every_page_is_in_a_table_of_pages():
    tables = [ROOT / "README.md", reference.FOLDER / "README.md"]
    listed = {
        (table.parent / path).resolve()
        for table in tables
        for path in re.findall(r"\]\(([^)#]+\.md)\)", table.read_text())
    }
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md")} <= listed
