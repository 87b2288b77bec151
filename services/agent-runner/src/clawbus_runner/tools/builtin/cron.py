"""`cron`: reminders and scheduled turns. The router keeps the jobs, and checks what is asked for."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AliasChoices, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from clawbus_common.access import session_keys
from clawbus_common.config.sections.schedules import chat_address
from clawbus_common.contracts.schedules import (
    ADD_JOB,
    LIST_JOBS,
    REMOVE_JOB,
    RUN_JOB,
    AddJobRequest,
    JobActionRequest,
    ListJobsRequest,
)
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address
from clawbus_common.events.messages import CommandExit, ScheduledTask
from clawbus_common.events.schedules import Creator, JobSession
from clawbus_runner.tools.builtin.device_message import device_chat
from clawbus_runner.tools.builtin.message import check_recipient
from clawbus_runner.tools.tool import Arguments, Output, Tool, ToolContext, ToolError


class CronArguments(Arguments):
    action: Literal["add", "list", "remove", "run"]
    name: str | None = None
    message: str | None = Field(default=None, validation_alias=AliasChoices("message", "text"))
    at: str | None = Field(default=None, description="Local ISO time, or 20m")
    every: str | None = Field(default=None, description="e.g. 2h")
    cron: str | None = None
    tz: str | None = None
    session: JobSession | None = None
    id: str | None = Field(default=None, validation_alias=AliasChoices("id", "jobId"))
    model: SkipJsonSchema[str | None] = None
    to: SkipJsonSchema[str | None] = None
    account_id: SkipJsonSchema[str | None] = None
    thread_id: SkipJsonSchema[str | None] = None
    mode: SkipJsonSchema[Literal["announce", "none"]] = "announce"
    enabled: SkipJsonSchema[Literal[True]] = True

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, given: Any) -> Any:
        """Accepts the nested `job` that skills written for OpenClaw describe."""
        if not isinstance(given, dict):
            return given
        job = given | _object(given, "job")
        schedule, payload = _object(job, "schedule"), _object(job, "payload")
        flat = job | schedule | payload | _object(job, "delivery")
        if "expr" in schedule:
            flat["cron"] = schedule["expr"]
        if "everyMs" in schedule:
            flat["every"] = f"{schedule['everyMs']}ms"
        if isinstance(milliseconds := schedule.get("atMs"), int) and 0 < milliseconds < 1e14:
            flat["at"] = datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat()
        if payload.get("kind") == "agentTurn":
            flat["session"] = "main" if job.get("sessionTarget") in ("main", "current") else "isolated"
        if flat.get("action") == "status":
            flat["action"] = "list"
        # Some models fill every field that they do not need with nothing.
        return {name: value for name, value in flat.items() if value not in (None, "")}


def _object(fields: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := fields.get(name) or {}, dict):
        raise ValueError(f"{name} must be an object")
    return value


def _chat(context: ToolContext) -> Address | None:
    chat = context.delegation.root_chat if context.delegation else context.reply_to
    return chat if chat.channel == "telegram" else None


def _creator(context: ToolContext) -> Creator:
    assert context.state.turn
    message, chat, sender = context.state.turn.message, _chat(context), None
    if context.delegation:
        sender = f"{chat.channel}:{chat.chat}" if chat and not chat.group else None
    elif isinstance(message, ScheduledTask | CommandExit):
        sender = message.on_behalf_of
    elif chat:
        sender = f"{chat.channel}:{message.sender.id}"
    return Creator(
        audience=context.audience, sender=sender, agent_id=context.agent.id, session_key=context.session_key
    )


def _recipient(arguments: CronArguments, context: ToolContext, creator: Creator) -> Address | None:
    """Returns the chat that a new job's results go to, if the caller may write there."""
    if context.fork and context.audience == OWNER:
        if arguments.to:
            raise ToolError("This conversation is a fork, which writes to no chat. Leave out to.")
        return Address(channel="cli", chat=context.fork)
    device = device_chat(context)
    if device and not arguments.to and (context.audience == OWNER or arguments.mode == "announce"):
        return device
    here = _chat(context)
    if context.audience != OWNER and not (here and creator.sender and arguments.mode == "announce"):
        raise ToolError(
            "Jobs here must be asked for in a Telegram chat or at a device, and their results go there."
        )
    if not arguments.to:
        return here
    config = context.config.current
    account = arguments.account_id or (here.account if here else config.bot_of(context.agent.id)) or ""
    try:
        to = chat_address(arguments.to + (f":{arguments.thread_id}" if arguments.thread_id else ""), account)
    except ValueError as error:
        raise ToolError(f"to: {error}.") from None
    if here and (to.account, to.chat) == (here.account, here.chat):
        return to if to.thread else here
    check_recipient(context, to.account, to.chat)
    return to


async def _add(arguments: CronArguments, context: ToolContext, creator: Creator) -> str:
    if arguments.session == "main" and session_keys.is_reserved(context.session_key):
        raise ToolError("This session is not a chat. Use the session isolated.")
    request = AddJobRequest(
        creator=creator,
        origin=context.origin,
        name=arguments.name,
        text=arguments.message or "",
        at=arguments.at,
        every=arguments.every,
        cron=arguments.cron,
        zone=arguments.tz,
        session=arguments.session,
        model=arguments.model,
        agent_id=context.agent.id,
        to=_recipient(arguments, context, creator),
        quiet=arguments.mode == "none" and arguments.session is not None,
    )
    added = await ADD_JOB.call(context.log, request)
    return f"Scheduled. Tell the user the next run, with its time zone.\n{added.summary()}"


async def manage(arguments: CronArguments, context: ToolContext) -> str | Output:
    creator, log = _creator(context), context.log
    if arguments.action == "add":
        return await _add(arguments, context, creator)
    if arguments.action == "list":
        listed = await LIST_JOBS.call(log, ListJobsRequest(by=creator))
        text = "\n".join(f"{job.summary()}\n  Message: {job.message}" for job in listed.jobs)
        return Output(text or "There are no jobs.", borrowed=_others(context, listed.sources))
    if not (job := arguments.id or arguments.name):
        raise ToolError("Give the job's id.")
    method, done = (REMOVE_JOB, "Removed") if arguments.action == "remove" else (RUN_JOB, "Started")
    status = await method.call(log, JobActionRequest(by=creator, origin=context.origin, job=job))
    return f"{done} the job {status.id}."


def _others(context: ToolContext, sources: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(source for source in sources if source != subjects.session(context.session_key))


CRON = Tool(
    "cron",
    "Schedule with one of at, every, cron. When due, message is sent to this chat as is; "
    "with session, it is a task for you instead.",
    CronArguments,
    manage,
    side_effects=True,
    available=lambda scope: scope.config.current.cron.enabled,
)
