import pytest

from clawbus_common.errors import ClawbusError
from clawbus_common.home.files import Folders
from clawbus_runner.workspace.prompt_files import WorkspaceFile, read_file
from tests.support.harness import until
from tests.unit.home.coarse_disk import coarse_disk

__all__ = ["coarse_disk"]

TEXT = "---\ndeny: [exec]\n---\nThe NAS 在书房\n"


def saved(folder, name, encoding, newline="\n"):
    (folder / name).write_text(TEXT, encoding=encoding, newline=newline)
    return read_file(Folders(folder), name)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_line_ends_and_a_bom_change_nothing(tmp_path, newline):
    expected = WorkspaceFile("TOOLS.md", "The NAS 在书房", "deny: [exec]\n")
    assert saved(tmp_path, "TOOLS.md", "utf-8-sig", newline) == expected


def test_another_encoding_is_named_and_what_is_readable_stays(tmp_path):
    file = saved(tmp_path, "TOOLS.md", "gbk")
    assert "TOOLS.md is not UTF-8" in file.body
    assert "The NAS" in file.body
    assert file.front_matter == "deny: [exec]\n"


def test_a_deny_list_in_utf_16_is_not_passed_over(tmp_path):
    with pytest.raises(ClawbusError, match="Save it as UTF-8"):
        saved(tmp_path, "TOOLS.md", "utf-16")


async def test_a_remembered_workspace_file_follows_every_change(tmp_path):
    folders, outside = Folders(tmp_path.resolve() / "workspace"), tmp_path / "outside"
    folders.workspace.mkdir()
    outside.write_text("secret")
    soul, draft = folders.workspace / "SOUL.md", folders.workspace / "draft"
    assert read_file(folders, "SOUL.md").body == ""
    for text in ("calm", "bold"):
        draft.write_text(text)
        draft.replace(soul)
        assert read_file(folders, "SOUL.md").body == text
        await until(lambda: read_file(folders, "SOUL.md") is read_file(folders, "SOUL.md"))
    soul.unlink()
    soul.symlink_to(outside)
    assert "outside the workspace" in read_file(folders, "SOUL.md").body


def test_a_second_write_that_leaves_the_same_stamp_is_read(tmp_path, coarse_disk):
    for text in ("calm", "bold", "kind"):
        (tmp_path / "SOUL.md").write_text(text)
        assert read_file(Folders(tmp_path), "SOUL.md").body == text
