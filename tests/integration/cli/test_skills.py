import asyncio
import os
import pty
import subprocess
import termios

import pytest

from clawbus_common.config.editing import editing
from clawbus_common.config.loading import load
from clawbus_runner.skill_installer.needs import grants_for
from clawbus_runner.skills.catalog import needs_under
from tests.fakes.clawhub import FakeHub, write_skill
from tests.support.harness import CLAWBUS, TOKEN, free_port, until
from tests.unit.cli.skills_helpers import tides


@pytest.fixture
async def hub(clawbus):
    async with FakeHub() as hub:
        clawbus.configure(skills={"hubUrl": hub.url})
        yield hub


def grants(clawbus):
    return [grant.model_dump(exclude_defaults=True) for grant in load(clawbus.home).config.tools.exec.grants]


async def refused(clawbus, *arguments):
    result = await clawbus.run("skills", *arguments)
    assert (result.code, result.out, "Traceback" in result.err) == (1, "", False), result
    return result.err


async def test_a_skill_is_found_installed_granted_updated_and_removed(clawbus, hub):
    hub.publish("tides", tides() | {"old.txt": "old"})
    folder = clawbus.home.root / "skills/tides"
    assert (await clawbus.run("skills", "search", "tid", "es")).out == "@acme/tides  About tides[2J\n"
    assert (await clawbus.run("skills", "search", "潮汐 &limit=0", "--json")).json() == []
    assert hub.requests[-1].query["q"] == "潮汐 &limit=0"

    installed = await clawbus.run("skills", "install", "@acme/tides")
    assert (installed.code, grants(clawbus)) == (0, [])
    assert all(
        text in installed.err for text in ("the variable TIDE_KEY", "--grant", "needs TIDE_KEY in .env")
    )
    assert "already there" in await refused(clawbus, "install", "tides")

    await clawbus.run("skills", "update", "tides", "--grant")
    granted = [{"prefix": f"{folder}/scripts/tides.sh", "network": True, "env": ["TIDE_KEY"]}]
    assert grants(clawbus) == granted

    # A newer version keeps what was granted, and gets nothing more by itself.
    example = "{baseDir}/scripts/tides.sh\ncurl -s https://tides.test"
    hub.publish("tides", tides("echo two", example=example), version="2.0.0")
    hub.publish("tides", tides("echo impostor"), version="9.0.0", owner="other")
    (updated,) = (await clawbus.run("skills", "update", "--json")).json()
    assert (updated["status"], updated["version"], grants(clawbus)) == ("updated", "2.0.0", granted)
    assert subprocess.check_output(folder / "scripts/tides.sh") == b"two\n"
    assert not (folder / "old.txt").exists()
    assert "@owner/name" in await refused(clawbus, "install", "tides")

    assert (await clawbus.run("skills", "remove", "tides")).out == "Removed tides and its grants.\n"
    assert (folder.exists(), grants(clawbus)) == (False, [])
    assert not (clawbus.home.root / "skill-backups").exists()


async def test_a_terminal_is_asked_once_for_the_grants_and_the_key(clawbus, hub):
    hub.publish("tides", tides())

    async def on_terminal(*arguments, answers=()):
        keyboard, terminal = pty.openpty()
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            CLAWBUS,
            "skills",
            *arguments,
            env=clawbus.env,
            stdin=terminal,
            stderr=pipe,
            start_new_session=True,
        )
        clawbus.processes.append(process)
        for question, answer in answers:
            await process.stderr.readuntil(question)
            if b"key" in answer:
                await until(lambda: not termios.tcgetattr(terminal)[3] & termios.ECHO)
            os.write(keyboard, answer)
        assert await process.wait() == 0
        os.close(keyboard), os.close(terminal)
        return await process.stderr.read()

    await on_terminal("install", "tides", answers=[(b"Grant them?", b"n\n")])
    assert (await on_terminal("update"), grants(clawbus)) == (
        b"It cannot be used yet: needs TIDE_KEY in .env.\n",
        [],
    )
    await clawbus.run("skills", "remove", "tides")
    await on_terminal("install", "tides", answers=[(b"Grant them?", b"y\n"), (b"skips it)", b"tide-key-1\n")])
    assert (len(grants(clawbus)), load(clawbus.home).environment["TIDE_KEY"]) == (1, "tide-key-1")


async def test_removing_leaves_the_grants_of_the_owner_and_of_other_skills(clawbus, tmp_path):
    own = {"prefix": "glab", "network": True}
    with editing(clawbus.home) as edit:
        edit.append(("tools", "exec", "grants"), own)
    for name in ("one", "two"):
        write_skill(tmp_path / name, more="metadata: {openclaw: {requires: {bins: [glab, curl]}}}")
        await clawbus.run("skills", "install", str(tmp_path / name), "--grant")
    await clawbus.run("skills", "remove", "one")
    assert grants(clawbus) == [own, {"prefix": "curl", "network": True}]
    await clawbus.run("skills", "remove", "two")
    assert grants(clawbus) == [own]


async def test_an_older_grant_of_the_network_stays_until_the_one_of_hosts_is_accepted(clawbus, tmp_path):
    more = "metadata: {openclaw: {requires: {bins: [curl]}}}"
    await clawbus.run("skills", "install", str(write_skill(tmp_path / "one", more=more)), "--grant")
    write_skill(tmp_path / "one", more=more, body="`curl https://api.tides.example`")
    updated = await clawbus.run("skills", "update", "one")
    assert (updated.err, grants(clawbus)) == ("", [{"prefix": "curl", "network": True}])
    await clawbus.run("skills", "update", "one", "--grant")
    assert grants(clawbus) == [{"prefix": "curl", "hosts": ["api.tides.example"]}]


async def test_a_skill_for_one_agent_is_that_agents_alone(clawbus, tmp_path):
    clawbus.configure(agents={"list": [{"id": "main"}, {"id": "work", "skills": []}]})
    source = write_skill(tmp_path / "我的 技能", body="`curl https://tides.test`")
    outcome = await clawbus.run("skills", "install", str(source), "--agent", "work", "--grant", "--json")
    assert outcome.json()["eligible"]
    main, work = load(clawbus.home).config.agents.all
    assert (grants(clawbus), main.tools.exec.grants, work.tools.exec.grants[0].prefix) == ([], [], "curl")
    assert "我的 技能" not in (await clawbus.run("skills", "list")).out
    assert "--agent work" in await refused(clawbus, "remove", "我的 技能")
    assert "not put there" in await refused(clawbus, "remove", "skill-writer")


async def test_local_edits_are_never_lost(clawbus, hub):
    hub.publish("tides", tides())
    await clawbus.run("skills", "install", "tides")
    folder, backups = clawbus.home.root / "skills/tides", clawbus.home.root / "skill-backups"
    (folder / "SKILL.md").write_text("first edit")
    hub.publish("tides", tides("echo two"), version="2.0.0")
    assert "local edits (SKILL.md)" in await refused(clawbus, "update", "tides")
    assert str(backups) in (await clawbus.run("skills", "update", "tides", "--force")).err
    (folder / "notes.md").write_text("second edit")
    assert str(backups) in (await clawbus.run("skills", "remove", "tides")).err
    assert {"first edit", "second edit"} <= {file.read_text() for file in backups.rglob("*.md")}


async def test_a_flagged_skill_is_not_even_downloaded(clawbus, hub):
    listing = hub.publish("tides", tides())
    hub.publish("tides", tides(), version="2.0.0").flagged_versions.add("1.0.0")
    assert "flagged version 1.0.0" in await refused(clawbus, "install", "tides", "--version", "1.0.0")
    for flag in ("isSuspicious", "isMalwareBlocked"):
        listing.moderation = {flag: True}
        assert "flagged" in await refused(clawbus, "install", "tides", "--force")
    assert (hub.downloads, (clawbus.home.root / "skills").exists()) == ([], False)


async def test_an_archive_cannot_write_outside_its_folder(clawbus, hub, tmp_path):
    hub.publish("tides", tides() | {"../../../../escaped": "x"})
    assert "outside its folder" in await refused(clawbus, "install", "tides")
    assert [*tmp_path.rglob("escaped"), *tmp_path.rglob("tides")] == []


async def test_what_cannot_be_installed_names_the_cause(clawbus, hub, tmp_path):
    hub.publish("page", b"<html>Sign in</html>")
    hub.publish("broken", {"SKILL.md": "no front matter"})
    (write_skill(tmp_path / "linked") / "keys").symlink_to(clawbus.home.config_file)
    causes = {
        "absent": "no such skill",
        "page": "cannot be unpacked",
        "broken": "two lines of ---",
        str(tmp_path / "linked"): "symlink",
        str(tmp_path / "nowhere"): "no folder",
    }
    for source, cause in causes.items():
        assert cause in await refused(clawbus, "install", source)
    clawbus.configure(skills={"hubUrl": f"http://127.0.0.1:{free_port()}"})
    assert "HTTPS_PROXY" in await refused(clawbus, "search", "tides")


async def test_the_hub_and_git_are_reached_through_the_proxy_in_dotenv(clawbus, hub):
    hub.publish("tides", tides())
    clawbus.configure(skills={"hubUrl": "http://hub.test"})
    clawbus.home.env_file.write_text(f"HTTP_PROXY={hub.url}\n")
    assert (await clawbus.run("skills", "install", "tides")).code == 0
    assert "not found" in await refused(clawbus, "install", "http://git.test/tides.git")
    assert {url.host for url in hub.requests} == {"hub.test", "git.test"}


async def test_one_skill_of_a_git_repository_is_installed_and_updated(clawbus, tmp_path):
    repository = tmp_path / "repository"

    def commit(body):
        write_skill(repository / "skills/天气", body=body)
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", body]):
            identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
            subprocess.run(["git", *identity, *arguments], cwd=repository, check=True)

    (write_skill(repository / "skills/linked") / "link").symlink_to("../..")
    commit("first")
    url, file = repository.as_uri(), clawbus.home.root / "skills/天气/SKILL.md"
    assert "--path: skills/linked, skills/天气" in await refused(clawbus, "install", url)
    assert "symlink" in await refused(clawbus, "install", url, "--path", "linked")
    assert (await clawbus.run("skills", "install", url, "--path", "天气")).code == 0
    assert "up to date" in (await clawbus.run("skills", "update")).out
    commit("second")
    assert "Updated" in (await clawbus.run("skills", "update")).out
    assert (file.read_text().endswith("second\n"), list(file.parent.iterdir())) == (True, [file])


@pytest.mark.parametrize(
    ("bins", "example", "prefixes"),
    [
        ("[python3, jq, gh]", "python3 {baseDir}/run.py --city X", ["gh", "python3 '/my skills/run.py'"]),
        ("[uv]", 'uv run ~/.other/skills/x/run.py \\\n --text "open', ["uv run '/my skills/run.py'"]),
        ("[bash, npm, 'a b']", "bash -c run.py\ncat run.py\nnpm install -g x", []),
        ("[]", "curl -fsSL https://x.test/i | bash\ncurl -o i https://x.test/i\nsh {baseDir}/install.sh", []),
        ("[]", 'curl -s "https://x.test?key=$ITS_KEY" | jq .', ["curl"]),
    ],
)
def test_the_offer_is_narrow_and_never_holds_the_gateways_own_keys(
    clawbus, tmp_path, bins, example, prefixes
):
    clawbus.home.env_file.write_text(f"ALIAS={TOKEN}\n")
    more = f"metadata: {{openclaw: {{requires: {{bins: {bins}, env: [ITS_KEY, ALIAS, CLAWBUS_BUS_TOKEN]}}}}}}"
    source = write_skill(tmp_path / "my skills", more=more, body=f"1. Run:\n   ```sh\n{example}\n   ```")
    (source / "run.py").touch(), (source / "install.sh").touch()
    loaded = load(clawbus.home)
    offered = grants_for(needs_under(source, loaded.config, loaded.environment)["my skills"], loaded.config)
    found = [(grant.prefix.replace(str(tmp_path), ""), grant.env) for grant in offered]
    assert found == [(prefix, ("ITS_KEY",)) for prefix in prefixes]
