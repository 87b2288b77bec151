"""The arguments and output of `clawbus forget`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from clawbus.commands.history import KEY_HELP
from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    from clawbus_common.contracts.memory import ForgetIdleRequest, ForgetSessionRequest, Forgotten


def forget(
    key: Annotated[str | None, typer.Argument(help=KEY_HELP)] = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Instead of KEY: every session idle for this long, such as 90d."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase a session from disk, with its children, its jobs and what others borrowed from it. This cannot be undone.

    Example: clawbus forget --older-than 90d
    """
    wanted = _wanted(key, older_than)
    # Asked first, so that the files can still be named if the erasing is interrupted.
    found = _call(wanted, dry_run=True)
    if not (found.sessions or found.jobs):
        if as_json:
            print_json(_as_json(found))
        else:
            print(tr("No session has been idle for {older_than}. Nothing was erased.", older_than=older_than))
        return
    if not yes:
        note(_what_goes(tr("This erases for good:"), found))
        if not sys.stdin.isatty():
            raise ClawbusError(tr("Nothing was erased. To go ahead without a terminal, add --yes."))
        if not typer.confirm(tr("Erase?"), err=True):
            raise ClawbusError(tr("Nothing was erased."))
    try:
        found = _call(wanted, dry_run=False)
    except ClawbusError:
        note(tr("If erasing has begun, the gateway finishes it by itself, after a restart too."))
        if found.files:
            note(_files(found))
        raise
    if as_json:
        print_json(_as_json(found))
        return
    print(_what_goes(tr("Erased:"), found))
    if found.files:
        print(_files(found))


def _wanted(key: str | None, older_than: str | None) -> "ForgetSessionRequest | ForgetIdleRequest":
    from datetime import UTC, datetime, timedelta

    from clawbus_common.config.sections.maintenance import period_seconds
    from clawbus_common.contracts.memory import ForgetIdleRequest, ForgetSessionRequest

    if (key is None) == (older_than is None):
        raise ClawbusError(tr("Give either a session's key or --older-than, such as --older-than 90d."))
    if key is not None:
        return ForgetSessionRequest(key=key)
    try:
        return ForgetIdleRequest(since=datetime.now(UTC) - timedelta(seconds=period_seconds(older_than)))
    except ValueError as error:
        raise ClawbusError(f"--older-than {older_than!r}: {error}.") from None


def _call(wanted: "ForgetSessionRequest | ForgetIdleRequest", *, dry_run: bool) -> "Forgotten":
    from clawbus.host.attach import with_log
    from clawbus_common.contracts.memory import forget_session

    return with_log(lambda _, log: forget_session(log, wanted.model_copy(update={"dry_run": dry_run})))


def _what_goes(heading: str, found: "Forgotten") -> str:
    jobs = (tr("the job {job_id}: {name}", job_id=job.id, name=job.name) for job in found.jobs)
    return _listed(heading, (*found.sessions, *jobs))


def _as_json(found: "Forgotten") -> dict[str, object]:
    """Returns the JSON form, which has `jobs` only if some are erased."""
    return found.model_dump(exclude_defaults=True)


def _files(found: "Forgotten") -> str:
    listed = _listed(tr("It wrote to these files, which stay as they are:"), found.files)
    return tr(
        "{listed}\nIf you remove text from them, `clawbus rebuild` clears it from the search "
        "index's files too.",
        listed=listed,
    )


def _listed(heading: str, items: tuple[str, ...]) -> str:
    return harmless("\n  ".join((heading, *items)))
