"""What a backup keeps of a workbench."""

import io
import tarfile

from clawbus_common.history.backup.copying import FileCopier

KEPT = ["workbench/main/home/.local/bin/tool", "workbench/main/home/app/.cache/a", "workspace/.cache/a"]
LEFT_OUT = ["workbench/main/home/.cache/pip/a", "workbench/main/home/.npm/a", "workbench/main/tmp/a"]


def test_a_backup_keeps_the_home_of_commands_without_its_caches(tmp_path):
    for name in KEPT + LEFT_OUT:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with tarfile.open(fileobj=io.BytesIO(), mode="w") as archive:
        FileCopier(archive, tmp_path, {}, lambda _: False).copy_changes()
        files = {member.name for member in archive.getmembers() if member.isfile()}
    assert files == {f"home/{name}" for name in KEPT}
