"""Starts and stops a home's gateway from outside, through its service if one is installed."""

import os
import signal
import subprocess
import time
from contextlib import suppress

from clawbus.host.process_locks import holder
from clawbus.host.service_managers import STOP_SECONDS, ManagerRefused, install, installed_service
from clawbus.host.watcher import WATCHER
from clawbus.output import note
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

LAUNCH_SECONDS = 30
READY_SECONDS = 180
POLL_SECONDS = 0.05


def start(home: Home) -> bool:
    """Returns once the gateway is ready; false if it was running already."""
    if holder(home, "watcher") is not None and holder(home, "gateway") is None and last_failure(home):
        stop(home)  # It is pausing between tries, and the user wants one now.
    launching = not processes(home)
    home.gateway_failure.unlink(missing_ok=True)
    if launching:
        _launch(home)
    _wait_until_ready(home)
    return launching


def stop(home: Home) -> bool:
    """Returns once the gateway has ended; false if none was running."""
    running = processes(home)
    if 0 in running:
        raise ClawbusError(
            tr("The gateway for {home} runs in another container or host. Stop it there.", home=home.root)
        )
    if service := installed_service(home):
        # A service that is not loaded, or a manager out of reach, is no reason to leave the gateway running.
        with suppress(ManagerRefused):
            service.stop()
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline, signalled = time.monotonic() + STOP_SECONDS, {0}
        while (left := processes(home)) and time.monotonic() < deadline:
            for pid in left:
                if pid not in signalled:
                    signalled.add(pid)
                    with suppress(ProcessLookupError):
                        os.kill(pid, number)
            time.sleep(POLL_SECONDS)
    if left:
        raise ClawbusError(
            tr(
                "Process {pid} does not end, even when killed. Check the disk under {home}.",
                pid=left[-1],
                home=home.root,
            )
        )
    return bool(running)


def processes(home: Home) -> list[int]:
    """Returns the ids of the running watcher and gateway.

    The watcher comes first, so that it does not take the gateway's end for a crash.
    """
    return [pid for pid in (holder(home, "watcher"), holder(home, "gateway")) if pid is not None]


def last_failure(home: Home) -> str | None:
    """Returns why the gateway last ended, unless it has been ready since."""
    try:
        return home.gateway_failure.read_text(encoding="utf-8")
    except FileNotFoundError:
        return None


def _launch(home: Home) -> None:
    if service := installed_service(home):
        try:
            if not service.runs_this_installation():
                install(service)
                note(
                    tr(
                        "{file} named another installation of Clawbus, and now names this one.",
                        file=service.file,
                    )
                )
            service.start()
        except ManagerRefused as error:
            note(tr("{error}\nStarting the gateway without {manager}.", error=error, manager=service.manager))
        else:
            return
    subprocess.Popen(
        WATCHER,
        cwd=home.root,
        env=os.environ | {"CLAWBUS_HOME": str(home.root)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _wait_until_ready(home: Home) -> None:
    began, seen = time.monotonic(), False
    while holder(home, "ready") is None:
        alive, waited = bool(processes(home)), time.monotonic() - began
        if cause := last_failure(home):
            stop(home)
            raise ClawbusError(tr("The gateway could not start. {cause}", cause=cause))
        if not alive and seen:
            raise ClawbusError(
                tr("The gateway was stopped before it was ready. `clawbus logs` may say more.")
            )
        if not alive and waited > LAUNCH_SECONDS:
            raise ClawbusError(
                tr("The gateway was never launched. To see why, run `{watcher}`.", watcher=" ".join(WATCHER))
            )
        if waited > READY_SECONDS:
            raise ClawbusError(
                tr(
                    "The gateway is still starting after {ready_seconds} s. `clawbus logs` says why.",
                    ready_seconds=READY_SECONDS,
                )
            )
        seen |= alive
        time.sleep(POLL_SECONDS)
