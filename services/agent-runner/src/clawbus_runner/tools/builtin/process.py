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


def title(job: CommandFolder) -> str:
    return " ".join(job.command_file.read_text(encoding="utf-8").split())[:120]


def status(job: CommandFolder) -> str:
    if job.running:
        return "Still running."
    code, note = job.result()
    return note if code is None else f"Exit code {code}. {note}".strip()


def is_long(job: CommandFolder) -> bool:
    return command_output.size(job.output) > MOST_SHOWN_BYTES


def _seen(job: CommandFolder) -> int:
    return int(job.seen_file.read_text() or 0) if job.seen_file.exists() else 0


def news(job: CommandFolder) -> str:
    """The output that the agent has not been shown yet."""
    start, end = _seen(job), command_output.size(job.output)
    job.seen_file.write_text(str(end))
    return command_output.excerpt(job.output, start, end, MOST_SHOWN_BYTES).rstrip("\n")


async def run(arguments: ProcessArguments, context: ToolContext) -> Output:
    jobs = processes.commands_of(context.config.home, context.session_key)
    if arguments.action == "list":
        listed = [job for job in jobs if job.background_file.exists()]
        ended = tuple(job.id for job in listed if not job.running)
        lines = [f"{job.id}: {title(job)} [{status(job)}]" for job in listed]
        return Output("\n".join(lines) or "There are no background commands.", ended=ended)
    job = next((job for job in jobs if job.id == arguments.session_id), None)
    if job is None:
        known = ", ".join(job.id for job in jobs) or "none"
        text = f"Error: sessionId must name a command of this session. There are: {known}."
        return Output(text, failed=True, ended=(arguments.session_id or "",))

    match arguments.action:
        case "poll":
            seconds = POLL_SECONDS if arguments.timeout is None else arguments.timeout / 1000
            await processes.wait_until(
                lambda: not job.running or command_output.size(job.output) > _seen(job),
                min(seconds, LONGEST_POLL_SECONDS),
            )
        case "write":
            _write(job, (arguments.data or "").encode(), last=bool(arguments.eof))
        case "kill":
            await processes.stop(job)
    # In this order, so that no output can follow an end that has been reported.
    ended = () if job.running else (job.id,)
    state = status(job) if ended else "Still running."
    text = _page(job, arguments.offset or 0) if arguments.action == "log" else news(job)
    return Output(f"{text}\n[{state}]".lstrip("\n"), ended=ended)


def _page(job: CommandFolder, offset: int) -> str:
    size = command_output.size(job.output)
    start = min(max(offset, 0), size)
    end = min(start + MOST_SHOWN_BYTES, size)
    more = f"\n[{size} bytes in all. Read on with offset={end}.]" if end < size else ""
    return command_output.read(job.output, start, end).rstrip("\n") + more


def _write(job: CommandFolder, data: bytes, *, last: bool) -> None:
    if not job.running or job.end_of_input_file.exists():
        raise ToolError(f"{job.id} takes no more input. {status(job)}")
    with job.input_file.open("ab") as file:
        if file.tell() + len(data) > MOST_INPUT_BYTES:
            raise ToolError("A command takes up to 1 MiB of input. Write a file and have it read that.")
        file.write(data)
    if last:
        job.end_of_input_file.touch()
