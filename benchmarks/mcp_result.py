"""What one huge MCP result over stdio costs the process that reads it: python -m benchmarks.mcp_result"""

import asyncio
import resource
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

import psutil

from clawbus_runner.core import tokens
from clawbus_runner.turns.tool_calls import LONGEST_RESULT_TOKENS
from tests.support.harness import home_with_provider
from tests.support.mcp_host import Host, program

MEGABYTES = (50, 200)


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with home_with_provider(Path(folder)) as clawbus:
            host = Host(clawbus)
            async with aclosing(host.servers):
                host.configure(s=program(env={"MORE_TOOLS": "large"}))
                await host.tool("s__large")
                before = psutil.Process().memory_info().rss
                for size in MEGABYTES:
                    began = time.process_time()
                    output = await host.call("s__large", text=size * 10**6)
                    tokens.shorten(output.text, LONGEST_RESULT_TOKENS)
                    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
                    print(
                        f"{size} MB: {time.process_time() - began:.2f} s of CPU, "
                        f"peak memory {(peak - before) / 2**20:.0f} MiB higher"
                    )


if __name__ == "__main__":
    asyncio.run(main())
