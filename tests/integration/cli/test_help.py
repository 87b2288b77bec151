import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from clawbus.commands.examples import EXAMPLES, add_examples
from clawbus.main import app
from tests.support.harness import CLAWBUS

ROOT = typer.main.get_command(app)
add_examples(ROOT)


def leaves(command, path=()):
    if not hasattr(command, "commands"):
        yield " ".join(path), command
    for name, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from leaves(child, (*path, name))


COMMANDS = dict(leaves(ROOT))


def test_every_command_has_examples_and_every_example_a_command():
    assert set(COMMANDS) == set(EXAMPLES) - {""}


@pytest.mark.parametrize("path", COMMANDS)
def test_the_examples_are_shown_and_parse(path, tmp_path, monkeypatch):
    command = COMMANDS[path]
    monkeypatch.chdir(tmp_path)
    for example in (*EXAMPLES[path], *(e for e in EXAMPLES[""] if f"{e} ".startswith(f"{path} "))):
        assert f"{example} ".startswith(f"{path} ")
        context = command.make_context(path, shlex.split(example.removeprefix(path).partition(" > ")[0]))
    assert all(f"  clawbus {example}\n" in f"{context.get_help()}\n" for example in EXAMPLES[path])


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "clawbus", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"rich", "pydantic", "asyncio", "nats", "httpx"}
    assert "clawbus gateway start" in result.stdout


def test_bash_completes_commands_and_options():
    script = """
        eval "$(clawbus --show-completion)"
        offer() { COMP_WORDS=(clawbus "$@"); COMP_CWORD=$#; _clawbus_completion clawbus; echo "${COMPREPLY[@]}"; }
        offer gateway st
        offer logs --fo
    """
    path = f"{Path(CLAWBUS).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(["bash", "-c", script], env={"PATH": path}, capture_output=True, text=True)
    assert result.stdout == "start stop status\n--follow\n", result.stderr
