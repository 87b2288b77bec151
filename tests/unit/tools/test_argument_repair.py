import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_runner.mcp_client.servers import AnyArguments
from clawbus_runner.tools.registry import TOOLS
from clawbus_runner.tools.tool import Tool, ToolError
from clawbus_runner.tools.validation.arguments import arguments_for

PLACE = {"type": "object", "properties": {"city": {"type": "string"}, "zip": {"type": "integer"}}}
SCHEMA = {
    "type": "object",
    "$defs": {"Place": PLACE, "Loop": {"$ref": "#/$defs/Loop"}},
    "properties": {
        "query": {"type": "string"},
        "max_hits": {"type": "integer"},
        "ratio": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "exact": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "ids": {"type": "array", "items": {"type": "integer"}},
        "unit": {"enum": ["celsius", "fahrenheit"]},
        "near": {"$ref": "#/$defs/Place"},
        "stops": {"type": "array", "items": {"$ref": "#/$defs/Place"}},
        "key": {"type": ["string", "integer"]},
        "loop": {"$ref": "#/$defs/Loop"},
    },
    "required": ["query"],
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text("a1,[]{}\"' ", max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from([*SCHEMA["properties"], "arguments", "city", "content", "path"]), inner
        )
    ),
    max_leaves=8,
)


def served(schema):
    return Tool("s__find", "", AnyArguments, None, side_effects=False, parameters=schema)


def sent_on(arguments, schema=SCHEMA):
    return arguments_for(served(schema), json.dumps(arguments))[0].model_extra


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"max_hits": "5", "ratio": "0.5", "exact": "True"}, {"max_hits": 5, "ratio": 0.5, "exact": True}),
        ({"max_hits": 5.0, "exact": 0}, {"max_hits": 5, "exact": False}),
        ({"max_hits": None, "exact": "", "unit": "", "tags": "null", "ratio": None}, {"ratio": None}),
        ({"tags": '["a", 2]', "ids": "[1, 2]"}, {"tags": ["a", "2"], "ids": [1, 2]}),
        ({"tags": "['a', 'b']", "ids": "1, 2"}, {"tags": ["a", "b"], "ids": [1, 2]}),
        ({"tags": "007", "ids": "7"}, {"tags": ["007"], "ids": [7]}),
        ({"tags": 5, "max_hits": [3]}, {"tags": ["5"], "max_hits": 3}),
        ({"maxHits": 3, "unit": "Celsius"}, {"max_hits": 3, "unit": "celsius"}),
        ({"near": '{"City": "杭州", "zip": "310000"}'}, {"near": {"city": "杭州", "zip": 310000}}),
        ({"stops": {"zip": "1"}}, {"stops": [{"zip": 1}]}),
        ({"stops": '{"zip": "1"}'}, {"stops": [{"zip": 1}]}),
        ({"key": "5", "loop": "5", "other": "5"}, {"key": "5", "loop": "5", "other": "5"}),
    ],
)
def test_a_servers_tool_gets_what_the_model_plainly_meant(written, meant):
    assert sent_on({"query": "null"} | written) == {"query": "null"} | meant


@pytest.mark.parametrize(
    "written",
    [
        {"query": 12},
        {"q": "12"},
        {"query": ["12"]},
        {"arguments": {"query": "12"}},
        {"name": "s__find", "parameters": '{"Query": "12"}'},
        {"input": {"arguments": {"query": "12"}}},
    ],
)
def test_aliases_and_wrappers_are_seen_through(written):
    assert sent_on(written) == {"query": "12"}


def test_flat_arguments_go_into_a_tools_only_object():
    schema = {"type": "object", "properties": {"params": PLACE}, "required": ["params"]}
    assert sent_on({"zip": "1"}, schema) == sent_on({"params": {"zip": 1}}, schema) == {"params": {"zip": 1}}


@pytest.mark.parametrize(
    ("written", "told"),
    [
        ({"query": "a", "max_hits": "many"}, 'max_hits: must be integer, not "many"'),
        ({"query": "a", "max_hits": 2.5}, "max_hits: must be integer, not 2.5"),
        ({"query": "a", "tags": "Paris, Texas"}, 'tags: must be array, not "Paris, Texas"'),
        ({"query": "a", "ids": "1,000"}, "ids: must be array"),
        ({"query": "a", "unit": "kelvin"}, 'unit: must be "celsius" or "fahrenheit", not "kelvin"'),
        ({"query": "a", "stops": [{"zip": "x"}]}, "stops[0].zip: must be integer"),
        (
            {"q": "a", "search": "b"},
            "query: is missing. It does not know: q, search. It takes: query (string, req",
        ),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(written, told):
    with pytest.raises(ToolError) as error:
        sent_on(written)
    assert told in str(error.value)


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("write", {"filePath": "a", "text": "b", "append": None}, {"path": "a", "content": "b"}),
        ("write", {"path": "a", "content": {"名": 1}}, {"path": "a", "content": '{\n  "名": 1\n}'}),
        ("write", {"path": "a", "content": '{"x":1}'}, {"path": "a", "content": '{"x":1}'}),
        (
            "edit",
            {"file": "a", "old_str": "b", "new_text": ""},
            {"path": "a", "old_text": "b", "new_text": ""},
        ),
        (
            "edit",
            {"path": "a", "edits": '[{"old_string": "b", "new_string": 1}]'},
            {"path": "a", "edits": ({"old_text": "b", "new_text": "1"},)},
        ),
        (
            "exec",
            {"cmd": "ls", "cwd": "x", "needs": '{"folders": "/a", "network": null}'},
            {"command": "ls", "workdir": "x", "needs": {"folders": ["/a"]}},
        ),
        ("memory_get", {"path": "a", "from": "3", "lines": None}, {"path": "a", "first": 3}),
        ("process", {"action": "POLL", "session_id": 7}, {"action": "poll", "session_id": "7"}),
    ],
)
def test_a_built_in_tool_gets_what_the_model_plainly_meant(name, written, meant):
    arguments, ignored = arguments_for(TOOLS[name], json.dumps(written))
    assert (arguments.model_dump(exclude_unset=True), ignored) == (meant, [])


@given(VALUES, st.sampled_from([served(SCHEMA), *TOOLS.values()]), st.data())
def test_any_arguments_run_or_are_explained_and_a_repair_needs_no_second(value, tool, data):
    names = list(tool.schema["function"]["parameters"]["properties"])
    written = {"query": "a", data.draw(st.sampled_from([*names, "arguments"])): value}
    try:
        arguments, _ = arguments_for(tool, json.dumps(written))
    except ToolError as error:
        assert "It takes: " in str(error)
    else:
        assert not tool.parameters or sent_on(arguments.model_extra) == arguments.model_extra
