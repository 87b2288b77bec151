"""What a backup file holds, and which ones are refused. No gateway runs."""

import asyncio
import gzip
import io
import json
import os
import random
import tarfile
import zlib
from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from clawbus.host.offline_log import GatewayRunning, offline_log
from clawbus.restore.reading import BadBackup, check
from clawbus.restore.restore import restore_home
from clawbus_common.bus.batches import StoredEvent
from clawbus_common.bus.blobs import overwrite
from clawbus_common.bus.connection import open_log
from clawbus_common.bus.consumer import Consumer
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.forgetting import ForgetRequested
from clawbus_common.history.backup import layout
from clawbus_common.history.backup.copying import FileCopier
from clawbus_common.history.backup.writing import write_backup
from clawbus_common.home.paths import Home
from tests.integration.memory.history import say
from tests.support.harness import free_port, until
from tests.support.nats_servers import find_server

MODEL = 'agents: {defaults: {model: "openai/never-called"}}'
ROOM = 10**9


def home_at(root, more=""):
    (root / "workspace").mkdir(parents=True)
    (root / "clawbus.json").write_bytes(f"\ufeff{{ // mine\r\n{MODEL}, {more}}}".encode())
    return LiveConfig(Home(root))


async def everything(log):
    return [event async for event in log.read_stored(">")]


async def restored(file, root, own_broker=False):
    await restore_home(file, Home(root), own_broker=own_broker)
    return LiveConfig(Home(root))


@pytest.fixture(scope="module")
async def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    config = home_at(folder / "home")
    async with offline_log(config) as log:
        await say(log, "agent:main:main", "m1")
        return (await write_backup(config, log, folder / "sound.tar.gz")).file


async def test_a_stopped_home_keeps_its_files_and_follows_no_link(clawbus, tmp_path):
    old, secret = clawbus.home.root, tmp_path / "secret"
    secret.write_text("not for the backup")
    (tmp_path / "token").write_text("123:abc")
    (tmp_path / "env").write_text("MY_KEY=in-dotfiles\n")
    clawbus.home.env_file.symlink_to(tmp_path / "env")
    clawbus.configure(
        terminals={"outputDirs": [str(old / "out"), f"{old}-other"]},
        channels={"telegram": {"tokenFile": str(tmp_path / "token")}},
    )
    (tmp_path / "real").mkdir()
    clawbus.workspace.symlink_to(tmp_path / "real")
    (clawbus.workspace / "run.sh").write_bytes(b"\xff\0")
    (clawbus.workspace / "run.sh").chmod(0o755)
    (clawbus.workspace / os.fsdecode(b"\xff name")).touch()
    (clawbus.workspace / "empty").mkdir()
    (clawbus.workspace / "planted").symlink_to(secret)
    (clawbus.workspace / "inner").symlink_to(old / "clawbus.json")
    os.mkfifo(clawbus.workspace / "pipe")

    for target, problem in ((clawbus.workspace / "b", "agents can read"), (secret, "is not a backup")):
        assert problem in (await clawbus.run("backup", str(target))).err
    file = (await clawbus.run("backup", str(tmp_path), "--json")).json()["file"]
    assert "is not empty" in (await clawbus.run("restore", file)).err
    with tarfile.open(file) as archive:
        assert not any(b"not for the" in archive.extractfile(each).read() for each in archive if each.isreg())

    new = tmp_path / "a" / "new"
    clawbus.env["CLAWBUS_HOME"] = str(new)
    assert (await clawbus.run("service", "init", "--bus-only")).code == 0
    token = Home(new).bus_token_file.read_text()
    assert (await clawbus.run("restore", file)).code == 0
    assert Home(new).bus_token_file.read_text() == token
    config, workspace = LiveConfig(Home(new)), new / "workspace"
    assert list(config.current.terminals.output_dirs) == [str(new / "out"), f"{old}-other"]
    assert config.environment["MY_KEY"] == "in-dotfiles"
    assert (new / "bot-token").read_text() == "123:abc"
    assert not workspace.is_symlink()
    assert {path.name for path in workspace.iterdir()} == {
        "empty",
        "inner",
        "planted",
        "run.sh",
        "\udcff name",
    }
    assert (workspace / "run.sh").read_bytes() == b"\xff\0"
    assert (workspace / "run.sh").stat().st_mode & 0o777 == 0o755
    assert (workspace / "planted").readlink() == secret
    assert (workspace / "inner").readlink() == new / "clawbus.json"


@pytest.mark.parametrize("gap", [0, 70_000])
async def test_events_keep_their_sequences_across_gaps(tmp_path, gap):
    config, chance = home_at(tmp_path / "old"), random.Random(1)
    async with offline_log(config) as log:
        seqs = [(await say(log, f"agent:main:{n % 3}", f"m{n}")).seq for n in range(300)]
        for seq in {*seqs[:5], *chance.sample(seqs, 100), seqs[-1]}:
            await overwrite(log.jetstream, subjects.STREAM, seq)
        file = (await write_backup(config, log, tmp_path / "b")).file
        expected = await everything(log)
        with pytest.raises(GatewayRunning):
            async with offline_log(config):
                pass
    # A gap that fills more than one of the broker's blocks.
    expected[100:] = [event._replace(seq=event.seq + gap) for event in expected[100:]]
    end = {"events": len(expected), "last_seq": 300 + gap, "blobs": 0}
    changes = {"events": b"".join(map(layout.packed, expected)), "end.json": json.dumps(end).encode()}
    new = await restored(altered(file, tmp_path, changes), tmp_path / "new")
    assert new.home.config_file.read_bytes() == config.home.config_file.read_bytes()
    async with offline_log(new) as log:
        assert await everything(log) == expected
        assert await log.head(expected[-1].subject) == expected[-1].seq
        assert (await say(log, "agent:main:0", "next")).seq == 301 + gap


async def test_a_consumer_goes_on_from_what_it_had_finished(tmp_path):
    config, seen = home_at(tmp_path / "old"), []

    async def work_until(log, last):
        async def handle(delivery):
            seen.append((delivery.record.seq, delivery.count))
            if delivery.record.seq == last:
                await asyncio.Event().wait()

        working = asyncio.create_task(Consumer(log, "worker", "session.>", handle, at_once=1).run())
        await until(lambda: working.done() or (seen and seen[-1][0] == last))
        working.cancel()
        with suppress(asyncio.CancelledError):
            await working

    async with offline_log(config) as log:
        for number in range(3):
            await say(log, "agent:main:main", f"m{number}")
        await work_until(log, 3)
        await write_backup(config, log, tmp_path / "b")
    seen.clear()
    async with offline_log(await restored(tmp_path / "b", tmp_path / "new")) as log:
        await say(log, "agent:main:main", "new")
        await work_until(log, 4)
    assert seen == [(3, 2), (4, 1)]


@pytest.mark.parametrize("kind", ["tool", "erasure"])
async def test_what_happens_during_a_backup_is_taken_whole(tmp_path, monkeypatch, kind):
    config, loop = home_at(tmp_path / "old"), asyncio.get_running_loop()
    workspace, copy, passes = config.home.root / "workspace", FileCopier.copy_changes, []
    (workspace / "before").write_text("old")
    async with offline_log(config) as log:

        async def happen():
            if kind == "tool":
                await log.jetstream.publish("session.a", b'{"type":"tool.started"}')
            else:
                await log.append(subjects.FORGETTING, ForgetRequested(session="session.a"), Origin(cause=""))
            (workspace / "before").rename(workspace / "after")

        def copy_and_interfere(copier):
            copy(copier)
            passes.append(1)
            if len(passes) == 1:
                asyncio.run_coroutine_threadsafe(happen(), loop).result()

        monkeypatch.setattr(FileCopier, "copy_changes", copy_and_interfere)
        assert (await write_backup(config, log, tmp_path / "b")).events == 1
    await restored(tmp_path / "b", tmp_path / "new")
    assert [path.name for path in (tmp_path / "new" / "workspace").iterdir()] == ["after"]


async def test_an_outside_server_is_filled_only_when_it_is_empty(tmp_path):
    port = free_port()
    arguments = ("-js", "-sd", tmp_path / "bus", "-a", "127.0.0.1", "-p", str(port), "--auth", "bus-secret")
    server = await asyncio.create_subprocess_exec(find_server(), *arguments)
    try:
        config = home_at(tmp_path / "old", f'bus: {{url: "nats://127.0.0.1:{port}", token: "bus-secret"}}')
        async with open_log(config, "test", patience=30) as log:
            said = await say(log, "agent:main:main", "m1", "x" * 200_000)
            file = (await write_backup(config, log, tmp_path / "b")).file
            with pytest.raises(ClawbusError, match="has a Clawbus log already"):
                await restored(file, tmp_path / "new")
            assert not (tmp_path / "new").exists()
            assert await log.last(said.subject) == said
            for stream in (subjects.STREAM, "OBJ_blobs"):
                await log.jetstream.delete_stream(stream)
        for name in ("outside", "own"):
            async with offline_log(await restored(file, tmp_path / name, name == "own")) as log:
                assert await log.last(said.subject) == said
            assert (tmp_path / name / "log").exists() == (name == "own")
    finally:
        server.kill()
        await server.wait()


def altered(file, folder, changes=None, added=()):
    with tarfile.open(file) as old, tarfile.open(target := folder / "altered", "w:gz") as new:
        for member in old:
            if member.name == "end.json":
                for name, kind, link in added:
                    extra = tarfile.TarInfo(name)
                    extra.type, extra.linkname = kind, link
                    new.addfile(extra, io.BytesIO())
            data = old.extractfile(member).read() if member.isreg() else b""
            if (data := (changes or {}).get(member.name, data)) is not None:
                member.size = len(data)
                new.addfile(member, io.BytesIO(data))
    return target


@pytest.mark.parametrize(
    ("changes", "added"),
    [
        ({"end.json": None}, []),
        ({"events": None}, []),
        ({"home/clawbus.json": None}, []),
        ({"clawbus-backup.json": b'{"format": 2}'}, []),
        ({"clawbus-backup.json": b"[]"}, []),
        ({"events": layout.packed(StoredEvent(1, "not.of.the.log", b""))}, []),
        ({"end.json": b'{"events": 1, "blobs": 0, "last_seq": 999999999999}'}, []),
        ({}, [("home/../escaped", tarfile.REGTYPE, "")]),
        ({}, [("home//escaped", tarfile.REGTYPE, "")]),
        ({}, [("gone/../escaped", tarfile.REGTYPE, "")]),
        ({}, [("escaped", tarfile.REGTYPE, "")]),
        ({}, [("home/link", tarfile.SYMTYPE, "../.."), ("home/link/escaped", tarfile.REGTYPE, "")]),
        ({}, [("home/run", tarfile.SYMTYPE, "../..")]),
        ({}, [("home/clawbus.json", tarfile.SYMTYPE, "../../altered")]),
        ({}, [("home/hard", tarfile.LNKTYPE, "home/clawbus.json")]),
        ({}, [("home/pipe", tarfile.FIFOTYPE, "")]),
    ],
)
async def test_a_bad_archive_is_refused_before_anything_is_written(sound, tmp_path, changes, added):
    with pytest.raises(BadBackup):
        await restored(altered(sound, tmp_path, changes, added), tmp_path / "new" / "home")
    assert [path.name for path in tmp_path.iterdir()] == ["altered"]


def test_an_archive_larger_than_the_disk_is_refused(sound):
    assert check(sound, ROOM)[1].events == 1
    with pytest.raises(BadBackup, match="that are free"):
        check(sound, 100)


@settings(max_examples=100)
@given(data=st.data())
def test_any_cut_or_changed_byte_is_noticed(sound, data):
    whole, file = bytearray(sound.read_bytes()), sound.with_name("damaged")
    # The first ten bytes are gzip's own header, and hold none of the content.
    at = data.draw(st.integers(10, len(whole) - 1))
    whole[at] ^= 0xFF
    file.write_bytes(whole[:at] if data.draw(st.booleans()) else whole)
    # Deflate can spell the same bytes in another way, and then nothing is damaged.
    with suppress(gzip.BadGzipFile, zlib.error, EOFError):
        assume(gzip.decompress(file.read_bytes()) != gzip.decompress(sound.read_bytes()))
    with pytest.raises(BadBackup):
        check(file, ROOM)
