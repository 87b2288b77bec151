"""Typing into programs that run in a terminal, and paths that commands and file tools share."""

import re

import pytest

from clawbus_runner.proxy.commands import note_refusal
from clawbus_runner.sandbox.processes import commands_of

ASK_PASSWORD = "python3 -c \"import getpass; print('length', len(getpass.getpass()))\""
PAGER = """
import curses
def page(window):
    top, key = 0, None
    while key != ord("q"):
        window.clear()
        window.addstr(0, 0, f"page {top}", curses.A_BOLD)
        window.addstr(2, 4, "-" * 30)
        top += (key := window.getch()) == curses.KEY_DOWN
curses.wrapper(page)
print("closed")
"""


@pytest.fixture
def start(gateway, user):
    async def start(command, **arguments):
        call = ("exec", {"command": command, "background": True, **arguments})
        said = (await gateway.use_tools(call, user=user))[-1]
        session = re.search(r"sessionId (\w+)", said)[1]

        async def act(action, *, wait_for="", **arguments):
            """Makes a call, and polls until what has been shown holds some text."""
            nonlocal said
            call = ("process", {"action": action, "sessionId": session, **arguments})
            said += (await gateway.use_tools(call, user=user))[-1]
            if wait_for not in said:
                assert "Exit code" not in said
                return await act("poll", wait_for=wait_for)
            shown, said = said, ""
            assert "\x1b" not in shown and "\r" not in shown
            return shown

        return act

    gateway.configure(tools={"exec": {"notifyOnExit": False}})
    return start


async def test_a_repl_takes_lines_a_paste_and_an_interrupt(start):
    act = await start("python3 -q -i", pty=True)
    await act("poll", wait_for=">>>")
    assert ">>> 6 * 7\n42" in await act("submit", data="6 * 7", wait_for="42")
    await act("paste", text="import time; print('a' + 'sleep'); time.sleep(600)")
    await act("submit", wait_for="asleep")
    await act("send-keys", keys=["C-c"], wait_for="KeyboardInterrupt")
    await act("send-keys", keys=["C-d"], wait_for="Exit code")


async def test_a_password_is_typed_unseen(start):
    act = await start(ASK_PASSWORD, pty=True)
    await act("poll", wait_for="Password:")
    shown = await act("submit", data="open-sesame", wait_for="Exit code 0")
    assert "length 11" in shown and "sesame" not in shown


async def test_a_full_screen_program_is_shown_whole_and_gets_its_arrow_keys(gateway, start):
    await gateway.use_tools(("write", {"path": "pager.py", "content": PAGER}))
    act = await start("python3 pager.py", pty=True)
    await act("poll", wait_for="page 0")
    await act("send-keys", keys=["Down", "Down"], wait_for=f"page 2\n\n    {'-' * 30}")
    assert "closed" in await act("send-keys", keys=["q"], wait_for="Exit code 0")


async def test_without_a_terminal_enter_is_a_newline_and_other_keys_are_refused(start):
    act = await start("read name; echo hello $name")
    assert "need a terminal" in await act("send-keys", keys=["C-c"])
    assert "hello 世界" in await act("submit", data="世界", wait_for="Exit code 0")


async def test_commands_and_file_tools_mean_the_same_files(gateway):
    gateway.configure(projects={"site": {"agents": ["main"]}})
    paths = ["/tmp/same-file.txt", "~/same-file.txt", "projects/site/same-file.txt"]
    writes = [("write", {"path": path, "content": "tool\n"}) for path in paths]
    await gateway.use_tools(*writes, ("exec", {"command": f"echo command | tee -a {' '.join(paths)}"}))
    assert await gateway.use_tools(*(("read", {"path": path}) for path in paths)) == ["tool\ncommand\n"] * 3


async def test_process_names_the_host_that_a_background_command_was_refused(gateway, user, start):
    act = await start("cat")
    (command,) = commands_of(gateway.home, f"agent:main:openresponses-user:{user}")
    note_refusal(command, "shop.example", private=False)
    assert "shop.example" in await act("write", eof=True, wait_for="Exit code")
