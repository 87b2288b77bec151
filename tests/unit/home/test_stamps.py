"""When a file's stamp shows that it has not changed."""

import time

import pytest

from clawbus_common.home.stamps import Stamp, WatchedPaths
from tests.support.harness import until

MS = 10**6
NOW = 1_800_000_001_500 * MS


@pytest.mark.parametrize(
    ("changed", "read_from", "is_settled"),
    [
        (NOW - 10 * MS, None, False),
        (NOW - 100 * MS, None, True),
        (NOW - 100 * MS, NOW - 95 * MS, False),
        (NOW - 1500 * MS, None, False),
        (NOW - 2500 * MS, None, True),
        (NOW + 5 * MS, None, False),
        (NOW + 3_600_000 * MS, None, True),
    ],
    ids=[
        "within the clock's lag",
        "older",
        "just before a slow read",
        "within a coarse disk's step",
        "older on a coarse disk",
        "by a clock that is a little ahead",
        "before the clock was set back",
    ],
)
def test_a_stamp_is_settled_once_no_write_can_repeat_it(monkeypatch, changed, read_from, is_settled):
    monkeypatch.setattr(time, "time_ns", lambda: NOW)
    assert Stamp(1, changed, 3).is_settled(read_from) == is_settled


async def test_a_write_straight_after_a_read_is_never_missed_and_a_quiet_file_settles(tmp_path):
    file = tmp_path / "note"

    def watching():
        (watched := WatchedPaths()).watch(file)
        return watched

    for number in range(100):
        watched = watching()
        file.write_text(f"{number:03}")
        assert not watched.unchanged
    await until(lambda: watching().unchanged)
