"""`run_task` and `task_status`. A task is in the log before its caller hears of it."""

import asyncio
import secrets
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from clawbus_bridge.tasks import output_dirs, receipts
from clawbus_bridge.tasks.calls import OWNER, Caller, Receipt, ToolCall
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import LONGEST_TEXT, TASK_CHANNEL, MessageReceived, TurnOptions
from clawbus_common.events.codec import Record
from clawbus_common.events.tasks import TaskFinished, TaskListed, TaskStarted
from clawbus_common.home.disk import DiskFull
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within
from clawbus_common.text.i18n import Language, in_language, tr

FOLLOW_UP = timedelta(minutes=30)
INSTRUCTIONS = files("clawbus_bridge.tasks").joinpath("instructions.md").read_text(encoding="utf-8").strip()


def _text(value: object) -> object:
    """Reads an argument as text. Models write null for what they leave out, and a number for an id of digits."""
    return "" if value is None else str(value).strip() if type(value) in (str, int) else value


Text = Annotated[str, BeforeValidator(_text)]


class RunTask(BaseModel):
    user_input: Annotated[str, Field(min_length=1, max_length=LONGEST_TEXT), BeforeValidator(_text)]
    output_dir: Text = ""
    language: Annotated[str, Field(max_length=40), BeforeValidator(_text)] = ""


class TaskStatus(BaseModel):
    task_id: Text = ""


class TaskHandlers:
    """Answers the two tools, for every kind of caller."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._log = service.log

    async def answer(self, call: ToolCall) -> Receipt:
        """Runs a tool call. Every failure comes back as a receipt."""
        try:
            match call.tool:
                case "run_task":
                    receipt = await self._run(call.caller, RunTask.model_validate(call.arguments))
                case "task_status":
                    receipt = await self._status(call.caller, TaskStatus.model_validate(call.arguments))
                case _:
                    receipt = Receipt(text=tr("The tools are run_task and task_status."), failed=True)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            receipt = Receipt(
                text=tr("{field}: {cause}.", field=first["loc"][0], cause=first["msg"]), failed=True
            )
        except DiskFull as error:
            receipt = Receipt(text=str(error), failed=True)
        except BUS_ERRORS:
            receipt = Receipt(
                text=tr("The event log is not answering. Ask for task_status soon."), failed=True
            )
        limit = self._service.config.current.terminals.tasks.receipt_bytes
        return Receipt(text=receipts.cut(receipt.text, limit), failed=receipt.failed)

    async def _run(self, caller: Caller, arguments: RunTask) -> Receipt:
        """Starts a task, and waits a while for its end."""
        config = self._service.config
        require_room(config)
        settings = config.current.terminals
        deadline = asyncio.get_running_loop().time() + settings.tasks.wait_seconds
        language = receipts.language_of(arguments.language, arguments.user_input, config.current.language)
        folder = None
        try:
            if not self._is_guest(caller) and (arguments.output_dir or settings.output_dirs):
                with in_language(language):
                    folder = str(await asyncio.to_thread(output_dirs.choose, config, arguments.output_dir))
        except ClawbusError as error:
            return Receipt(text=receipts.refusal(language, error, settings.output_dirs), failed=True)
        # A caller who hangs up now must still find the task as their latest.
        task = await asyncio.shield(self._start(caller, arguments, folder, language))
        subject = subjects.task(task.id)
        with suppress(*BUS_ERRORS):
            async with asyncio.timeout_at(deadline), aclosing(self._log.changes(subject, 1)) as changes:
                async for _ in changes:
                    if (last := await self._log.last(subject)) and isinstance(last.event, TaskFinished):
                        return Receipt(text=last.event.receipt, failed=last.event.failed)
        return Receipt(text=receipts.running(task))

    def _is_guest(self, caller: Caller) -> bool:
        return self._service.config.current.audience_of(caller.sender).kind != "owner"

    async def _start(
        self, caller: Caller, arguments: RunTask, folder: str | None, language: Language
    ) -> TaskStarted:
        task_id = f"task-{secrets.token_hex(6)}"
        in_language = (
            f"\n\nUse this language: {' '.join(arguments.language.split())}" if arguments.language else ""
        )
        message = MessageReceived(
            id=task_id,
            address=Address(channel=TASK_CHANNEL, chat=task_id),
            sender=Sender(id=caller.sender),
            text=arguments.user_input,
            agent_id=caller.agent_id or self._service.config.current.terminals.tasks.agent_id,
            session_key=await self._session_to_continue(caller) or f"task:{caller.sender}:{task_id}",
            options=TurnOptions(instructions=INSTRUCTIONS + in_language, unattended=True),
        )
        task = TaskStarted(
            id=task_id, message=message, folder=folder, for_guest=self._is_guest(caller), language=language
        )
        with self._service.tracer.span("run_task", None) as span:
            origin = within(span, Origin(cause=task_id))
            await self._log.append(subjects.task(task_id), task, origin, after=0)
            await self._log.append(_listing(caller), TaskListed(id=task_id), origin)
        return task

    async def _session_to_continue(self, caller: Caller) -> str | None:
        """Returns the session of the caller's last task, if that ended a short while ago.

        A follow-up needs the task before it, but no task should queue behind one that is running.
        """
        records = await self._records(caller, "")
        match [record.event for record in records]:
            case [TaskStarted() as task, TaskFinished()] if datetime.now(UTC) - records[1].time < FOLLOW_UP:
                return task.message.session_key
        return None

    async def _status(self, caller: Caller, arguments: TaskStatus) -> Receipt:
        match [record.event for record in await self._records(caller, arguments.task_id)]:
            case [TaskStarted() as task, *rest] if caller.sender in (OWNER, task.message.sender.id):
                if rest and isinstance(end := rest[0], TaskFinished):
                    return Receipt(text=end.receipt, failed=end.failed)
                return Receipt(text=receipts.running(task))
        language, named = self._service.config.current.language, bool(arguments.task_id)
        return Receipt(text=receipts.no_task(language, named), failed=named)

    async def _records(self, caller: Caller, task_id: str) -> list[Record]:
        """Returns a task's events. With no id, it is the caller's latest task."""
        if not task_id:
            listed = await self._log.last(_listing(caller))
            if not (listed and isinstance(listed.event, TaskListed)):
                return []
            task_id = listed.event.id
        subject = subjects.task(f"task-{task_id.lower().removeprefix('task-')}")
        return [record async for record in self._log.read(subject)]


def _listing(caller: Caller) -> str:
    return subjects.caller(f"{caller.sender} {caller.name}")
