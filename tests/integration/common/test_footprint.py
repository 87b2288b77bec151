"""What is loaded late or never must not change what works."""

import importlib
import sys

import psutil
import pytest

from clawbus_common.home.files import Folders
from clawbus_common.runtime.footprint import defer_exports
from clawbus_runner.workspace import prompt_files


@pytest.fixture
def package(tmp_path, monkeypatch):
    def make(name, opening):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text(opening)
        for part in ("one", "two"):
            (tmp_path / name / f"{part}.py").write_text(f"{part.upper()} = {part} = {part!r}")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
        defer_exports(name)
        return importlib.import_module(name)

    return make


def test_a_deferred_name_is_imported_when_it_is_asked_for(package):
    module = package("passing", "from .one import ONE as FIRST\nfrom passing.two import TWO")
    assert module.FIRST == "one"
    assert "passing.two" not in sys.modules
    assert module.two.TWO == module.TWO == "two"
    assert module.__all__ == ["FIRST", "TWO"]
    assert not hasattr(module, "three")


@pytest.mark.parametrize(
    ("name", "opening"),
    [
        ("computing", "from .two import TWO\ntwo = TWO"),
        ("starring", "from .two import *"),
        ("shadowing", "from .two import TWO, two"),
    ],
)
def test_a_package_that_cannot_wait_is_imported_as_it_is(package, name, opening):
    module = package(name, opening)
    assert module.TWO == module.two == "two"


def test_a_remembered_workspace_file_follows_every_change(tmp_path, monkeypatch):
    monkeypatch.setattr(prompt_files, "SETTLED_NANOSECONDS", 0)
    folders, outside = Folders(tmp_path.resolve() / "workspace"), tmp_path / "outside"
    folders.workspace.mkdir()
    outside.write_text("secret")
    soul, draft = folders.workspace / "SOUL.md", folders.workspace / "draft"
    assert prompt_files.read_file(folders, "SOUL.md").body == ""
    for text in ("calm", "bold"):
        draft.write_text(text)
        draft.replace(soul)
        assert prompt_files.read_file(folders, "SOUL.md").body == text
    assert prompt_files.read_file(folders, "SOUL.md") is prompt_files.read_file(folders, "SOUL.md")
    soul.unlink()
    soul.symlink_to(outside)
    assert "outside the workspace" in prompt_files.read_file(folders, "SOUL.md").body


async def test_a_small_home_loads_no_heavy_library(clawbus):
    (clawbus.workspace / "memory").mkdir(parents=True)
    (clawbus.workspace / "memory/house.md").write_text("The boiler was serviced in March.")
    await clawbus.start()
    await clawbus.ask("When was the boiler serviced?")
    assert "in March" in clawbus.provider.requests[-1]
    assert (await clawbus.run("sessions", "list")).code == 0
    maps = psutil.Process(clawbus.gateway.pid).memory_maps()
    assert not [each.path for each in maps if {"lancedb", "pyarrow", "numpy"} & set(each.path.split("/"))]
