"""Opens the log of a home in which nothing runs, far more cheaply than a gateway would."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from secrets import token_hex

import nats

from clawbus_common.bus.log import Log
from clawbus_common.text.redaction import Redactor
from tests.support.nats_servers import find_server


@asynccontextmanager
async def stored_log(store: Path) -> AsyncIterator[Log]:
    token = token_hex()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        broker = await asyncio.create_subprocess_exec(
            *(find_server(), "-js", "-sd", store, "-a", "127.0.0.1", "-p", "-1", "--auth", token),
            *("--ports_file_dir", folder, "-l", output),
            env={"GOMAXPROCS": "1"},
        )
        try:
            ports = Path(folder, f"nats-server_{broker.pid}.ports")
            while not (ports.exists() and ports.read_text()):
                assert broker.returncode is None, output.read_text()
                await asyncio.sleep(0.01)
            url = json.loads(ports.read_text())["nats"][0]
            async with await nats.connect(url, token=token, connect_timeout=60) as client:
                yield await Log.open(client, 1, lambda: Redactor([]))
        finally:
            if broker.returncode is None:
                broker.terminate()
            await broker.wait()
