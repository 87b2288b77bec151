"""Times `clawbus import openclaw` on 100,000 messages, and the first answer after it.

Memory is the peak of the command and its broker together. A smaller number can be given as an argument.
"""

import asyncio
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random

import psutil

from benchmarks.filled_log import SENTENCES
from tests.support.harness import CLAWBUS, home_with_provider
from tests.support.openclaw_transcripts import Source

MESSAGES = 100_000
MESSAGES_OF_A_SHORT_SESSION = 100
SAMPLE_SECONDS = 0.1


def write_source(root: Path, generation: str, messages: int, sessions: int) -> Path:
    """A third of the turns call a tool, whose result has about 2 KB."""
    source, random = Source(root, generation), Random(1)

    def text(sentences: int) -> str:
        return " ".join(random.choices(SENTENCES, k=sentences))

    for number in range(sessions):
        talk = source.session(f"openresponses-user:u{number}")
        while (left := messages // sessions + 1 - len(talk.rows)) > 0:
            talk.user(text(2))
            if left >= 4 and random.random() < 1 / 3:
                talk.assistant(calls=["call"])
                talk.result("call", text(40))
            talk.assistant(text(6))
    return source.save()


def resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
    return 0


async def measure(folder: Path, generation: str, messages: int, sessions: int) -> str:
    async with home_with_provider(folder) as clawbus:
        source = write_source(folder / "openclaw", generation, messages, sessions)
        clawbus.home.config_file.replace(source / "openclaw.json")
        began, peak = time.monotonic(), 0
        command = await clawbus.spawn(CLAWBUS, "import", "openclaw", source)
        process = psutil.Process(command.pid)
        while command.returncode is None:
            peak = max(peak, resident_bytes(process))
            await asyncio.sleep(SAMPLE_SECONDS)
        seconds = time.monotonic() - began
        assert command.returncode == 0, clawbus.output

        await clawbus.start()
        began = time.monotonic()
        await clawbus.ask("Where were we?", user="u0")
        answer = time.monotonic() - began
        listed = (await clawbus.run("sessions", "list", "--json")).json()
        assert sum(session["messages"] for session in listed) == messages + 2
        assert len(clawbus.provider.requests) == 1
    return f"{seconds:.1f} s, {peak / 1e6:.0f} MB; the first answer takes {answer:.1f} s"


async def main(messages: int) -> None:
    for generation, release in (("old", "2026.3"), ("new", "2026.9")):
        for sessions in (messages // MESSAGES_OF_A_SHORT_SESSION, 1):
            with tempfile.TemporaryDirectory() as folder:
                result = await measure(Path(folder), generation, messages, sessions)
            print(f"{release}, {messages:,} messages in {sessions:,} session(s): {result}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else MESSAGES))
