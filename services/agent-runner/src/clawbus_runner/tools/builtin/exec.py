"""`exec`: runs a command, confined unless the owner has granted more."""

import asyncio
import json

from clawbus_common.home.command_folder import CommandFolder
from clawbus_runner.sandbox import grants, processes
from clawbus_runner.sandbox.planning import Order, make_plan
from clawbus_runner.tools.builtin import process
from clawbus_runner.tools.builtin.exec_permission import (
    ExecArguments,
    Needs,
    available,
    held_grants,
    missing_grant,
    mode_of,
    permission,
    real_path,
)
from clawbus_runner.tools.tool import (
    Output,
    Tool,
    ToolContext,
    ToolError,
)

FOREGROUND_SECONDS = 600
BACKGROUND_SECONDS = 3600
LONGEST_SECONDS = 24 * 3600
HINT = "It ran confined. If it needs the network, other folders, variables or git credentials, set needs."


def _order(arguments: ExecArguments, context: ToolContext, *, background: bool) -> Order:
    if grant := missing_grant(arguments, context):
        spelling = json.dumps(grants.as_config(grant), ensure_ascii=False)
        raise ToolError(f"Not granted: {grants.describe(grant)}. In tools.exec.grants, that is {spelling}.")
    held = held_grants(arguments, context)
    # A folder can be granted before it exists, as for a clone, but only what exists can be opened up.
    for folder in (real_path(each, context) for each in (arguments.needs or Needs()).folders):
        if str(folder) in grants.combined(held).folders and not folder.exists():
            folder.mkdir(parents=True)
    if not (workdir := real_path(arguments.workdir or ".", context)).is_dir():
        raise ToolError(f"workdir {workdir} is not a folder.")
    configured = context.agent.tools.exec.timeout_sec or context.config.current.tools.exec.timeout_sec
    default = configured or (BACKGROUND_SECONDS if background else FOREGROUND_SECONDS)
    asked = arguments.timeout or 0
    seconds = min(asked, max(default, LONGEST_SECONDS)) if asked > 0 else default
    return Order(arguments.text, workdir, seconds, background, held, mode_of(context) == "full")


async def run(arguments: ExecArguments, context: ToolContext) -> Output:
    home, key = context.config.home, context.session_key
    patience = (
        0 if arguments.background else None if arguments.yield_ms is None else arguments.yield_ms / 1000
    )
    order = _order(arguments, context, background=patience is not None)
    await asyncio.to_thread(processes.sweep, home, key)
    with processes.new_job(home, key, order.command, background=patience is not None) as (job, lock):
        plan = await asyncio.to_thread(make_plan, order, job, context.config, context.agent, context.folders)
        leash = processes.Leash(plan, lock)
    try:
        if not await leash.wait(patience):
            leash.release()
            return _begun(job)
    except asyncio.CancelledError:
        leash.close()
        await leash.wait(processes.STOP_SECONDS)
        raise
    finally:
        leash.close()
    return _ended(job, confined=plan["walls"] is not None)


def _begun(job: CommandFolder) -> Output:
    text = f"{process.news(job)}\n[Running in the background. Use process with sessionId {job.id}.]"
    return Output(text.lstrip(), began={job.id: f"background command {job.id}: {process.title(job)}"})


def _ended(job: CommandFolder, *, confined: bool) -> Output:
    code, note = job.result()
    lines = [process.news(job)]
    if code != 0 or note:
        lines.append(f"[{process.status(job)}{f' {HINT}' if confined and code else ''}]")
    if process.is_long(job):
        lines.append(f"[Read more with process: action log, sessionId {job.id}.]")
    else:
        processes.discard(job)
    return Output("\n".join(filter(None, lines)) or "(no output)", failed=code != 0)


EXEC = Tool(
    "exec",
    "Run a bash command, confined to the workspace with no network. To ask the owner for more, set needs, "
    "best on one unchained command.",
    ExecArguments,
    run,
    side_effects=True,
    available=available,
    permission=permission,
)
PROCESS = Tool(
    "process",
    "Manage background commands. poll waits for new output or the end.",
    process.ProcessArguments,
    process.run,
    side_effects=True,
    available=available,
)
