import shlex

import pytest
import typer

from clawbus.commands.examples import EXAMPLES, add_examples
from clawbus.main import app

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
