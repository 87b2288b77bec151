"""The arguments and output of `clawbus doctor`."""

from typing import Annotated

import typer

from clawbus.output import JsonFlag, harmless, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr, trn


def doctor(
    fix: Annotated[bool, typer.Option("--fix", help="First mend what is safe, after a backup.")] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="Contact no provider, bot or remote server.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check the config, keys, models, bots, MCP servers, broker, disk, permissions, workspaces and more."""
    from dataclasses import asdict

    from clawbus.doctor.checks import examine
    from clawbus.doctor.repairs import Repairs, repair
    from clawbus_common.home.paths import Home

    home = Home.from_environment()
    repairs = repair(home) if fix else Repairs()
    backup = repairs.backup and str(repairs.backup)
    if not as_json:
        for done in repairs.done:
            print(harmless(f"{'fixed':8} {done}"), flush=True)
        if backup:
            print(f"{'backup':8}", tr("The files as they were are in {backup}", backup=backup), flush=True)
    findings = [*repairs.failures, *examine(home, offline=offline)]
    errors = sum(finding.status == "error" for finding in findings)
    if as_json:
        checks = [asdict(finding) for finding in findings]
        print_json({"ok": not errors, "checks": checks, "fixed": repairs.done, "backup": backup})
    else:
        for finding in findings:
            print(harmless(f"{finding.status:8} {finding.check:12} {finding.message}"))
    if errors:
        raise ClawbusError(
            trn(
                "{count} check failed. Each says what to do.",
                "{count} checks failed. Each says what to do.",
                errors,
            )
        )
