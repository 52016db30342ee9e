"""What the library does to its caller's process, and with its caller's mistakes."""

import copy
import pickle
import subprocess
import sys

import pytest

from turnwire import Client, KafkaSettings
from turnwire.client import TurnOptions
from turnwire_ops.testing import System
from turnwire_schemas.requests import REQUEST_TYPES, Message

UNCONNECTED = Client(KafkaSettings(kafka_bootstrap="127.0.0.1:1"))

USING_THE_LIBRARY = '''
import importlib, logging, pkgutil, sys
import aiokafka.admin, prometheus_client, structlog

def state():
    libraries = [m for n, m in sys.modules.items() if n.startswith(("aiokafka", "prometheus"))]
    classes = [v for m in libraries for v in vars(m).values() if isinstance(v, type)]
    values = {(o, name): v for o in libraries + classes for name, v in vars(o).items()}
    levels = {n: logging.getLogger(n).level for n in ("", "aiokafka", "uvicorn")}
    logs = {"structlog": structlog.is_configured(), "handlers": len(logging.root.handlers)}
    return values | levels | logs

before = state()
import turnwire, turnwire_ops.pytest_plugin, turnwire_ops.testing
for module in pkgutil.walk_packages(turnwire.__path__, "turnwire."):
    importlib.import_module(module.name)

@turnwire.tool
def find(title: str) -> str:
    """Find a book.

    Args:
        title: Whose type is left to the signature.
    """

after = state()
print([name for name, value in before.items() if after[name] is not value])
'''


def test_the_library_changes_nothing_global():
    run = subprocess.run([sys.executable, "-c", USING_THE_LIBRARY], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("[]\n", "")


async def test_ask_refuses_a_misspelt_option():
    with pytest.raises(TypeError, match=r"'conversation'\. Did you mean 'conversation_id'"):
        await UNCONNECTED.ask("x", conversation="c1")


@pytest.mark.parametrize(("wrong", "right"), [("tool", "tools"), ("token", "tokens")])
def test_stream_refuses_a_misspelt_option_before_it_is_iterated(wrong, right):
    with pytest.raises(TypeError, match=f"Did you mean '{right}'"):
        UNCONNECTED.stream("x", **{wrong: None})


def test_the_fixture_refuses_a_misspelt_option():
    with pytest.raises(TypeError, match="Did you mean 'approve'"):
        System(None, None, None, "default").ask("x", approved=True)


def test_every_optional_field_of_a_message_is_an_option():
    in_content = {"content", "images"}
    assert TurnOptions.__optional_keys__ == Message.model_fields.keys() - {"type", *in_content}


@pytest.mark.parametrize("kind", REQUEST_TYPES.values())
def test_building_a_request_refuses_a_misspelt_field(kind):
    with pytest.raises(TypeError, match="Did you mean 'request_id'"):
        kind(conversation_id="c", requestid="r")


def test_a_request_from_the_wire_may_have_unknown_fields():
    message = Message.model_validate({"conversation_id": "c", "content": "x", "later": 1})
    assert message == copy.deepcopy(message) == pickle.loads(pickle.dumps(message))
