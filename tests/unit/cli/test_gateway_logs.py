import logging
import tempfile
from itertools import islice
from pathlib import Path
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from clawbus.host import log_file
from clawbus.host.log_file import LogFile, read_lines
from clawbus_common.home.paths import Home
from tests.unit.cli.gateway_logs_helpers import write


@settings(max_examples=25)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=10))
def test_a_follower_gets_each_line_once_across_rotations_and_the_files_stay_bounded(bursts):
    with tempfile.TemporaryDirectory() as folder, patch.multiple(log_file, LARGEST_FILE=50, POLL_SECONDS=0):
        home, written = Home(Path(folder)), []
        follower = read_lines(home, 100, follow=True)
        for size in bursts:
            lines = [f"行 {len(written) + number:03}" for number in range(size)]
            written += lines
            write(home, *lines)
            assert list(islice(follower, size)) == lines
        assert list(read_lines(home, 20, follow=False)) == written[-20:]
        sizes = [file.stat().st_size for file in home.gateway_log.parent.iterdir()]
        assert len(sizes) <= 5 and max(sizes) <= 50


def test_an_unexpected_error_leaves_its_place_and_not_its_text(tmp_path):
    home, said, logger = Home(tmp_path), "marzipan", logging.Logger("test")
    logger.addHandler(LogFile(home))
    try:
        try:
            int(said)
        except ValueError as error:
            logger.error("One %r, and %s.", error, OSError("a full disk"))
            raise ExceptionGroup(said, [KeyError(said)]) from error
    except ExceptionGroup:
        logger.exception("Two.\n%s", said)
    text = home.gateway_log.read_text()
    assert said not in text
    assert all(kept in text for kept in ("a full disk", "Two.", "int(said)", "\nValueError", "\nKeyError"))
