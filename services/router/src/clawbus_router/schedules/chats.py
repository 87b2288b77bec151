"""Finds the chat and the audience of scheduled work, and checks that its creator still has access."""

from clawbus_common.access.bindings import best_binding
from clawbus_common.access.device_chats import DEVICE_CHANNEL, chat_of, said_in
from clawbus_common.access.own_groups import is_marked
from clawbus_common.access.session_keys import key_for
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.schedules import chat_address
from clawbus_common.events.base import OWNER, Address, Audience, Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_common.events.schedules import Job
from clawbus_common.text.i18n import tr
from clawbus_router.routing.routes import Refusal, Route, group_audience, route, route_admitted


def chat_for(config: Config, agent_id: str, to: str | None = None, account: str | None = None) -> Address:
    """Returns the named chat, or the owner's, or else the terminal."""
    owners = config.owners_chat(agent_id)
    account = account or config.bot_of(agent_id) or config.channels.telegram.default_bot
    if to:
        return chat_address(to, account)
    return owners.model_copy(update={"account": account}) if owners else terminal(key_for(agent_id))


def terminal(session_key: str) -> Address:
    """Returns the address at which `clawbus chat` finds a session's replies."""
    return Address(channel="cli", chat=session_key)


def message_in(chat: Address, sender: str | None = None, text: str = "") -> MessageReceived:
    """Makes up a message in a chat, to ask the routing rules where it would go."""
    return MessageReceived(
        id="",
        address=chat,
        chat_kind="group" if chat.group else "direct",
        sender=Sender(id=sender.partition(":")[2] if sender else chat.chat),
        text=text,
        mentioned=True,
    )


def next_turn_in(config: Config, chat: Address) -> Route | None:
    """Returns where a message written in this chat would go, or `None` if nowhere."""
    if chat.channel == DEVICE_CHANNEL:
        target = route(config, said_in(config, chat))
        return None if isinstance(target, Refusal) else target
    if chat.channel != "telegram":
        return Route(chat.chat.split(":")[1], chat.chat, OWNER, from_owner=True)
    bot = config.channels.telegram.bots.get(chat.account)
    message = message_in(chat)
    return route_admitted(config, message, best_binding(config, message)) if bot else None


def readers_of(config: Config, chat: Address) -> Audience:
    """Who reads what is sent to a chat. A bot that is off makes no difference: it may send its backlog later.

    Nor does the suspension of a group's mark, since the channel then sends what is the owner's to the owner.
    """
    if target := next_turn_in(config, chat):
        return target.audience
    if chat.group:
        return group_audience(config, chat)
    return config.audience_of(f"{chat.channel}:{chat.chat}")


def is_outsider(config: Config, audience: Audience, chat: Address | None) -> bool:
    """Whether another audience's work goes to the owner's own group, whose sessions it must stay out of."""
    return audience != OWNER and chat is not None and is_marked(config, chat)


def audience_of(config: Config, job: Job) -> Audience:
    """Returns the audience of a job's turn, which may draw only on what its readers may see, whoever asked for
    it.
    """
    is_owners_turn = job.session and job.creator.audience == OWNER
    return readers_of(config, job.to) if is_owners_turn and job.to else job.creator.audience


def why_paused(config: Config, job: Job) -> str | None:
    """Returns why a job cannot run now, or `None` if it can.

    Such a job waits and is not dropped: a slip in the config must not cost anyone their jobs.
    """
    if not config.cron.enabled:
        return tr("cron.enabled is false.")
    if not config.agents.find(job.agent_id):
        return config.agents.unknown(job.agent_id)
    return (
        None
        if _has_access(config, job)
        else tr("Its creator no longer has the access that it was made with.")
    )


def _has_access(config: Config, job: Job) -> bool:
    creator = job.creator
    if job.to and job.to.channel == DEVICE_CHANNEL:
        target = next_turn_in(config, job.to) if job.to == chat_of(config, job.to.chat) else None
        return bool(
            target
            and target.audience == creator.audience
            and (target.from_owner or target.agent_id == job.agent_id)
        )
    if creator.audience == OWNER:
        return creator.sender is None or creator.sender in config.owners
    if job.to is None:
        return False
    if is_marked(config, job.to):
        # What the owner set there while it was an ordinary group goes on, with that audience.
        return creator.sender in config.owners
    keywords = (word for b in config.bindings if b.agent_id == job.agent_id for word in b.match.keywords)
    now = route(config, message_in(job.to, creator.sender, " ".join(keywords)))
    return (
        not isinstance(now, Refusal)
        and now.audience == creator.audience
        and (now.from_owner or now.agent_id == job.agent_id)
    )
