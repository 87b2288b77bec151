"""Our own fake could share our mistakes, so one exchange runs against someone else's: npm's telegram-test-api."""

import asyncio
import json
import shutil

import pytest

from tests.support.harness import free_port
from tests.system.deployment.shell import CHECKOUT

PACKAGE = CHECKOUT / ".tools/telegram-test-api/node_modules/telegram-test-api"
TOKEN = "666:emulated-secret"
PERSON = """
const [path, port, token] = process.argv.slice(1);
const server = new (require(path))({ port: Number(port), host: "127.0.0.1", storeTimeout: 600 });
server.start().then(async () => {
  const client = server.getClient(token, { userId: 42, chatId: 42, timeout: 120000 });
  await client.sendMessage(client.makeMessage("你好"));
  console.log(JSON.stringify((await client.getUpdates()).result.map((update) => update.message)));
});
"""


@pytest.mark.skipif(
    not (PACKAGE.exists() and shutil.which("node")), reason="scripts/test installs the emulator"
)
async def test_a_message_through_an_independent_emulator_gets_its_formatted_answer(gateway):
    port = free_port()
    node = await asyncio.create_subprocess_exec(
        "node", "-e", PERSON, PACKAGE, str(port), TOKEN, stdout=asyncio.subprocess.PIPE, env=gateway.env
    )
    try:
        gateway.provider.script = lambda request: f"**{request.text}** a<b"
        bot = {"botToken": TOKEN, "apiRoot": f"http://127.0.0.1:{port}", "allowFrom": [42]}
        gateway.configure(
            channels={"telegram": {"accounts": {"emulated": bot}}},
            session={"dmScope": "per-account-channel-peer"},
        )

        (answer,) = json.loads(await node.stdout.readline())
    finally:
        gateway.configure()
        node.kill()
        await node.wait()

    assert (answer["text"], answer["parse_mode"]) == ("<b>你好</b> a&lt;b", "HTML")
