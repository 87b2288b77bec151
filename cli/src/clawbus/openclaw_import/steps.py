"""The steps of an import, in order. Each can be repeated, so an import that was cut short is simply run again."""

import fcntl
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from clawbus.host.offline_log import offline_log
from clawbus.openclaw_import import advice, left_out, offers
from clawbus.openclaw_import.config_plan import ConfigPlan, plan_config
from clawbus.openclaw_import.conversations import import_conversations
from clawbus.openclaw_import.copying import Copier
from clawbus.openclaw_import.import_record import ImportRecord
from clawbus.openclaw_import.jobs import import_jobs
from clawbus.openclaw_import.offers import Answers
from clawbus.openclaw_import.report import ImportReport
from clawbus.openclaw_import.source import OpenClawHome, find_root
from clawbus.setup.new_home import prepare_home
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.loading import load
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.events.base import OWNER
from clawbus_common.events.schedules import Job
from clawbus_common.home import durable
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

Progress = Callable[[str, int, int], None]
"""Gets a step's name, how much of it is done, and how much there is."""


async def import_openclaw(
    given: Path, home: Home, dry_run: bool, on_progress: Progress, answers: Answers | None = None
) -> ImportReport:
    """Imports the config, then the files, then the jobs and conversations, and returns the report."""
    root, answers = find_root(given), answers or Answers()
    if home.root.is_relative_to(root):
        raise ClawbusError(
            tr(
                "The home {home} lies in {root}, which must not change. Set CLAWBUS_HOME.",
                home=home.root,
                root=root,
            )
        )
    if not dry_run:
        _refuse_while_running(home)
    report = ImportReport(str(root), str(home.root), dry_run)
    source, import_record = OpenClawHome(root, report), ImportRecord.read(home, root)
    plan = plan_config(source, home, import_record)
    config = plan.config
    offers.check_groups(config, answers)
    report.agents = [agent.id for agent in config.agents.all]
    report.bots, report.bindings = list(config.channels.telegram.bots), len(config.bindings)
    report.owners, report.secrets = sorted(config.owners), list(plan.variables)
    report.switching = advice.switching(config)
    copier = Copier(source, home, config, plan.layout.moves(config), import_record)
    if dry_run:
        copier.copy(partial(on_progress, tr("Files")))
        offers.offer_groups(config, home, answers, report)
        offers.preview_grants(plan, await _fill_log(source, plan, None, on_progress), report)
        if home.log.exists():
            report.behaviour.append(
                tr("A dry run counts every job and conversation, those that came before too.")
            )
        return report

    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    plan.save(home)
    import_record.save(home, root)
    try:
        copier.copy(partial(on_progress, tr("Files")))
    finally:
        # The ledger must not outlast the files that it lists.
        folders = {home.root, *(config.workspace(home, agent) for agent in config.agents.all)}
        durable.sync_file_systems(folder for folder in folders if folder.is_dir())
        import_record.save(home, root)
    # Before the jobs and conversations, which a group's mark gives to the owner.
    if offers.offer_groups(config, home, answers, report):
        plan = replace(plan, config=load(home).config)
    try:
        # After the files, so that no template takes the place of one.
        async with offline_log(prepare_home(home)) as log:
            jobs = await _fill_log(source, plan, log, on_progress)
    except BUS_ERRORS as error:
        raise ClawbusError(
            tr("The event log stopped answering ({error}). Import again.", error=cause_of(error))
        ) from None
    offers.offer_grants(home, jobs, answers, report)
    return report


async def _fill_log(
    source: OpenClawHome, plan: ConfigPlan, log: Log | None, on_progress: Progress
) -> list[Job]:
    """Imports the jobs and conversations, and returns the jobs that may run commands."""
    report, config = source.report, plan.config
    jobs, unfit = await import_jobs(
        source, plan.job_store, config, log, partial(plan.layout.in_text, config=config)
    )
    left_out.keep(unfit, plan.layout.home, report)
    history = await import_conversations(
        source.root, config, log, partial(on_progress, tr("Conversations")), plan.main_key
    )
    report.sessions, report.messages = history.sessions, history.messages
    report.problems += history.problems
    report.behaviour += history.notes
    return [job for job in jobs if job.creator.audience == OWNER]


def _refuse_while_running(home: Home) -> None:
    """Raises if the home is in use.

    A running gateway would start the bots at once, and act on half a conversation.
    """
    try:
        with home.gateway_lock.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return
    except BlockingIOError:
        raise ClawbusError(
            tr(
                "Nothing was imported, because a gateway or another import is running for {home}. "
                "Stop it with `clawbus gateway stop`, and import again.",
                home=home.root,
            )
        ) from None
