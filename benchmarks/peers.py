"""Clawbus, nanobot and OpenClaw under one workload, with a model that answers at once. Linux only.

The peers are not dependencies. Install them anywhere, with Node.js 24 from conda-forge:

    uv venv peers/nanobot
    uv pip install --python peers/nanobot --compile-bytecode 'nanobot-ai[api]==0.3.5'
    micromamba create --prefix ./peers/node --channel conda-forge nodejs=24
    PATH=$PWD/peers/node/bin:$PATH npm install --prefix peers/openclaw openclaw@2026.9.6

    python -m benchmarks.peers --nanobot peers/nanobot/bin/nanobot \\
        --openclaw peers/openclaw/node_modules/.bin/openclaw --node peers/node/bin

Both look for updates, so everything runs in a network namespace that has only loopback.
A peer that is not named is left out.
"""

import argparse
import asyncio
import fcntl
import os
import socket
import statistics
import struct
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from benchmarks import gateways
from benchmarks.gateways import Gateway
from tests.fakes.provider import FakeProvider
from tests.support.harness import TOKEN, free_port

ANSWER = "Noted, and thank you."
IDLE_SECONDS = 10
TURNS_ALONE = 40
SESSIONS, TURNS_EACH = 16, 5
START_SECONDS = 180
SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP = 0x8913, 0x8914, 1


@dataclass(frozen=True)
class Figures:
    restart_seconds: float
    idle_mib: float
    turn_ms: float
    turns_a_second: float


class NoAnswer(Exception):
    pass


def family(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


@asynccontextmanager
async def running(gateway: Gateway, home: Path) -> AsyncIterator[asyncio.subprocess.Process]:
    with (home / "output.log").open("ab") as output:
        process = await asyncio.create_subprocess_exec(
            *gateway.command,
            env={"HOME": str(home), "PATH": os.environ["PATH"], "DO_NOT_TRACK": "1", **gateway.environment},
            cwd=home,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    except Exception as error:
        error.add_note((home / "output.log").read_text(errors="replace")[-3000:])
        raise
    finally:
        members = family(process.pid)
        with suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            await asyncio.wait_for(process.wait(), 15)
        for member in members:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        await process.wait()


async def measure(gateway: Gateway, home: Path, http: aiohttp.ClientSession) -> Figures:
    async def turn(session: str, number: int) -> float:
        began = time.perf_counter()
        async with http.post(gateway.path, json=gateway.body(session, f"This is message {number}.")) as reply:
            if ANSWER not in (text := await reply.text()) or reply.status != 200:
                raise NoAnswer(f"{gateway.name} answered {reply.status}: {text[:500]}")
        return time.perf_counter() - began

    async def talk(session: str, turns: int) -> list[float]:
        return [await turn(session, number) for number in range(turns)]

    async def first_answer(process: asyncio.subprocess.Process) -> None:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                await turn("first", 0)
                return
            except (aiohttp.ClientError, NoAnswer):
                if process.returncode is not None or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.02)

    async with running(gateway, home) as process:
        await first_answer(process)
    began = time.perf_counter()
    async with running(gateway, home) as process:
        await first_answer(process)
        restart = time.perf_counter() - began
        await asyncio.sleep(IDLE_SECONDS)
        idle = sum(member.memory_full_info().pss for member in family(process.pid))
        alone = await talk("alone", TURNS_ALONE)
        began = time.perf_counter()
        await asyncio.gather(*(talk(f"crowd{number}", TURNS_EACH) for number in range(SESSIONS)))
        rate = SESSIONS * TURNS_EACH / (time.perf_counter() - began)
        if gateway.check:
            await gateway.check(http)
    return Figures(restart, idle / 2**20, statistics.median(alone) * 1000, rate)


async def measure_all(setups: list[gateways.Setup]) -> dict[str, Figures]:
    print(f"{'':28}{'restart s':>10}{'idle MiB':>10}{'turn ms':>10}{'turns/s':>10}", flush=True)
    results = {}
    for set_up in setups:
        port = free_port()
        with tempfile.TemporaryDirectory() as folder:
            async with (
                FakeProvider() as provider,
                aiohttp.ClientSession(
                    f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {TOKEN}"}
                ) as http,
            ):
                provider.script = lambda _: ANSWER
                gateway = set_up(Path(folder), port, provider.url)
                results[gateway.name] = its = await measure(gateway, Path(folder), http)
        row = f"{its.restart_seconds:10.2f}{its.idle_mib:10.0f}{its.turn_ms:10.1f}{its.turns_a_second:10.1f}"
        print(f"{gateway.name:28}{row}", flush=True)
    return results


def print_ratios(results: dict[str, Figures]) -> None:
    ours = results[gateways.KEYWORD_ONLY]
    for label, figure, peer, side, bound in (
        ("Median turn", "turn_ms", "nanobot", "at most", 0.4),
        ("Turns a second", "turns_a_second", "nanobot", "at least", 2.5),
        ("Restart", "restart_seconds", "OpenClaw", "at most", 0.4),
        ("Idle memory", "idle_mib", "OpenClaw", "at most", 0.4),
        ("Restart", "restart_seconds", "nanobot", "at most", 1),
        ("Idle memory", "idle_mib", "nanobot", "at most", 1),
    ):
        if peer in results:
            ratio = getattr(ours, figure) / getattr(results[peer], figure)
            is_met = ratio <= bound if side == "at most" else ratio >= bound
            print(
                f"{label}: {ratio:.2f} x {peer}'s. The aim, {side} {bound}, is {'met' if is_met else 'missed'}."
            )


def raise_loopback() -> None:
    """In a new namespace every interface is down, so one that is up shows that this is not one."""
    with socket.socket() as handle:
        for _, name in socket.if_nameindex():
            answer = fcntl.ioctl(handle, SIOCGIFFLAGS, struct.pack("16sH22x", name.encode(), 0))
            if struct.unpack("16sH22x", answer)[1] & IFF_UP:
                sys.exit(f"{name} is up, so this is not a new network namespace.")
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nanobot", type=Path, help="its command")
    parser.add_argument("--openclaw", type=Path, help="its command")
    parser.add_argument("--node", type=Path, help="the folder that holds `node`, unless that is on the PATH")
    parser.add_argument("--model", type=Path, help="the embedding model's folder; otherwise it is downloaded")
    parser.add_argument("--keyword-only", action="store_true", help="leave out the embedding model")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.in_namespace:
        model = [] if given.keyword_only or given.model else ["--model", str(gateways.embedding_model())]
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        again = [sys.executable, "-m", "benchmarks.peers", *sys.argv[1:], *model, "--in-namespace"]
        os.execvp("unshare", [*unshare, *again])
    raise_loopback()
    setups = [gateways.clawbus(None)]
    if not given.keyword_only:
        setups.append(gateways.clawbus(given.model.absolute()))
    if given.nanobot:
        setups.append(gateways.nanobot(given.nanobot.absolute()))
    if given.openclaw:
        setups.append(gateways.openclaw(given.openclaw.absolute(), given.node and given.node.absolute()))
    print_ratios(asyncio.run(measure_all(setups)))


if __name__ == "__main__":
    main()
