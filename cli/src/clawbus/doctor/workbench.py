"""Checks what the agents' workbench can do on this machine."""

import sys
from contextlib import suppress
from pathlib import Path

from clawbus.doctor.findings import Finding
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import container_answers, workbench_abilities


def check_workbench(home: Home | None) -> Finding:
    """Says what commands lack here, and the cure. It is for a machine that can confine them."""
    able = workbench_abilities()
    if able.in_container and home and not container_answers(home.root):
        down = tr("The workbench container does not answer, so commands fail. Run `docker compose up -d`.")
        return Finding("workbench", "error", down)
    if able.in_container:
        shared = tr(
            "Commands run in the workbench container. Agents share its /tmp, ports and limits, have no UDP, "
            "and see only the host folders that are mounted (CLAWBUS_CODE, CLAWBUS_DOCUMENTS)."
        )
        return Finding("workbench", "ok", shared)
    if able.private_system:
        whole = tr(
            "Each agent has its own HOME, /tmp, processes and loopback, and reaches package registries."
        )
        return Finding("workbench", "ok", whole)
    if sys.platform != "linux":
        limited = tr(
            "On this system, commands have a lasting HOME but no /tmp, daemons or limits, and no network "
            "without the grant. Under Docker Compose they have all of these."
        )
        return Finding("workbench", "warning", limited)
    refused = tr(
        "This machine refuses namespaces, so commands have no /tmp, /dev/shm or /proc: ps and multiprocessing "
        "fail. {cure}",
        cure=_cure(),
    )
    return Finding("workbench", "warning", refused)


def _cure() -> str:
    if any(map(Path.exists, (Path("/.dockerenv"), Path("/run/.containerenv")))):
        return tr("In a container, use the project's compose.yaml, which adds a workbench container.")
    for setting, refusing, allowing in (
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("user.max_user_namespaces", "0", "15000"),
    ):
        with suppress(OSError):
            if Path("/proc/sys", *setting.split(".")).read_text().strip() == refusing:
                change = f"{setting}={allowing}"
                return tr(
                    "Use Docker Compose, or allow them to all users with `sudo sysctl {setting}` (keep it in "
                    "/etc/sysctl.d) and restart the gateway.",
                    setting=change,
                )
    return tr("Use Docker Compose, or allow the gateway's user to create user namespaces.")
