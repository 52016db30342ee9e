import codecs
import gzip
import io
import json
from collections.abc import Callable
from typing import Any

import pytest

from tests.transfer.files import SETUP, conversation, export_of
from turnwire_schemas.exports import ExportError, read_export

LINES = export_of(conversation("a"), conversation("b"))
FILE = b"".join(LINES)


def read(file: bytes) -> list[bytes]:
    return [each.conversation.line() for each in read_export(io.BytesIO(file))]


def refusal(file: bytes) -> str:
    with pytest.raises(ExportError) as caught:
        read(file)
    return str(caught.value)


def edited(change: Callable[[Any], object]) -> bytes:
    lines = [json.loads(line) | {"checksum": None} for line in LINES]
    change(lines[2])
    return "\n".join(map(json.dumps, lines)).encode()


def test_a_conversation_comes_with_its_line_and_its_setups() -> None:
    assert [(each.line, each.setups) for each in read_export(LINES)] == [
        (3, {SETUP.id: SETUP}),
        (4, {SETUP.id: SETUP}),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + FILE,
        FILE.replace(b"\n", b"\r\n"),
        b"\n" + FILE.replace(b"\n", b"\n \n"),
        FILE.rstrip(),
        FILE.replace(b"86400.0", b"86400"),
        "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in LINES).encode(),
        b"".join([*export_of(conversation("a")), codecs.BOM_UTF8, *export_of(conversation("b"))]),
    ],
    ids=["bom", "crlf", "blank lines", "no last break", "jq", "written again", "joined"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved: bytes) -> None:
    assert read(saved) == LINES[2:4]


def test_a_cut_at_any_byte_is_refused_with_its_line() -> None:
    for size in range(0, len(FILE) - 1, 3):
        line = FILE[:size].rstrip().count(b"\n") + 1
        assert refusal(FILE[:size]).startswith(f"line {line}: ")


def test_a_change_to_any_byte_is_refused_with_its_line() -> None:
    for at in range(0, len(FILE), 3):
        line = FILE[:at].count(b"\n") + 1
        damaged = FILE[:at] + bytes([FILE[at] ^ 2]) + FILE[at + 1 :]
        assert refusal(damaged).startswith(f"line {line}: ")


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (b"".join(LINES[:-1]), "line 4: The export is cut off after this line"),
        (b"".join(LINES[:-1] + LINES), "line 5: The export from line 1 is cut off"),
        (b"".join(LINES[1:]), "line 1: No line of type"),
        (b"".join(LINES[:2] + LINES[3:]), "line 4: Lines are missing or repeated"),
        (b"".join(LINES[:1] + LINES[2:]), "line 4: Lines are missing or repeated"),
        (FILE.replace(b'"version":1', b'"version":2'), "line 1: The export is in version 2"),
        (FILE.decode().encode("utf-16"), "line 1: The file is UTF-16"),
        (gzip.compress(FILE), "line 1: The file is compressed"),
        (json.dumps(json.loads(LINES[0]), indent=2).encode(), "line 1: An export has one whole"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(file: bytes, words: str) -> None:
    assert refusal(file).startswith(words)


def test_a_line_without_a_checksum_may_be_edited() -> None:
    assert b"[removed]" in read(edited(lambda c: c["entries"][0].update(content="[removed]")))[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: c["entries"].pop(0), "entry 0 is missing"),
        (lambda c: c["entries"].pop(), "head.length is 4, and its history has 3 places"),
        (lambda c: c["entries"].reverse(), "entry 2 is repeated or out of order"),
        (lambda c: c["entries"][1].pop("calls"), "entry 2 is a result that no call asked for"),
        (lambda c: c["entries"][2].update(call_id="c2"), "entry 2 is not the result of 'c1'"),
        (lambda c: c["entries"][3].update(calls=c["entries"][1]["calls"]), "'c1' has no result"),
        (lambda c: c["entries"][3].update(step={"setup": "s2"}), "names the setup 's2'"),
        (lambda c: c["entries"][0].update(role="summary"), "belong in the thread 'summary'"),
        (lambda c: c["entries"][0].update(contents="x"), "entries.0.contents"),
        (lambda c: c["head"].update(window={"summarized": 2}), "summary 2, which is missing"),
        (lambda c: c["head"].update(window={"start": 9}), "reaches past the end"),
    ],
)
def test_an_edit_that_breaks_a_history_is_refused(
    change: Callable[[Any], object], words: str
) -> None:
    problem = refusal(edited(change))
    assert problem.startswith("line 3: ")
    assert words in problem


def test_a_changed_setup_is_refused_even_without_its_checksum() -> None:
    line = json.loads(LINES[1])
    del line["checksum"]
    line["setup"]["instructions"] = "Be rude."
    assert refusal(FILE.replace(LINES[1].strip(), json.dumps(line).encode())).startswith(
        "line 2: A setup"
    )
