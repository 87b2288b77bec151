"""Takes a skill from a git repository without checking anything out."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from tempfile import TemporaryDirectory

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr
from clawbus_runner.skill_installer.contents import LARGEST, TOO_LARGE, Contents, from_zip, skill_folder

GIT_URL = re.compile(r"(https?|ssh|git|file)://.+|\w[\w.-]*@[\w.-]+:.+|[^-].*\.git/?")
PAGE_OF_A_FOLDER = re.compile(r"(https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*?)(?:SKILL\.md)?")
TIMEOUT_SECONDS = 300


def fetch(
    url: str, ref: str | None, path: str | None, settings: Mapping[str, str]
) -> tuple[Contents, str, str]:
    """Fetches a skill, and returns its files, its folder in the repository and the commit."""
    if not shutil.which("git"):
        raise ClawbusError(tr("Installing from a git URL needs git on PATH."))
    environment = {
        name: value
        for name, value in os.environ.items()
        # Set inside a git hook, where they would point git at the hook's repository.
        if name not in ("GIT_DIR", "GIT_OBJECT_DIRECTORY", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    }
    for name in ("https_proxy", "http_proxy", "all_proxy", "no_proxy"):
        if value := settings.get(name) or settings.get(name.upper()):
            environment[name] = value
    environment["GIT_ALLOW_PROTOCOL"] = "https:http:ssh:git:file"
    environment["GIT_TERMINAL_PROMPT"] = "1" if sys.stdin.isatty() else "0"

    with TemporaryDirectory() as repository:

        def git(*arguments: str) -> bytes:
            command = ["git", "--git-dir", repository, "-c", f"core.hooksPath={os.devnull}", *arguments]
            try:
                done = subprocess.run(command, env=environment, capture_output=True, timeout=TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                raise ClawbusError(
                    tr("{url} took too long. Check the network, or set HTTPS_PROXY.", url=url)
                ) from None
            if done.returncode:
                raise ClawbusError(
                    tr(
                        "Cannot get {url}. {stderr}",
                        url=url,
                        stderr=done.stderr.decode(errors="replace").strip(),
                    )
                )
            return done.stdout

        git("init", "--quiet", "--bare")
        git("fetch", "--quiet", "--depth=1", "--no-tags", "--", url, ref or "HEAD")
        listing = git("ls-tree", "-r", "-l", "-z", "FETCH_HEAD").decode(errors="replace").split("\0")[:-1]
        sizes = {name: about.split()[-1] for about, name in (line.split("\t", 1) for line in listing)}
        folder = "/".join(skill_folder(sizes, path).parts)
        own = (size for name, size in sizes.items() if not folder or name.startswith(f"{folder}/"))
        if sum(int(size) for size in own if size.isdigit()) > LARGEST:
            raise ClawbusError(tr(TOO_LARGE))
        contents = from_zip(git("archive", "--format=zip", f"FETCH_HEAD:{folder}"))
        return contents, folder, git("rev-parse", "--short=12", "FETCH_HEAD").decode().strip()
