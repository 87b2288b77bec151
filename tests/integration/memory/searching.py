"""Searches a gateway's memory, as a user and as the runner."""

from clawbus_common.contracts.search import INDEX_STATUS, SEARCH, IndexStatusRequest, SearchRequest
from clawbus_common.events.base import OWNER
from tests.support.harness import until

FAKE_MODEL = {"provider": "fake", "model": "embed"}


class Memory:
    """That of a fresh agent."""

    def __init__(self, gateway, **search):
        self.gateway = gateway
        self.workspace = gateway.new_agent(memorySearch=search)
        self.agent = self.workspace.name.removeprefix("workspace-")
        self.store = gateway.home.projections / "lancedb"

    def configure(self, **search):
        agent = {"id": self.agent, "default": True, "memorySearch": search}
        self.gateway.configure(agents={"list": [{"id": "main"}, agent]})

    def write(self, name, content, folder=None):
        file = (folder or self.workspace) / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    async def answer(self, query, **body):
        body = {"agentId": self.agent, "query": query, **body}
        response = await self.gateway.http.post("/api/memory/search", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    async def search(self, query, **body):
        return (await self.answer(query, **body))["results"]

    async def paths(self, query):
        return [found["path"] for found in await self.search(query)]

    async def ask(self, query, audience=OWNER, **options):
        async with self.gateway.log() as log:
            wanted = SearchRequest(agent_id=self.agent, audience=audience, query=query, **options)
            return (await SEARCH.call(log, wanted)).results

    async def recalled(self, text):
        return [found.snippet for found in await self.ask(text, unasked=True)]

    async def indexed(self):
        async with self.gateway.log() as log:

            async def current():
                status = await INDEX_STATUS.call(log, IndexStatusRequest(agent_id=self.agent))
                assert status.problem is None
                return status.current and status

            await INDEX_STATUS.call(log, IndexStatusRequest(agent_id=self.agent, retry=True))
            return await until(current)

    async def command(self, *arguments):
        return await self.gateway.run("memory", *arguments, "--agent", self.agent)

    def embedded(self):
        texts = [text for _, text in self.gateway.provider.embedded]
        self.gateway.provider.embedded.clear()
        return texts
