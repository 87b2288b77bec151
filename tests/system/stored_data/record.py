"""Has a release write the home, the backup and the export that `test_stored_data.py` opens.

    python -m tests.system.stored_data.record 0.1.0 9f31215 --nats-server /usr/sbin/nats-server

The release's source comes from git and runs with this environment's libraries, against the fake
provider and the fake Telegram. Record each release once, when it is made, and never again.
"""

import argparse
import asyncio
import gzip
import json
import os
import re
import shutil
import socket
import sys
import tarfile
from pathlib import Path

import httpx

from tests.fakes.provider import FakeProvider
from tests.support.harness import TOKEN, free_port, until
from tests.support.paths import ROOT
from tests.system.stored_data import scenario
from tests.system.stored_data.scenario import FIFTY_YEARS, GROUP, GUEST, MAIN, MEMBER, MENTION, NOTES, OWNER

WORK = Path("/tmp/clawbus-recording")
"""Prompts hold the paths of the home and of the source, so both lie where they name nobody."""
HOME, SOURCE, OUT = WORK / "home", WORK / "source", WORK / "out"
COMMAND = (sys.executable, "-c", "from clawbus.main import main; main()")


class Recording:
    """Uses a release as its owner, a guest and a group would."""

    def __init__(self, provider, bot, http, env):
        self.provider, self.bot, self.http, self.env = provider, bot, http, env
        self.facts = {}
        """What the test needs to know, and what the release itself listed."""
        self._honey_weighed = asyncio.Event()
        provider.script = self._answer

    async def _answer(self, request):
        if request.text.endswith("Weigh the honey"):
            await self._honey_weighed.wait()
            return "Twelve kilos."
        if request.text.endswith("Count every bee"):
            await asyncio.Event().wait()
        return scenario.answer(request)

    async def start(self, *arguments, **options):
        return await asyncio.create_subprocess_exec(*COMMAND, *arguments, env=self.env, cwd=WORK, **options)

    async def run(self, *arguments):
        process = await self.start(*arguments, stdout=asyncio.subprocess.PIPE)
        out, _ = await process.communicate()
        assert process.returncode == 0, (arguments, out)
        return out.decode()

    async def json(self, *arguments):
        return json.loads(await self.run(*arguments, "--json"))

    async def is_ready(self):
        try:
            return (await self.http.get("/readyz")).status_code == 200
        except httpx.TransportError:
            return False

    async def ask(self, key, text):
        body = {"model": "clawbus", "input": text}
        response = await self.http.post("/v1/responses", json=body, headers={"x-openclaw-session-key": key})
        response.raise_for_status()

    async def hear(self, chat, words, after=0):
        """The first message with these words, once the chat has got one."""
        found = await until(lambda: [sent for sent in self.bot.sent_to(chat)[after:] if words in sent.text])
        return found[0]

    async def say(self, chat, text, *, sender=None, expect="Done."):
        earlier = len(self.bot.sent_to(chat))
        self.bot.say(chat, f"{MENTION} {text}" if chat == GROUP else text, sender=sender)
        return await self.hear(chat, expect, earlier)

    async def terminal_and_http(self):
        await self.run("chat", "-m", f"Note that {NOTES[OWNER]}")
        for text in ("Share the stand-up day", "Ask a helper", "Ask the writer", "/pipeline article Bees"):
            await self.ask(MAIN, text)
        await self.ask(MAIN, "/model fake/spare")
        self.facts["fork"] = (await self.json("fork", MAIN))["key"]
        await self.ask(self.facts["fork"], "Only in the fork")
        await self.ask(MAIN, "Only in the parent")

        letter = "agent:main:openresponses-user:letter"
        for text in ("A long letter: " + "word " * 15_000, "And a postscript", "/compact"):
            await self.ask(letter, text)
        turns = [("user", "Hello"), ("assistant", "Good morning"), ("user", "A client's own history")]
        messages = [{"role": role, "content": content} for role, content in turns]
        body = {"model": "clawbus", "messages": messages, "user": "client"}
        (await self.http.post("/v1/chat/completions", json=body)).raise_for_status()
        await self.ask("agent:main:openresponses-user:rerun", "Say it twice")
        await self.run("replay", "agent:main:openresponses-user:rerun", "--model", "fake/spare")

    async def forget_a_borrowed_session(self):
        await self.ask(scenario.FORGOTTEN, scenario.SECRET)
        await self.ask(scenario.BORROWER, "Read my diary")
        assert scenario.SECRET in self.provider.requests[-1]
        await self.run("forget", scenario.FORGOTTEN, "--yes")

    async def guest_and_group(self):
        await self.say(GUEST, "Hello", expect="pairing")
        (waiting,) = await self.json("pairing", "list")
        await self.run("pairing", "approve", "telegram", waiting["code"])
        await self.run("devices", "add", scenario.DEVICE)
        await self.say(GUEST, f"Note that {NOTES[GUEST]}")
        await self.say(GUEST, "Schedule my tea")
        await self.say(GUEST, "Remind me at once")
        await self.hear(GUEST, "The kettle is on")

        self.bot.say(GROUP, "Has anyone seen the key?", sender=MEMBER)
        await self.say(GROUP, f"Note that {NOTES[GROUP]}", sender=MEMBER)
        await self.say(GROUP, "Schedule our agenda", sender=GUEST)
        self.bot.say(GROUP, scenario.OVERHEARD, sender=MEMBER)
        await self.bot.confirmed()

    async def schedules(self):
        await self.say(OWNER, "/whoami", expect=str(OWNER))
        isolated = ("--every", f"{FIFTY_YEARS}s", "--session", "isolated")
        await self.run("cron", "add", "--name", "hives", *isolated, "-m", "Check the hives")
        to_group = ("--to", f"telegram:{GROUP}")
        await self.run("cron", "add", "--name", "greeting", *isolated, *to_group, "-m", "Greet the club")
        await self.run("cron", "run", "hives")
        await self.hear(OWNER, "Check the hives")

        headers = {"Authorization": f"Bearer {scenario.HOOK_TOKEN}"}
        (await self.http.post("/hooks/doorbell", content="A parcel", headers=headers)).raise_for_status()
        await self.hear(OWNER, "A parcel")

    async def leave_work_open(self):
        """An approval with a sub-agent's report queued behind it, and two things that fall due in a minute."""
        await self.say(OWNER, "Ask a slow helper")
        question = await self.say(OWNER, "Go online", expect="/approve")
        self.facts["approval"] = re.search(r"/approve (\w+)", question.text)[1]
        self._honey_weighed.set()
        await until(lambda: self._has_event(scenario.OWNER_CHAT, "Twelve kilos."))
        await self.run("export", MAIN, "--out", str(OUT / "export.jsonl"))
        self.facts["memory history"] = await self.json("memory", "history")
        self.facts["cost"] = await self.json("cost")
        self.facts["cron list"] = await self.json("cron", "list")

        await self.ask(scenario.IMPATIENT, "/status")
        stuck = asyncio.create_task(self.ask(scenario.IMPATIENT, "Ask a stuck helper"))
        await until(lambda: any(each.text.endswith("Count every bee") for each in self.provider.requests))
        stuck.cancel()
        await self.run("cron", "add", "--name", "rent", "--at", f"{scenario.MINUTE}s", "-m", "Pay the rent")
        self.facts["sessions list"] = await self.json("sessions", "list")

    async def _has_event(self, key, words):
        return words in await self.run("events", "--session", key, "--json")

    async def record(self):
        gateway = await self.start("gateway", "run")
        try:
            await until(self.is_ready)
            await self.terminal_and_http()
            await self.forget_a_borrowed_session()
            await self.guest_and_group()
            await self.schedules()
            await self.leave_work_open()
            await self.run("backup", str(OUT / "backup.tar.gz"))
        finally:
            gateway.terminate()
            await gateway.wait()
        assert self.provider.faults == []
        assert not any("time limit" in each.text for each in self.provider.requests), "Too slow; try again."
        assert not any("Pay the rent" in sent.text for sent in self.bot.sent), "Too slow; try again."


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def assert_names_no_machine(file):
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    for name in (str(ROOT), sys.prefix, socket.gethostname(), str(Path.home())):
        assert not re.search(rb"(?<![\w/+])%s\b" % re.escape(name.encode()), data), (
            f"{file.name} holds {name}"
        )


async def check_out(revision):
    archive = WORK / "source.tar"
    git = await asyncio.create_subprocess_exec("git", "archive", "-o", archive, revision, cwd=ROOT)
    assert await git.wait() == 0
    shutil.unpack_archive(archive, SOURCE, filter="data")


async def record(revision, nats_server):
    await check_out(revision)
    (HOME / "clawbus.json").write_text(json.dumps(scenario.CONFIG, indent=2))
    port, authorization = free_port(), {"Authorization": f"Bearer {TOKEN}"}
    http = httpx.AsyncClient(
        base_url=f"http://127.0.0.1:{port}", headers=authorization, timeout=120, trust_env=False
    )
    async with FakeProvider() as provider, scenario.Telegram() as telegram, http:
        bot = telegram.add_bot()
        env = scenario.variables(port, provider, telegram, bot) | {
            "CLAWBUS_HOME": str(HOME),
            "HOME": str(WORK),
            "LANG": "C.UTF-8",
            "PATH": f"{nats_server.parent}{os.pathsep}{os.defpath}",
            "PYTHONPATH": os.pathsep.join(map(str, SOURCE.glob("**/src"))),
        }
        recording = Recording(provider, bot, http, env)
        await recording.record()
    return recording.facts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("version", help="names the folder that is written")
    parser.add_argument("revision", help="the release's commit or tag")
    parser.add_argument("--nats-server", type=Path, required=True, help="the server that it ran on")
    arguments = parser.parse_args()

    for folder in (WORK, HOME, OUT):
        folder.mkdir(mode=0o700)
    try:
        facts = asyncio.run(record(arguments.revision, arguments.nats_server.resolve()))
        (OUT / "facts.json").write_text(json.dumps(facts, ensure_ascii=False, indent=1) + "\n")
        # Tracebacks there would name this environment's libraries.
        shutil.rmtree(HOME / "logs")
        with tarfile.open(OUT / "home.tar.gz", "w:gz") as archive:
            archive.add(HOME, "home", filter=without_owner)
        for file in OUT.iterdir():
            assert_names_no_machine(file)
        shutil.copytree(OUT, Path(__file__).with_name(arguments.version), copy_function=shutil.copyfile)
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
