"""The servers that tests run on. Run as a module, it downloads them and prints the release's folder."""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from clawbus.host.nats_server import debian
from clawbus.host.nats_server.finding import PROGRAM, cached
from clawbus.host.nats_server.installing import download_version, find_or_install
from clawbus_common.bus.nats_versions import OLDEST, RELEASE
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from tests.support.paths import ROOT

TOO_OLD = ROOT / ".tools/nats-2.9" / PROGRAM
"""Debian 12's, which wrote the first release's homes."""


def give_up(reason):
    """Skips the test, or fails it in CI, which runs on Debian, where `scripts/test` can get every server."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{reason} Run scripts/test.")


def find_server():
    """The program that the gateway would run."""
    return str(find_or_install(Home.from_environment()).program)


def oldest_server():
    return (cached(OLDEST) or give_up(f"nats-server {OLDEST} is missing.")).program


def too_old_server():
    return TOO_OLD if TOO_OLD.exists() else give_up("nats-server 2.9 is missing.")


def _download(version):
    failures = download_version(version, os.environ)
    if server := cached(version):
        return server
    raise ClawbusError("\n  ".join([f"Could not download {PROGRAM} {version}.", *failures]))


def _download_too_old():
    if debian.has_apt() and not TOO_OLD.exists():
        TOO_OLD.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as folder:
            shutil.move(debian.download("bookworm", Path(folder), os.environ, lambda _: None), TOO_OLD)


if __name__ == "__main__":
    for download in (
        lambda: print(_download(RELEASE).program.parent),
        lambda: _download(OLDEST),
        _download_too_old,
    ):
        try:
            download()
        except ClawbusError as error:
            print(error, file=sys.stderr)
