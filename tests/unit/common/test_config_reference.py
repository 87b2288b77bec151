import json

import json5
import pytest
from jsonschema import Draft202012Validator

from clawbus_common.config.json_schema import json_schema
from clawbus_common.config.keys import SCHEMA_FILE
from clawbus_common.config.reference import REFERENCE_FILE, reference_text, schema_text
from tests.support.paths import ROOT

STALE = "Run `python -m clawbus_common.config.reference`."


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(SCHEMA_FILE.read_bytes())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_schema_and_the_reference_are_current():
    schema = json_schema()
    assert SCHEMA_FILE.read_text() == schema_text(schema), STALE
    assert (ROOT / REFERENCE_FILE).read_text() == reference_text(schema), STALE


def test_every_key_has_a_description():
    assert [row for row in reference_text(json_schema()).splitlines() if row.endswith("|  |")] == []


def test_the_schema_takes_what_people_write(validator):
    written = {
        "$schema": "./clawbus.schema.json",
        "meta": {"lastTouchedVersion": "2026.3.13"},
        "gateway": {"port": "${PORT}", "bind": "${BIND}"},
        "bindings": {"$include": "bindings.json5"},
        "agents": {
            "defaults": {"model": "a/b", "heartbeat": {"every": "2h"}, "compaction": {"mode": "safeguard"}},
            "list": [{"$include": "main.json5"}, {"id": "b", "identity": {}, "model": {"primary": "a/b"}}],
        },
        "channels": {"telegram": {"tokenFile": "t", "allowFrom": [42, "tg:7"], "streaming": "off"}},
        "pipelines": {"a": ["main", {"agentId": "b"}]},
        "budget": {"dailyUsd": None},
        "mcp": {"servers": {"s": {"url": "https://s.test", "type": "http", "env": {"A": True, "B": 1}}}},
    }
    for config in (
        written,
        *(json5.loads(file.read_text()) for file in ROOT.glob("examples/*/clawbus.json")),
    ):
        validator.validate(config)


@pytest.mark.parametrize(
    "config",
    [
        {"gateway": {"prot": 1}},
        {"gateway": {"port": 70000}},
        {"gateway": {"port": "many"}},
        {"gateway": {"bind": "all"}},
        {"agents": {"list": [{"name": "no id"}]}},
        {"agents": {"list": {"main": {}}}},
        {"channels": {"telegram": {"accounts": {"a": {"token": "x"}}}}},
    ],
)
def test_the_schema_refuses_mistakes(validator, config):
    assert not validator.is_valid(config)
