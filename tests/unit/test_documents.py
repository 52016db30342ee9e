import json
from pathlib import Path

import jsonschema_rs

from tests.conversation.driver import Driver, call
from turnwire_schemas.documents import documents

SCHEMAS = Path(__file__).parents[2] / "schemas"


def validator(name):
    return jsonschema_rs.validator_for(json.loads((SCHEMAS / f"{name}.schema.json").read_text()))


def test_the_generated_documents_are_current():
    assert {p.name: p.read_text() for p in SCHEMAS.glob("*.json")} == documents(), "make schemas"


def test_the_smallest_request_fits_the_published_schema():
    assert validator("request").is_valid({"conversation_id": "c1", "content": "When?"})
    assert not validator("request").is_valid({"conversation_id": "c1"})


def test_a_turns_records_fit_the_published_schemas():
    driver = Driver()
    driver.make(call("hours", branch="west"), call("renew"), deadline_s=1)
    driver.wait(1)
    for name, records in (("event", driver.events), ("call", driver.dispatched)):
        assert records
        assert all(validator(name).is_valid(json.loads(record.encode())) for record in records)
