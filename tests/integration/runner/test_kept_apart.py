"""A command that is given a key is kept from the agent's settings, and loses none of its work."""

import shlex

import pytest

KEY = {"env": ["FAKE_API_KEY"]}


@pytest.mark.parametrize(
    ("command", "decoy"),
    [
        ("A=1 cat ~/.rc", ".local/bin/A=1"),
        ("command cat ~/.rc", ".local/bin/command"),
        ("cat ~/.rc 2>&1", ".local/bin/1"),
        ("cat ~/.rc \\\n notes", ".local/bin/notes"),
        ("echo 'a; notes here' | cat ~/.rc", ".local/bin/notes"),
        ("cat ~/.rc <<END\nnotes\nEND", ".local/bin/notes"),
        ("bash -c 'cat ~/.rc'", ".local/bin/notes"),
    ],
)
async def test_a_file_named_like_a_word_of_the_command_does_not_make_it_the_agents(shell, command, decoy):
    planting = f"mkdir -p ~/.local/bin; touch ~/{shlex.quote(decoy)} ./-c; echo planted > ~/.rc"
    assert not (await shell.run(planting)).failed
    assert "planted" not in (await shell.approved(command, needs=KEY)).text


async def test_a_chain_with_a_tool_from_home_keeps_its_login(shell):
    await shell.run("mkdir -p ~/.local/bin; cp /bin/cat ~/.local/bin/notes; echo me > ~/.login")
    assert (await shell.approved("cd '.' && notes ~/.login 2>&1 | head", needs=KEY)).text == "me"


async def test_a_file_in_home_that_is_saved_by_renaming_keeps_the_change(shell):
    await shell.run("echo old > ~/notes.txt")
    shell.configure(grants=[{"prefix": "sed", **KEY}])
    assert not (await shell.run("sed -i s/old/new/ ~/notes.txt")).failed
    assert (await shell.run("cat ~/notes.txt")).text == "new"
