"""What a model types into a terminal, and what it reads of one."""

import pytest

from clawbus_runner.tools.terminal import keys
from clawbus_runner.tools.terminal.screen import Terminal

ADDRESS = "https://example.org/login?code=" + "x" * 300


@pytest.mark.parametrize(
    ("earlier", "output", "expected"),
    [
        (
            "",
            "\x1b]0;title\x07\x1b[1;38:5:2mgreen\x1b[m\x1b[>4;2m\x1b[?4m\x1bP+q\x1b\\ 中文\r\n",
            "green 中文",
        ),
        ("old\r\n>>> ", "1+1\r\n2\r\n>>> ", ">>> 1+1\n2\n>>>"),
        ("", "10%\r55%\r\x1b[Kdone\r\n", "done"),
        ("", f"Open {ADDRESS}\r\nnow", f"Open {ADDRESS}\nnow"),
        ("", "".join(f"{n}\r\n" for n in range(100)), "\n".join(map(str, range(100)))),
        ("Pick:\r\n> a\r\n  b\r\n", "\x1b[2A  a\r\n> b\r\n", "  a\n> b"),
        ("$ less\r\n\x1b[?1049h\x1b[Hone\r\ntwo", "\x1b[3;1Hthree", "one\ntwo\nthree"),
        ("$ less\r\n\x1b[?1049h\x1b[Hone", "\x1b[?1049l$ ", "$"),
        ("\x1b[?1049h\x1b[Hone\r\ntwo", "\x1b[S", "two"),
        ("a\x1b[3", "1mb=\x1b[3b\x1b[1;2;3Ac", "ab====c"),
    ],
)
def test_output_is_shown_as_a_person_would_see_it(earlier, output, expected):
    assert Terminal(earlier).show(output) == expected


@pytest.mark.parametrize(
    ("key", "sent"),
    [
        ("Enter", "\r"),
        ("C-c", "\x03"),
        ("Ctrl+D", "\x04"),
        ("^[", "\x1b"),
        ("M-x", "\x1bx"),
        ("Up", "\x1b[A"),
        ("C-Left", "\x1b[1;5D"),
        ("PgDn", "\x1b[6~"),
        ("S-Tab", "\x1b[Z"),
        ("F5", "\x1b[15~"),
        (" ", " "),
        ("G", "G"),
        ("c-sharp", "c-sharp"),
    ],
)
def test_a_key_sends_what_an_xterm_would(key, sent):
    assert keys.encode(key, application_cursor=False) == sent


def test_arrows_follow_the_mode_that_the_program_set():
    assert keys.encode("Down", application_cursor=True) == "\x1bOB"
