"""`process`: what an agent does with its session's background commands."""

from typing import Literal

from pydantic import Field

from clawbus_common.home.command_folder import CommandFolder
from clawbus_runner.sandbox import command_output, processes
from clawbus_runner.tools.tool import Arguments, Output, ToolContext, ToolError

MOST_SHOWN_BYTES = 30_000
MOST_INPUT_BYTES = 1024 * 1024
POLL_SECONDS = 30
LONGEST_POLL_SECONDS = 600


class ProcessArguments(Arguments):
    action: Literal["list", "poll", "log", "write", "kill"]
    session_id: str | None = None
    data: str | None = None
    offset: int | None = None
    # OpenClaw's unit here, though exec counts in seconds.
    timeout: float | None = Field(default=None, description="Milliseconds")
    eof: bool | None = None


def title(command: CommandFolder) -> str:
    """Returns the start of a command line, to name it by."""
    return " ".join(command.command_file.read_text(encoding="utf-8").split())[:120]


def status(command: CommandFolder) -> str:
    """Says that a command is running, or how it ended."""
    if command.running:
        return "Still running."
    code, note = command.result()
    return note if code is None else f"Exit code {code}. {note}".strip()


def is_long(command: CommandFolder) -> bool:
    return command_output.size(command.output) > MOST_SHOWN_BYTES


def _seen(command: CommandFolder) -> int:
    return int(command.seen_file.read_text() or 0) if command.seen_file.exists() else 0


def unseen_output(command: CommandFolder) -> str:
    """Returns the output that the agent has not been shown yet, and marks it as shown."""
    start, end = _seen(command), command_output.size(command.output)
    command.seen_file.write_text(str(end))
    return command_output.excerpt(command.output, start, end, MOST_SHOWN_BYTES).rstrip("\n")


async def run(arguments: ProcessArguments, context: ToolContext) -> Output:
    commands = processes.commands_of(context.config.home, context.session_key)
    if arguments.action == "list":
        listed = [command for command in commands if command.background_file.exists()]
        ended = tuple(command.id for command in listed if not command.running)
        lines = [f"{command.id}: {title(command)} [{status(command)}]" for command in listed]
        return Output("\n".join(lines) or "There are no background commands.", ended=ended)
    command = next((command for command in commands if command.id == arguments.session_id), None)
    if command is None:
        known = ", ".join(command.id for command in commands) or "none"
        text = f"Error: sessionId must name a command of this session. There are: {known}."
        return Output(text, failed=True, ended=(arguments.session_id or "",))

    match arguments.action:
        case "poll":
            seconds = POLL_SECONDS if arguments.timeout is None else arguments.timeout / 1000
            await processes.wait_until(
                lambda: not command.running or command_output.size(command.output) > _seen(command),
                min(seconds, LONGEST_POLL_SECONDS),
            )
        case "write":
            _write(command, (arguments.data or "").encode(), last=bool(arguments.eof))
        case "kill":
            await processes.stop(command)
    # In this order, so that no output can follow an end that has been reported.
    ended = () if command.running else (command.id,)
    state = status(command) if ended else "Still running."
    text = _page(command, arguments.offset or 0) if arguments.action == "log" else unseen_output(command)
    return Output(f"{text}\n[{state}]".lstrip("\n"), ended=ended)


def _page(command: CommandFolder, offset: int) -> str:
    size = command_output.size(command.output)
    start = min(max(offset, 0), size)
    end = min(start + MOST_SHOWN_BYTES, size)
    more = f"\n[{size} bytes in all. Read on with offset={end}.]" if end < size else ""
    return command_output.read(command.output, start, end).rstrip("\n") + more


def _write(command: CommandFolder, data: bytes, *, last: bool) -> None:
    if not command.running or command.end_of_input_file.exists():
        raise ToolError(f"{command.id} takes no more input. {status(command)}")
    with command.input_file.open("ab") as file:
        if file.tell() + len(data) > MOST_INPUT_BYTES:
            raise ToolError("A command takes up to 1 MiB of input. Write a file and have it read that.")
        file.write(data)
    if last:
        command.end_of_input_file.touch()
