"""Measures the gateway's memory under large bodies, and a quiet chat's turns while another chat floods."""

import argparse
import asyncio
import itertools
import json
import os
import statistics
import tempfile
from base64 import b64encode
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import psutil

from benchmarks.timing import timed
from clawbus_bridge.http.capacity import MOST_VALUES
from clawbus_bridge.http.guard import LARGEST_BODY
from tests.fakes.telegram import FakeTelegram
from tests.support.harness import TOKEN, Clawbus, home_with_provider

PATIENCE = 900
PIECE = 2**16
QUIET_TURNS = 20
TELEGRAM_SECONDS = 40
NUMBERS = itertools.count()


@asynccontextmanager
async def fresh_gateway() -> AsyncIterator[tuple[Clawbus, aiohttp.ClientSession]]:
    with tempfile.TemporaryDirectory() as folder:
        async with (
            home_with_provider(Path(folder)) as clawbus,
            aiohttp.ClientSession(
                clawbus.url,
                headers={"Authorization": f"Bearer {TOKEN}"},
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(PATIENCE),
            ) as http,
        ):
            await clawbus.start()
            await clawbus.ask("warm up")
            yield clawbus, http


async def post(http: aiohttp.ClientSession, body: bytes, *, sized: bool = True) -> int | str:
    async def pieces() -> AsyncIterator[bytes]:
        for start in range(0, len(body), PIECE):
            yield body[start : start + PIECE]

    headers = {"Content-Length": str(len(body))} if sized else {}
    try:
        async with http.post("/v1/responses", data=pieces(), headers=headers) as response:
            await response.read()
            return response.status
    except aiohttp.ClientConnectionError:
        return "closed"


def with_file(size: int) -> bytes:
    file = {"type": "input_file", "file_data": b64encode(os.urandom((size - 200) // 4 * 3)).decode()}
    return json.dumps({"input": [{"role": "user", "content": [file]}]}).encode()


async def meanwhile(
    load: asyncio.Future[object], turn: Callable[[], Awaitable[object]], pause: float = 0.1
) -> str:
    times = [await timed(turn())]
    while not load.done():
        await asyncio.sleep(pause)
        times.append(await timed(turn()))
    return summary(times)


def summary(times: list[float]) -> str:
    return f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms of {len(times)}"


async def bodies(name: str, body: bytes, clients: int, *, sized: bool = True) -> None:
    async with fresh_gateway() as (clawbus, http):
        gateway = psutil.Process(clawbus.gateway.pid)
        family = [gateway, *gateway.children()]
        before = [member.memory_info().rss for member in family]
        load = asyncio.gather(*(post(http, body, sized=sized) for _ in range(clients)))
        quiet = await meanwhile(load, lambda: clawbus.ask("quiet", user="quiet"))
        print(f"{clients} × {name}: {dict(Counter(load.result()))}; a quiet chat: {quiet}")
        for member, start in zip(family, before, strict=True):
            print(f"  {member.name()}: {start // 2**20} MiB, at most {peak_memory(member) // 2**20} MiB")


def peak_memory(process: psutil.Process) -> int:
    """Linux keeps this itself, so no peak falls between samples."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


async def memory(clients: int) -> None:
    await bodies("too large", with_file(2 * LARGEST_BODY), clients)
    await bodies("too large, of unstated length", with_file(2 * LARGEST_BODY), clients, sized=False)
    dense = json.dumps({"input": "hello", "filler": [{}] * (MOST_VALUES // 2 - 10)}).encode()
    await bodies("the most JSON values", dense, clients)
    await bodies("the largest file", with_file(LARGEST_BODY), clients)


async def http_flood(messages: int) -> None:
    async with fresh_gateway() as (clawbus, http):

        async def turn() -> None:
            await clawbus.ask("quiet", user="quiet")

        print(f"HTTP, alone: {summary([await timed(turn()) for _ in range(QUIET_TURNS)])}")
        body = json.dumps({"input": "flood", "user": "flood"}).encode()
        load = asyncio.gather(*(post(http, body) for _ in range(messages)))
        quiet = await meanwhile(load, turn)
        print(f"HTTP, {messages} requests at once to one session: {dict(Counter(load.result()))}; {quiet}")


async def telegram_flood(messages: int) -> None:
    async with FakeTelegram() as telegram, fresh_gateway() as (clawbus, _):
        bot, quiet, loud = telegram.add_bot(), 1, 2
        account = {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": [quiet, loud]}
        clawbus.configure(channels={"telegram": account}, session={"dmScope": "per-channel-peer"})

        async def turn() -> None:
            bot.say(quiet, text := f"message {next(NUMBERS)}.")
            await telegram.until(lambda: any(text in sent.text for sent in bot.sent_to(quiet)), PATIENCE)

        await turn()
        times = []
        for _ in range(QUIET_TURNS // 4):
            # A chat gets about one message a second.
            await asyncio.sleep(1)
            times.append(await timed(turn()))
        print(f"Telegram, alone: {summary(times)}")
        for _ in range(messages):
            bot.say(loud, "flood")
        # At Telegram's pace, the flood's own answers take many minutes.
        load = asyncio.ensure_future(asyncio.sleep(TELEGRAM_SECONDS))
        print(f"Telegram, {messages} messages at once in one chat: {await meanwhile(load, turn, pause=1)}")


async def main(parts: list[str], clients: int, messages: int) -> None:
    if "memory" in parts:
        await memory(clients)
    if "http" in parts:
        await http_flood(messages)
    if "telegram" in parts:
        await telegram_flood(messages)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    everything = ["memory", "http", "telegram"]
    parser.add_argument("--parts", nargs="+", choices=everything, default=everything)
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument("--messages", type=int, default=1200)
    asyncio.run(main(**vars(parser.parse_args())))
