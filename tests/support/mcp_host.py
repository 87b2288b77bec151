"""Uses a home's MCP servers as a runner does, without a gateway."""

import json
import sys
from types import SimpleNamespace

from clawbus_common.config.live import LiveConfig
from clawbus_runner.mcp_client.servers import McpServers
from tests.fakes import mcp_server
from tests.support.harness import until


def program(*arguments, **settings):
    return {"command": sys.executable, "args": [mcp_server.__file__, *arguments], **settings}


class Host:
    def __init__(self, clawbus):
        self.clawbus = clawbus
        self.servers = McpServers(LiveConfig(clawbus.home))

    def configure(self, **servers):
        self.clawbus.configure(mcp={"servers": servers})

    async def tools(self):
        return {tool.name: tool for tool in await self.servers.tools()}

    async def tool(self, name):
        async def offered():
            return (await self.tools()).get(name)

        return await until(offered)

    async def call(self, name, **arguments):
        tool = await self.tool(name)
        context = SimpleNamespace(folders=SimpleNamespace(workspace=self.clawbus.home.root))
        return await tool.run(tool.arguments.model_validate_json(json.dumps(arguments)), context)

    async def about(self, server):
        return json.loads((await self.call(f"{server}__about")).text)

    async def problem(self, server, cause):
        await until(lambda: cause in self.servers.problems().get(server, ""), 30)
