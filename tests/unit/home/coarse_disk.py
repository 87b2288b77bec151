"""Makes every file look as if its disk kept only every other second, as FAT does."""

import pytest

from clawbus_common.home.stamps import Stamp

STEP_NS = 2 * 10**9


@pytest.fixture
def coarse_disk(monkeypatch):
    def of(status):
        return Stamp(status.st_ino, status.st_ctime_ns // STEP_NS * STEP_NS, status.st_size)

    monkeypatch.setattr(Stamp, "of", of)
