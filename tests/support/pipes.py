"""Pipes for a command's standard streams, which serve a forked process as well as a started one."""

import asyncio
import os
from contextlib import ExitStack, asynccontextmanager


@asynccontextmanager
async def standard_pipes(given):
    """Yields the three files for the command, and a function that sends it `given` and returns its output."""
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:

        def pipe():
            ends = zip(os.pipe(), ("rb", "wb"), strict=True)
            return [stack.enter_context(os.fdopen(end, mode, buffering=0)) for end, mode in ends]

        (stdin, keyboard), (out, stdout), (err, stderr) = pipe(), pipe(), pipe()

        async def read(file):
            reader = asyncio.StreamReader()
            transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), file)
            stack.callback(transport.close)
            return await reader.read()

        async def communicate():
            for file in (stdin, stdout, stderr):
                file.close()
            writer, _ = await loop.connect_write_pipe(asyncio.Protocol, keyboard)
            stack.callback(lambda: writer.get_write_buffer_size() and writer.abort())
            writer.write(given)
            writer.close()
            return await asyncio.gather(read(out), read(err))

        yield (stdin, stdout, stderr), communicate
