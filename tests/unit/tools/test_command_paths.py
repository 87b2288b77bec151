"""`~` and `/tmp` mean for file tools what they mean for commands."""

from dataclasses import replace

import pytest

from clawbus_common.home import command_paths
from clawbus_common.home.files import FileOutside, Folders


@pytest.fixture
def folders(tmp_path, monkeypatch):
    for name in ("owner/code/shop/a.py", "owner/notes.txt", "owner/.config/x", "host/key", "host/job/key"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("the owner's")
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "owner"))
    monkeypatch.setattr(command_paths, "TMP", tmp_path / "host")
    return Folders(tmp_path / "work", home=tmp_path / "bench/home", tmp=tmp_path / "bench/tmp")


def test_new_files_in_tmp_and_home_are_the_agents_own(folders, tmp_path):
    places = {
        f"{tmp_path}/host/key": "tmp/key",
        f"{tmp_path}/host/new/plot.png": "tmp/new/plot.png",
        "~/script.sh": "home/script.sh",
        "$HOME/other.sh": "home/other.sh",
        "~/.config/tool/login": "home/.config/tool/login",
    }
    for path, place in places.items():
        folders.update(path, lambda _: b"the agent's")
        assert (tmp_path / "bench" / place).read_bytes() == folders.read(path, 99) == b"the agent's"
    assert (tmp_path / "host/key").read_text() == "the owner's"


@pytest.mark.parametrize("path", ["code/shop/a.py", "code/shop/new.py", "notes.txt", "Documents/new.md"])
def test_the_owners_files_need_a_grant_though_an_earlier_one_left_its_link(folders, tmp_path, path):
    (folders.home / "code").mkdir(parents=True)
    (folders.home / "code/shop").symlink_to(tmp_path / "owner/code/shop")
    with pytest.raises(FileOutside) as refusal:
        folders.locate(f"~/{path}", writing=True)
    assert refusal.value.real == tmp_path / "owner" / path


def test_a_stray_file_in_the_agents_home_does_not_draw_the_owners_next_one_there(folders, tmp_path):
    (folders.home / "code").mkdir(parents=True)
    (folders.home / "code/stray").write_text("the agent's")
    assert folders.meaning("~/code/stray") == folders.home / "code/stray"
    assert folders.meaning("~/code/new") == tmp_path / "owner/code/new"


def test_a_folder_of_tmp_that_the_agent_uses_is_its_own_though_the_host_has_one(folders, tmp_path):
    (folders.tmp / "job").mkdir(parents=True)
    (folders.tmp / "job/made").touch()
    assert folders.meaning(f"{tmp_path}/host/job/key") == folders.tmp / "job/key"


def test_a_folder_in_the_hosts_tmp_opens_only_by_a_grant(folders, tmp_path):
    (folders.tmp / "job").mkdir(parents=True)
    with pytest.raises(FileOutside):
        folders.read(f"{tmp_path}/host/job/key", 99)
    granted = replace(folders, writable=(tmp_path / "host/job",))
    assert granted.read(f"{tmp_path}/host/job/key", 99) == b"the owner's"


def test_a_commands_link_to_tmp_leads_to_its_own(folders, tmp_path):
    folders.update(f"{tmp_path}/host/key", lambda _: b"the agent's")
    (folders.workspace / "link").symlink_to(tmp_path / "host/key")
    assert folders.read("link", 99) == b"the agent's"
