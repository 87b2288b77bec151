"""`exec`: runs a command, confined unless the owner has granted more."""

import asyncio
import json
from pathlib import Path

from clawbus_common.home.command_folder import CommandFolder
from clawbus_runner.proxy import commands as proxy
from clawbus_runner.proxy.tickets import Task
from clawbus_runner.sandbox import grants, hints, processes
from clawbus_runner.sandbox.monitor_handle import MonitorHandle
from clawbus_runner.sandbox.planning import CommandRequest, Launch, make_launch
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
TERMINAL_WAIT_SECONDS = 3
"""A command in a terminal then goes to the background, since it may be waiting for keys."""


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
    task, full = Task(context.session_key, context.origin.cause), mode_of(context) == "full"
    return CommandRequest(arguments.text, workdir, seconds, background, bool(arguments.pty), held, full, task)


def _wait_seconds(arguments: ExecArguments) -> float | None:
    """Returns how long a command may take before it goes to the background, or None if it never does."""
    if arguments.background:
        return 0
    if arguments.yield_ms is not None:
        return arguments.yield_ms / 1000
    return TERMINAL_WAIT_SECONDS if arguments.pty else None


async def run(arguments: ExecArguments, context: ToolContext) -> Output:
    home, key, wait_seconds = context.config.home, context.session_key, _wait_seconds(arguments)
    request = _request(arguments, context, background=wait_seconds is not None)
    await asyncio.to_thread(processes.sweep, home, key)
    with processes.new_command(home, key, request.command, background=wait_seconds is not None) as (
        command,
        lock,
    ):
        launch = await asyncio.to_thread(
            make_launch, request, command, context.config, context.agent, context.folders
        )
        monitor = await MonitorHandle.start(home, launch, lock)
    try:
        if not await monitor.wait(wait_seconds):
            monitor.release()
            return _begun(command)
    except asyncio.CancelledError:
        monitor.stop()
        await monitor.wait(processes.STOP_SECONDS)
        raise
    finally:
        monitor.close()
    return _ended(command, launch, context)


def _begun(command: CommandFolder) -> Output:
    use = "Type into it with process," if command.terminal_file.exists() else "Use process with"
    text = f"{process.unseen_output(command)}\n[Running in the background. {use} sessionId {command.id}.]"
    return Output(
        text.lstrip(), began={command.id: f"background command {command.id}: {process.title(command)}"}
    )


def _ended(command: CommandFolder, launch: Launch, context: ToolContext) -> Output:
    def grantable(folder: Path) -> bool:
        return not grants.folder_problem(folder, context.config.current, context.config.home)

    code, note = command.result()
    lines = [process.unseen_output(command)]
    advice = proxy.refusals(command) or (hints.hint(launch, lines[0], grantable) if code else "")
    if code != 0 or note or advice:
        lines.append(f"[{f'{process.status(command)} {advice}'.strip()}]")
    if process.is_long(command):
        lines.append(f"[Read more with process: action log, sessionId {command.id}.]")
    elif not command.has_processes:
        processes.discard(command)
    return Output("\n".join(filter(None, lines)) or "(no output)", failed=code != 0)


EXEC = Tool(
    "exec",
    "Run a bash command, confined to your folders. To ask the owner for more, set needs. Granted folders and "
    "hosts last for the task.",
    ExecArguments,
    run,
    side_effects=True,
    available=available,
    permission=permission,
    unconfined_description="Run a bash command on the owner's machine, unconfined.",
)
PROCESS = Tool(
    "process",
    "Manage background commands. poll waits for new output or the end.",
    process.ProcessArguments,
    process.run,
    side_effects=True,
    available=available,
)
