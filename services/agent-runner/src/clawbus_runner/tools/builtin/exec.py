"""`exec`: runs a command, confined unless the owner has granted more."""

import asyncio
import json

from clawbus_common.home.command_folder import CommandFolder
from clawbus_runner.sandbox import grants, processes
from clawbus_runner.sandbox.planning import CommandRequest, make_plan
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


def _request(arguments: ExecArguments, context: ToolContext, *, background: bool) -> CommandRequest:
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
    return CommandRequest(arguments.text, workdir, seconds, background, held, mode_of(context) == "full")


async def run(arguments: ExecArguments, context: ToolContext) -> Output:
    home, key = context.config.home, context.session_key
    wait_seconds = (
        0 if arguments.background else None if arguments.yield_ms is None else arguments.yield_ms / 1000
    )
    request = _request(arguments, context, background=wait_seconds is not None)
    await asyncio.to_thread(processes.sweep, home, key)
    with processes.new_command(home, key, request.command, background=wait_seconds is not None) as (
        command,
        lock,
    ):
        plan = await asyncio.to_thread(
            make_plan, request, command, context.config, context.agent, context.folders
        )
        monitor = processes.MonitorHandle(plan, lock)
    try:
        if not await monitor.wait(wait_seconds):
            monitor.release()
            return _begun(command)
    except asyncio.CancelledError:
        monitor.close()
        await monitor.wait(processes.STOP_SECONDS)
        raise
    finally:
        monitor.close()
    return _ended(command, confined=plan["policy"] is not None)


def _begun(command: CommandFolder) -> Output:
    text = f"{process.unseen_output(command)}\n[Running in the background. Use process with sessionId {command.id}.]"
    return Output(
        text.lstrip(), began={command.id: f"background command {command.id}: {process.title(command)}"}
    )


def _ended(command: CommandFolder, *, confined: bool) -> Output:
    code, note = command.result()
    lines = [process.unseen_output(command)]
    if code != 0 or note:
        lines.append(f"[{process.status(command)}{f' {HINT}' if confined and code else ''}]")
    if process.is_long(command):
        lines.append(f"[Read more with process: action log, sessionId {command.id}.]")
    else:
        processes.discard(command)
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
