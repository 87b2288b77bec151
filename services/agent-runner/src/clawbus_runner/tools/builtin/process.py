"""`process`: what an agent does with its session's background commands."""

import asyncio
import time
from typing import Literal

from pydantic import AliasChoices, Field
from pydantic.json_schema import SkipJsonSchema

from clawbus_common.home.command_folder import CommandFolder
from clawbus_runner.proxy.commands import refusals
from clawbus_runner.sandbox import command_output, processes
from clawbus_runner.tools.terminal import keys, screen
from clawbus_runner.tools.terminal import output as terminal_output
from clawbus_runner.tools.tool import Arguments, Output, ToolContext, ToolError

MOST_SHOWN_BYTES = 30_000
MOST_INPUT_BYTES = 1024 * 1024
POLL_SECONDS = 30
LONGEST_POLL_SECONDS = 600
ANSWER_SECONDS = 3
QUIET_SECONDS = 0.4
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"


class ProcessArguments(Arguments):
    action: Literal["list", "poll", "log", "write", "submit", "send-keys", "paste", "kill"]
    session_id: str | None = None
    data: str | None = Field(
        default=None,
        validation_alias=AliasChoices("data", "text", "literal"),
        description="submit adds Enter",
    )
    keys: list[str] = Field(default_factory=list, description="As in tmux: Up, C-c, q")
    offset: int | None = None
    # OpenClaw's unit here, though exec counts in seconds.
    timeout: float | None = Field(default=None, description="Milliseconds")
    eof: bool | None = None
    hex: SkipJsonSchema[tuple[str, ...]] = ()
    bracketed: SkipJsonSchema[bool] = True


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
    if not command.terminal_file.exists():
        return command_output.excerpt(command.output, start, end, MOST_SHOWN_BYTES).rstrip("\n")
    latest = max(start, end - MOST_SHOWN_BYTES)
    gap = f"[{latest - start} bytes left out, from offset {start}]\n" if latest > start else ""
    return gap + terminal_output.read(command.output, latest, end)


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
            await _more_output(command, _seen(command), min(seconds, LONGEST_POLL_SECONDS))
            await _settle(command)
        case "write" | "submit" | "send-keys" | "paste":
            size = command_output.size(command.output)
            _write(command, await asyncio.to_thread(_typed, arguments, command), last=bool(arguments.eof))
            await _settle(command, answer_after=size)
        case "kill":
            await processes.stop(command)
    # In this order, so that no output can follow an end that has been reported.
    ended = () if command.running else (command.id,)
    state = status(command) if ended else "Still running."
    state = f"{state} {refusals(command)}".strip()
    if arguments.action == "log":
        text = await asyncio.to_thread(_page, command, arguments.offset or 0)
    else:
        text = await asyncio.to_thread(unseen_output, command)
    return Output(f"{text}\n[{state}]".lstrip("\n"), ended=ended)


def _page(command: CommandFolder, offset: int) -> str:
    size = command_output.size(command.output)
    start = min(max(offset, 0), size)
    end = min(start + MOST_SHOWN_BYTES, size)
    more = f"\n[{size} bytes in all. Read on with offset={end}.]" if end < size else ""
    read = terminal_output.read if command.terminal_file.exists() else command_output.read
    return read(command.output, start, end).rstrip("\n") + more


def _typed(arguments: ProcessArguments, command: CommandFolder) -> bytes:
    """Returns the bytes that a call sends, in the codes that the program has asked its terminal for."""
    text, has_terminal = arguments.data or "", command.terminal_file.exists()
    modes: set[int] = set()
    if has_terminal and (arguments.keys or arguments.action == "paste"):
        size = command_output.size(command.output)
        modes = terminal_output.terminal_at(command.output, size).screen.private_modes
    if arguments.action == "paste" and arguments.bracketed and screen.BRACKETED_PASTE in modes:
        text = PASTE_START + text + PASTE_END
    names = [*arguments.keys, *(["Enter"] if arguments.action == "submit" else [])]
    pressed = "".join(
        keys.encode(name, application_cursor=screen.APPLICATION_CURSOR in modes) for name in names
    )
    if not has_terminal:
        pressed = pressed.replace("\r", "\n")
        if not pressed.replace("\n", "").replace("\t", "").isprintable():
            raise ToolError("Such keys need a terminal: start the command with pty. Or use kill, or eof.")
    try:
        raw = bytes(int(byte, 16) for byte in arguments.hex)
    except ValueError:
        raise ToolError('Each item of hex is one byte, such as "1b".') from None
    return text.encode() + raw + pressed.encode()


async def _settle(command: CommandFolder, answer_after: int = -1) -> None:
    """Waits a little for a program in a terminal to answer and fall quiet, which saves the model a poll."""
    if not command.terminal_file.exists():
        return
    deadline = time.monotonic() + ANSWER_SECONDS
    await _more_output(command, answer_after, ANSWER_SECONDS)
    while command.running and time.monotonic() < deadline:
        if not await _more_output(command, command_output.size(command.output), QUIET_SECONDS):
            return


async def _more_output(command: CommandFolder, size: int, seconds: float) -> bool:
    """Waits for the command to end or its output to pass a size, and says whether the output did."""
    await processes.wait_until(
        lambda: not command.running or command_output.size(command.output) > size, seconds
    )
    return command_output.size(command.output) > size


def _write(command: CommandFolder, data: bytes, *, last: bool) -> None:
    if not command.running or command.end_of_input_file.exists():
        raise ToolError(f"{command.id} takes no more input. {status(command)}")
    with command.input_file.open("ab") as file:
        if file.tell() + len(data) > MOST_INPUT_BYTES:
            raise ToolError("A command takes up to 1 MiB of input. Write a file and have it read that.")
        file.write(data)
    if last:
        command.end_of_input_file.touch()
