"""What one run is to do. Jobs, heartbeats and hooks differ only in this."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from clawbus_common.access.session_keys import key_for, split
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.config.sections.schedules import Hook
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Audience
from clawbus_common.events.channel import MessageReceived, Occasion
from clawbus_common.events.schedules import Job, RunOutcome, RunStarted
from clawbus_common.text.i18n import tr, translatable
from clawbus_common.text.untrusted import untrusted
from clawbus_router.routing.resets import reset_before
from clawbus_router.schedules import calendar, chats, heartbeat

JOB_PROMPT = (
    "The scheduled job {name!r} is due. Do it now. Your answer is sent to the chat; "
    "if there is nothing to say, answer NO_REPLY.\n\n{text}"
)
HEARTBEAT_PROMPT = (
    "Go through HEARTBEAT.md, and do only what it lists. Say what needs attention; "
    "if nothing does, answer HEARTBEAT_OK and nothing else."
)
HOOK_PROMPT = "Tell the user briefly what happened. If it does not matter, answer NO_REPLY."

JOB_NOTICES: Mapping[RunOutcome, str] = {
    "failed": translatable("The job {name!r} ({id}) failed. {reason}"),
    "undelivered": translatable("The job {name!r} ({id}) could not reach its chat. {reason}"),
}
HEARTBEAT_NOTICES: Mapping[RunOutcome, str] = {
    "failed": translatable("The heartbeat of {agent} failed. {reason}"),
    "undelivered": translatable("The heartbeat of {agent} could not reach its chat. {reason}"),
}
HOOK_NOTICES: Mapping[RunOutcome, str] = {
    "failed": translatable("The hook {name!r} failed. {reason}"),
    "undelivered": translatable("The hook {name!r} could not reach its chat. {reason}"),
}


@dataclass(frozen=True)
class RunSpec:
    """One run: the text to send or to work on, the session for its turn, and the chat for its result."""

    notices: Mapping[RunOutcome, str]
    """What to tell people of each way in which it can go wrong, in English."""
    names: Mapping[str, str]
    """Fills the placeholders of `notices` that name the job, the agent or the hook."""
    text: str
    agent_id: str
    audience: Audience
    to: Address | None
    occasion: Occasion | None = None
    """Unset for a reminder."""
    session_key: str | None = None
    """Where its turn is taken; for a reminder, where it was asked for."""
    parent: str | None = None
    sender: str | None = None
    model: str | None = None
    reset_before: datetime | None = None
    postscript: str = ""
    most_beside_marker: int = 0
    erased_with: tuple[str, ...] = ()
    """The subjects whose erasure also erases its notices, and the reason why it failed."""
    borrowed: tuple[str, ...] = ()
    """The subjects whose erasure also erases `text` in the session that takes the turn."""


def for_job(config: Config, job: Job, run: RunStarted) -> RunSpec:
    """Describes a run of a stored job or reminder."""
    creator, key, reset = job.creator, job.creator.session_key, None
    audience = chats.audience_of(config, job)
    is_for_others = audience != creator.audience
    if job.session == "main" and chats.is_outsider(config, audience, job.to):
        key = None
    elif job.session == "main":
        key = key if key and not is_for_others else _chats_session(config, job, audience)
        reset = reset_before(config, chats.message_in(job.to), run.at) if job.to else None
    if is_isolated := job.session == "isolated" or (job.session == "main" and key is None):
        key = _own_session(job.agent_id, run, audience if is_for_others else None)
    erased_with: tuple[str, ...] = (subjects.runs(job.id),)
    borrowed = erased_with
    if not is_isolated:
        # In a chat's session, a turn stays when its job is removed.
        asked_in = creator.session_key
        borrowed = (subjects.session(asked_in),) if asked_in and asked_in != key else ()
    due = f"{run.due.astimezone(calendar.zone(job.schedule.zone)):%Y-%m-%d %H:%M} {job.schedule.zone}"
    return RunSpec(
        notices=JOB_NOTICES,
        names={"name": job.name, "id": job.id},
        text=JOB_PROMPT.format(name=job.name, text=job.text) if job.session else job.text,
        agent_id=job.agent_id,
        audience=audience,
        to=job.to,
        occasion=job.session and Occasion(kind="job", chat=job.to, isolated=is_isolated),
        session_key=key,
        parent=creator.session_key if is_isolated else None,
        erased_with=erased_with,
        borrowed=borrowed,
        sender=None if is_for_others else creator.sender,
        # Only the owner chooses models, and a stored job may be older than that rule.
        model=job.model if creator.audience == OWNER else None,
        reset_before=reset,
        postscript="\n\n" + tr("(Late: this was due at {due}.)", due=due) if calendar.is_late(run) else "",
    )


def for_heartbeat(config: Config, agent: Agent, run: RunStarted) -> RunSpec:
    """Describes one check of an agent's HEARTBEAT.md."""
    settings, to = heartbeat.settings_of(config, agent), heartbeat_chat(config, agent)
    audience = chats.readers_of(config, to) if to else OWNER
    return RunSpec(
        notices=HEARTBEAT_NOTICES,
        names={"agent": agent.id},
        text=settings.prompt or HEARTBEAT_PROMPT,
        agent_id=agent.id,
        audience=audience,
        to=to,
        occasion=Occasion(kind="heartbeat", chat=to),
        session_key=_own_session(agent.id, run, None if audience == OWNER else audience),
        model=settings.model,
        most_beside_marker=settings.ack_max_chars,
    )


def for_hook(config: Config, name: str, hook: Hook, call: MessageReceived) -> RunSpec:
    """Describes the turn that a call of a webhook sets off."""
    agent_id = hook.agent_id or config.agents.default.id
    to = chats.chat_for(config, agent_id, hook.to, hook.account_id)
    return RunSpec(
        notices=HOOK_NOTICES,
        names={"name": name},
        text=f"The hook {name!r} was called. {hook.prompt or HOOK_PROMPT}\n\n{untrusted(call.text, 'hook')}",
        agent_id=agent_id,
        # Whoever writes the body steers the answer, so it may draw only on what its readers may see.
        audience=chats.readers_of(config, to),
        to=to,
        occasion=Occasion(kind="hook", chat=to, tools=tuple(hook.tools)),
        session_key=key_for(agent_id, call.id),
        model=hook.model,
    )


def heartbeat_chat(config: Config, agent: Agent) -> Address | None:
    """Returns the chat that gets a heartbeat's news, or `None` if it has no target."""
    settings = heartbeat.settings_of(config, agent)
    return (
        None
        if settings.target == "none"
        else chats.chat_for(config, agent.id, settings.to, settings.account_id)
    )


def _own_session(agent_id: str, run: RunStarted, readers: Audience | None) -> str:
    """Returns the key of the session that a job's runs share for one day.

    One for each run would store the system prompt each time, and a single one would never stop growing. Readers
    other than the creator get their own, since they can look into it.
    """
    return key_for(agent_id, f"cron:{run.job}:{run.at:%Y-%m-%d}" + (f":{readers}" if readers else ""))


def _chats_session(config: Config, job: Job, audience: Audience) -> str | None:
    """The job's agent's session in the chat that gets the result. Others have none while their bot is off."""
    target = job.to and chats.next_turn_in(config, job.to)
    if audience == OWNER and not (target and target.agent_id == job.agent_id):
        return key_for(job.agent_id)
    return key_for(job.agent_id, split(target.session_key)[1]) if target else None
