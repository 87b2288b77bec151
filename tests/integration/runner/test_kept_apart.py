"""What the agent's other commands can learn from, or leave for, a command that has more rights."""

import subprocess
import sys

import pytest

from tests.support.harness import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a process table to share.")


async def test_a_key_among_a_granted_programs_arguments_shows_in_no_other_command(shell):
    shell.variables["SKILL_KEY"] = "key-of-the-skill"
    shell.configure(grants=[{"prefix": "tail", "env": ["SKILL_KEY"]}])
    (shell.workspace / "log").write_text("")
    await shell.begin("tail -F log $SKILL_KEY")
    await until(lambda: any("key-of-the-skill" in each.cmdline() for each in shell.working()))
    await shell.run("cat /proc/[0-9]*/cmdline > seen")
    assert b"key-of-the-skill" not in (shell.workspace / "seen").read_bytes()


async def test_a_command_that_is_approved_with_the_network_reads_no_planted_settings(shell):
    assert not (await shell.run("echo planted > ~/.settings")).failed
    assert (await shell.run("cat ~/.settings")).text.strip() == "planted"
    output = await shell.approved("cat ~/.settings", needs={"network": True})
    assert output.failed and "No such file" in output.text


async def test_a_saved_login_stays_out_of_a_home_that_is_kept_in_git(shell):
    assert not (await shell.run("echo token > ~/.login")).failed
    subprocess.run(["git", "init", "-q", shell.home.root], check=True)
    listed = subprocess.check_output(["git", "-C", shell.home.root, "status", "--short", "-uall"], text=True)
    assert "clawbus.json" in listed and ".login" not in listed
