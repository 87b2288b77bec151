"""Reads just enough of a command to tell which grants cover it. What it does not know is not simple."""

import re
import shlex
from pathlib import PurePath

# Each text matches in one way only. Possessive quantifiers would say so, but match wrongly in Python 3.11.2.
_VARIABLE = r"\$(?:[A-Za-z_]\w*(?!\w)|\{[A-Za-z_]\w*\})"
_WORD = rf"""(?:[\w@%+=:,./~^*?\-\x80-\U0010ffff]|'[^']*'|"(?:[^"$`\\]|{_VARIABLE})*"|{_VARIABLE})+"""
_SIMPLE = re.compile(rf"(?![A-Za-z_]\w*\+?=){_WORD}(?:[ \t]+{_WORD})*", re.ASCII)
_SUBCOMMAND = re.compile(r"[a-z][a-z-]*")
_GIT_STEP = rf"(?:git|cd)(?:[ \t]+{_WORD})*(?:(?<=[ \t]2)>&1)?"
_ONLY_GIT = re.compile(rf"{_GIT_STEP}(?:[ \t]*(?:&&|\|\||;|\n)[ \t\n]*{_GIT_STEP})*", re.ASCII)

# What follows these is itself a program, so their first words say nothing about what would run.
_LAUNCHER = re.compile(
    r"(ba|z|da|k|fi)?sh|python[\d.]*|node|deno|perl|ruby|php|env|sudo|doas|xargs|time|timeout|nice|nohup"
    r"|exec|eval|command|builtin|source|watch|npx|uvx|bunx|ssh"
)
_LAUNCHING_SUBCOMMANDS = {"run", "exec", "x", "dlx", "tool"}
_REMOTE_GIT = re.compile(r"\bgit\b[^;&|\n]{0,500}[ \t](?:push|pull|fetch|clone|ls-remote|submodule)(?![\w-])")
_DOWNLOADERS = {"curl", "wget"}


def words(command: str) -> list[str] | None:
    """Returns the words of one simple command, or None if anything is chained, substituted or redirected."""
    command = command.strip(" \t\n")
    return shlex.split(command) if _SIMPLE.fullmatch(command) else None


def covers(prefix: str, command: str, *, exact: bool = False) -> bool:
    """Says whether a grant's prefix covers a command. An empty one covers all."""
    if prefix.strip(" \t\n") in ("", command.strip(" \t\n")):
        return True
    start, whole = words(prefix), words(command)
    return not exact and start is not None and whole is not None and whole[: len(start)] == start


def prefix_for(command: str) -> str:
    """Returns the prefix to offer the owner: `git push` for `git push origin main`, or else the whole text."""
    match words(command):
        case [program, *_] if program in _DOWNLOADERS:
            return program
        case [program, action, *_] if (
            _SUBCOMMAND.fullmatch(action)
            and action not in _LAUNCHING_SUBCOMMANDS
            and not _LAUNCHER.fullmatch(PurePath(program).name)
        ):
            return shlex.join([program, action])
    return command.strip(" \t\n")


def uses_git_remote(command: str) -> bool:
    """Says whether a command seems to have git talk to a server."""
    return bool(_REMOTE_GIT.search(command))


def is_only_git(command: str) -> bool:
    """Says whether a command is nothing but `git` and `cd`, once or in a chain."""
    return bool(_ONLY_GIT.fullmatch(command.strip(" \t\n")))
