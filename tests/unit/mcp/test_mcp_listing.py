"""The names and schemas under which a server's tools are offered."""

import re

import mcp.types
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.config.sections.mcp import ToolFilter
from clawbus_runner.mcp_client.listing import usable
from clawbus_runner.mcp_client.names import tool_name


@pytest.mark.parametrize(
    ("written", "offered"),
    [
        ({"type": ["array", "null"]}, {"type": ["array", "null"], "items": {}}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"maximum": 9, "exclusiveMaximum": False}, {"maximum": 9}),
        ({"minimum": 0, "exclusiveMinimum": 1}, {"minimum": 0, "exclusiveMinimum": 1}),
    ],
)
def test_a_schema_in_another_spelling_is_offered_as_providers_want_it(written, offered):
    tool = mcp.types.Tool(name="t", input_schema={"type": "object", "properties": {"a": written}})
    listed, faults = usable([tool], ToolFilter())
    assert ([each.parameters["properties"] for each in listed], faults) == ([{"a": offered}], [])


@given(st.lists(st.tuples(st.text("a_.9天", min_size=1, max_size=80), st.text(max_size=90))))
def test_any_names_become_valid_and_distinct(pairs):
    taken = set()
    for server, tool in pairs:
        name = tool_name(server, tool, taken)
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) and name not in taken
        taken.add(name)
