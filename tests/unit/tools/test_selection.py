"""Which tools a model gets when it cannot take them all."""

from clawbus_runner.mcp_client.servers import AnyArguments
from clawbus_runner.tools.selection import selected
from clawbus_runner.tools.tool import Tool


def test_a_devices_tools_stay_and_one_large_tool_pushes_out_no_small_one():
    def tool(name, server, words=1):
        return Tool(name, "word " * words, AnyArguments, None, False, parameters={}, server=server)

    tools = [
        tool("a__huge", "a", 5000),
        *(tool(f"a__t{n}", "a") for n in range(9)),
        tool("device__lamp", None),
    ]
    kept = selected(tools, 3, 1000, lambda: "")
    assert [each.name for each in kept] == ["a__t0", "a__t1", "device__lamp"]
