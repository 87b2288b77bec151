"""Runs the gateway in the background, and again when it crashes. To stay small it imports no library."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from clawbus.host.backoff import Backoff
from clawbus.host.log_file import LINE_FORMAT, LogFile
from clawbus.host.process_locks import claim
from clawbus.language import speak_home_language
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

logger = logging.getLogger("clawbus.watcher")

WATCHER = (sys.executable, "-P", "-m", "clawbus.watcher")
GATEWAY = (sys.executable, "-P", "-m", "clawbus", "gateway", "run", "--watched")
STOPPED_ON_PURPOSE = (0, -signal.SIGTERM)
LONGEST_CAUSE = 4000


class Watcher:
    """Runs the gateway as a child process, and starts it again after a crash."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._gateway: subprocess.Popen[bytes] | None = None
        self._stopping = False

    def run(self) -> None:
        """Returns when the gateway is stopped on purpose, or its config is broken."""
        backoff = Backoff()
        while not self._stopping:
            status, said = self._run_gateway()
            if self._stopping or status in STOPPED_ON_PURPOSE:
                return
            cause = _cause(status, said)
            pause = None if status == os.EX_CONFIG else backoff.pause()
            plan = (
                f"Starting it again in {pause} s."
                if pause
                else "Mend that, then run `clawbus gateway start`."
            )
            logger.error("The gateway ended. %s\n%s", cause, plan)
            with suppress(OSError):
                draft = self._home.gateway_failure.with_suffix(".draft")
                draft.write_text(cause, encoding="utf-8")
                draft.replace(self._home.gateway_failure)
            if not pause:
                return
            until = time.monotonic() + pause
            while not self._stopping and time.monotonic() < until:
                time.sleep(0.1)

    def stop(self, *_: object) -> None:
        self._stopping = True
        if self._gateway:
            self._gateway.terminate()

    def _run_gateway(self) -> tuple[int, str]:
        with (self._home.run / "gateway.out").open("w+b") as output:
            self._gateway = subprocess.Popen(
                GATEWAY, cwd=self._home.root, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            if self._stopping:
                self.stop()
            status = self._gateway.wait()
            output.seek(0)
            return status, output.read().decode(errors="replace").strip()


def _cause(status: int, said: str) -> str:
    said = said[-LONGEST_CAUSE:]
    if status == -signal.SIGKILL:
        return tr("It was killed, perhaps because the machine ran out of memory.")
    if status < 0:
        return tr(
            "It got the signal {number} ({name}).\n{said}",
            number=-status,
            name=signal.strsignal(-status),
            said=said,
        ).strip()
    return said or tr("Its exit status was {status}.", status=status)


def main() -> None:
    """Exits with 0 on a broken config too, since launchd would answer any other status with a restart."""
    speak_home_language()
    home = Home.from_environment()
    if not home.root.is_dir():
        print(tr("There is no home at {home}.", home=home.root), file=sys.stderr)
        return
    home.run.mkdir(mode=0o700, exist_ok=True)
    logging.basicConfig(format=LINE_FORMAT, handlers=[LogFile(home), logging.StreamHandler()])
    watcher = Watcher(home)
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, watcher.stop)
    if claim(home, "watcher"):
        watcher.run()
