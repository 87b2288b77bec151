"""A real file system whose power can be cut."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

# The journal is written only when someone syncs.
OPTIONS = "loop,commit=600,noinit_itable"


class Disk:
    """An ext4 image. A copy of it holds what the kernel had written out, as a disk does after a power cut."""

    def __init__(self, scratch, folder):
        self._image, self._folder = scratch / "disk.img", folder

    def mount(self):
        """Takes the folder's place, with its files."""
        mkfs = shutil.which("mkfs.ext4", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
        if os.geteuid() or not mkfs or not os.path.exists("/dev/loop-control"):  # noqa: PTH110
            pytest.skip("A power cut needs root, mkfs.ext4 and loop devices.")
        _run(mkfs, "-q", "-N", "8192", "-J", "size=8", "-d", self._folder, self._image, "2G")
        _run("mount", "-o", OPTIONS, self._image, self._folder)

    def unmount(self):
        subprocess.run(["umount", "--lazy", self._folder], capture_output=True)
        self._image.unlink(missing_ok=True)

    @contextmanager
    def if_cut_now(self):
        """A folder with what a power cut at this moment would leave."""
        copy, folder = self._copy(), self._image.with_name("after-the-cut")
        folder.mkdir(exist_ok=True)
        _run("mount", "-o", "loop", copy, folder)
        try:
            yield folder
        finally:
            _run("umount", folder)
            copy.unlink()

    def cut(self):
        """Call it once every process is killed."""
        copy = self._copy()
        self.unmount()
        _run("mount", "-o", OPTIONS, copy.rename(self._image), self._folder)

    def _copy(self):
        copy = self._image.with_suffix(".copy")
        _run("cp", "--sparse=always", self._image, copy)
        return copy


def _run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
