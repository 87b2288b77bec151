"""How far a command must be kept from what the agent's earlier commands have left in its workbench.

A grant with a prefix gives its rights to one program. They must not pass to a program, a settings file or a daemon that
the agent has planted, unless the granted program is the agent's to change anyway.
"""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from clawbus_common.events.grants import Grant
from clawbus_runner.sandbox.command_prefixes import is_only_git, words

Trust = Literal["open", "system first", "git", "apart"]
"""`open` is the usual. With `system first`, programs in HOME come last on PATH. The other two get none of them, and no
Unix sockets. `git` is told to read no settings in HOME, and any program that is kept `apart` has a new HOME.
"""

HOME_PROGRAMS = (".local/bin", "bin", ".cargo/bin", "go/bin", ".bun/bin", ".deno/bin")
# These run the packages' own code, and what they install must last.
_INSTALLER = re.compile(r"(python[\d.]* -m )?(pip[\d.]*|pipx|uv|npm|pnpm|yarn|bun|cargo|go|gem)( .*)?", re.S)
_INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|perl|ruby|php")
# The shell runs these itself, so a file of that name is not what the grant names.
_BUILTIN = re.compile(
    r"alias|bg|bind|break|builtin|caller|case|cd|command|comp(gen|lete|opt)|continue|coproc|declare|dirs|disown|do"
    r"|done|elif|else|enable|esac|eval|exec|exit|export|fc|fg|fi|for|function|getopts|hash|help|history|if|in|jobs"
    r"|let|local|logout|mapfile|popd|pushd|read|readarray|readonly|return|select|set|shift|shopt|source|suspend"
    r"|then|time|times|trap|type|typeset|ulimit|umask|unalias|unset|until|wait|while"
)
_PROGRAM = re.compile(r"(~?/)?[\w.][\w.+/-]*")
# Quoted text, a continued line and a comment begin no step. Nor does what follows a here-document's start.
_NO_STEPS = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|(?<!\S)#[^\n]*|<<.*|[<>][&|]|&>""", re.S)
_STEP = re.compile(r"(?:^|[;&|\n])\s*([^\s;&|]+)")


def trust_for(
    command: str,
    grants: Sequence[Grant],
    standing: Sequence[Grant],
    *,
    system_path: str,
    home: Path,
    workdir: Path,
    writable: Sequence[Path],
) -> Trust:
    """Decides from the grants that cover a command, of which `standing` are the config's."""

    def is_agents(path: str) -> bool:
        file = home / path[2:] if path.startswith("~/") else workdir / path
        return any(file.resolve().is_relative_to(root) for root in writable) and file.is_file()

    def is_agents_program(name: str) -> bool:
        if not _PROGRAM.fullmatch(name) or _BUILTIN.fullmatch(name):
            return False
        if "/" in name:
            return is_agents(name)
        in_home = any(
            is_agents(f"~/{folder}/{name}") or (home / folder / name).is_symlink() for folder in HOME_PROGRAMS
        )
        return in_home and not shutil.which(name, path=system_path)

    def runs_agents_code(grant: Grant) -> bool:
        match words(grant.prefix):
            case [program, *rest]:
                if _INTERPRETER.fullmatch(program) and (
                    not rest or (rest[0][:1] not in "-+" and is_agents(rest[0]))
                ):
                    return True
                installs = not _has_secrets(grant) and _INSTALLER.fullmatch(" ".join([program, *rest]))
                return bool(installs) or is_agents_program(program)
        return any(map(is_agents_program, _STEP.findall(_NO_STEPS.sub("?", grant.prefix))))

    named = [grant for grant in grants if grant.prefix]
    # An approval of one command gives little to steal, unless it holds a secret or opens the host's network.
    guarded = [
        grant
        for grant in named
        if _has_secrets(grant) or grant.network or (grant in standing and _has_rights(grant))
    ]
    if is_only_git(command) and guarded:
        return "git"
    if not all(map(runs_agents_code, guarded)):
        return "apart"
    return "system first" if any(map(_has_rights, named)) else "open"


def hides_arguments(trust: Trust, grant: Grant) -> bool:
    """Says whether a command runs outside the workbench's process table, where `ps` would show its key."""
    return trust in ("apart", "git") and bool(grant.env)


def _has_secrets(grant: Grant) -> bool:
    return bool(grant.env or grant.git_credentials)


def _has_rights(grant: Grant) -> bool:
    return _has_secrets(grant) or bool(grant.network or grant.folders or grant.hosts)
