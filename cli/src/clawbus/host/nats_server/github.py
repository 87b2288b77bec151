"""Downloads the server from its releases on GitHub, or from a mirror of them."""

import hashlib
import os
import platform
import shutil
import sys
import tarfile
from collections.abc import Callable, Mapping
from pathlib import Path

import httpx2

from clawbus.host.nats_server.finding import PROGRAM
from clawbus_common.bus.nats_versions import RELEASE
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.text.i18n import tr

RELEASES = "https://github.com/nats-io/nats-server/releases/download"
MIRROR_VARIABLE = "CLAWBUS_NATS_MIRROR"
SHA256 = {
    "darwin-amd64": "3cba5976a4fbd022669d3401cab4147faeb2b4c079712c882edb9ae4e52feb06",
    "darwin-arm64": "ed0fe39222ec2e317c4d0e1a9cdc16c63ec523d94f9355d24a902a4db2655ffd",
    "linux-amd64": "bf5edc7b1ce98e885c368cb43a886eb148dc5d0551d99f3cf6141fb5e1954c70",
    "linux-arm64": "e2fbab4cad7d3c76e3052eb959570393c9d73ba756b70bf8e9eea61e9ae6d49c",
}
"""Of the archives of `RELEASE`. They are kept here, so that no mirror needs to be trusted."""
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
ROUGH_BYTES = 7_000_000


def download(folder: Path, environment: Mapping[str, str], on_progress: Callable[[float], None]) -> Path:
    """Returns the program, within `folder`. `on_progress` gets the share that is done."""
    build = f"{sys.platform}-{ARCHITECTURES.get(platform.machine(), platform.machine())}"
    if build not in SHA256:
        raise ClawbusError(tr("Clawbus knows no build for {build}", build=build))
    name = f"{PROGRAM}-v{RELEASE}-{build}"
    url = f"{environment.get(MIRROR_VARIABLE, RELEASES).rstrip('/')}/v{RELEASE}/{name}.tar.gz"
    archive, program = folder / "archive", folder / PROGRAM
    # httpx2 looks only there, and a proxy may be named in the home's `.env`.
    os.environ.update({key: value for key, value in environment.items() if key.lower().endswith("_proxy")})
    try:
        digest = _fetch(url, archive, on_progress)
    except httpx2.HTTPStatusError as error:
        raise ClawbusError(
            tr(
                "{host} answered {status_code}",
                host=error.request.url.host,
                status_code=error.response.status_code,
            )
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise ClawbusError(cause_of(error)) from None
    if digest != SHA256[build]:
        raise ClawbusError(tr("the file does not match its checksum, and was thrown away"))
    with tarfile.open(archive) as files, program.open("wb") as target:
        member = files.extractfile(f"{name}/{PROGRAM}")
        assert member
        shutil.copyfileobj(member, target)
    program.chmod(0o755)
    return program


def _fetch(url: str, target: Path, on_progress: Callable[[float], None]) -> str:
    """Saves the file at `url`, and returns its SHA-256."""
    digest, headers = hashlib.sha256(), {"Accept-Encoding": "identity"}
    with (
        httpx2.stream(
            "GET", url, headers=headers, timeout=httpx2.Timeout(60, connect=10), follow_redirects=True
        ) as response,
        target.open("wb") as file,
    ):
        for chunk in response.raise_for_status().iter_bytes():
            file.write(chunk)
            digest.update(chunk)
            on_progress(min(file.tell() / ROUGH_BYTES, 0.99))
    return digest.hexdigest()
