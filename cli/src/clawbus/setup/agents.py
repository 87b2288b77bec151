"""Adds and removes agents, and leaves the others as they were: their files, their bots and their owner."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from clawbus.settings.validation import validated_editing
from clawbus_common.access.audiences import shared_folder
from clawbus_common.config.editing import ConfigEdit, editing, literal
from clawbus_common.config.loading import Loaded
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.config.sections.base import AgentId
from clawbus_common.config.sections.channels import DEFAULT_ACCOUNT
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import make_workspace, prepare_workspace

BOT_TOKEN = re.compile(r"\d+:[\w-]+", re.ASCII)
TELEGRAM = ("channels", "telegram")
ACCOUNTS = (*TELEGRAM, "accounts")


def add_agent(
    home: Home, agent_id: str, *, name: str | None, model: str | None, bot_token: str | None
) -> tuple[Config, Agent]:
    """Adds an agent and its workspace, or only a bot to one that exists. Returns the new config and the agent."""
    agent_id = _checked_id(agent_id)
    with validated_editing(home) as edit:
        before = edit.loaded()
        if not before.config.agents.find(agent_id):
            given = {"id": agent_id, "name": name, "model": model}
            entry = {key: literal(value) for key, value in given.items() if value is not None}
            list_agent(edit, before.config, entry)
        elif bot_token is None or name or model:
            raise ClawbusError(
                tr(
                    "There is already an agent {agent_id!r}. Choose another id, or give it a bot "
                    "with --bot-token alone.",
                    agent_id=agent_id,
                )
            )
        if bot_token is not None:
            add_bot(edit, before, agent_id, bot_token.strip())
        keep_implied_settings(edit, home, before.config)
        config = edit.loaded().config
        agent = next(agent for agent in config.agents.all if agent.id == agent_id)
    (prepare_workspace if before.config.agents.find(agent_id) else make_workspace)(config, home, agent)
    return config, agent


def list_agent(edit: ConfigEdit, before: Config, entry: dict[str, Any]) -> None:
    """Appends an entry to `agents.list`."""
    # Listed first, or the newcomer would take the place of a `main` that is only implied.
    if not before.agents.listed:
        edit.agent_key(before.agents.default.id)
    edit.append(
        ("agents", "list"), entry | ({"workspace": "workspace-main"} if entry["id"] == "main" else {})
    )


def remove_agent(home: Home, agent_id: str) -> tuple[Config, Config, Agent]:
    """Removes an agent and what names it. Returns the config before and after, and the agent."""
    with editing(home) as edit:
        before = edit.loaded().config
        if not (agent := before.agents.find(agent_id)):
            raise ClawbusError(before.agents.unknown(agent_id))
        if len(before.agents.all) == 1:
            raise ClawbusError(tr("{agent_id} is the only agent. Add another one first.", agent_id=agent.id))
        edit.remove(edit.agent_key(agent.id))
        for index, binding in reversed(list(enumerate(before.bindings))):
            if binding.agent_id == agent.id:
                edit.remove(("bindings", index))
        _unbind_topics(edit, before, agent.id)
        for name, project in before.projects.items():
            for role, members in (("agents", project.agents), ("readers", project.readers)):
                if agent.id in members:
                    edit.remove(("projects", name, role, members.index(agent.id)))
        # Its own bot would otherwise start to speak for the default agent.
        if {b.agent_id for b in before.bindings if b.match.account_id == agent.id} == {agent.id}:
            edit.remove((*ACCOUNTS, agent.id))
            if before.channels.telegram.default_account == agent.id:
                edit.remove((*TELEGRAM, "defaultAccount"))
        keep_implied_settings(edit, home, before)
        return before, edit.loaded().config, agent


def _checked_id(agent_id: str) -> str:
    try:
        return TypeAdapter(AgentId).validate_python(agent_id)
    except ValidationError:
        raise ClawbusError(
            tr(
                "{agent_id!r} cannot be an id, which has up to 64 ASCII letters, digits, - and _. "
                "Give any other name with --name.",
                agent_id=agent_id[:80],
            )
        ) from None


def check_token(token: str) -> None:
    """Raises unless the text has the form of a bot token."""
    if not BOT_TOKEN.fullmatch(token):
        raise ClawbusError(
            tr("That is not a bot token. Copy the one from @BotFather, such as 123456:ABC-def.")
        )


def add_bot(edit: ConfigEdit, before: Loaded, agent_id: str, token: str) -> None:
    """Adds a Telegram account that is named after an agent and bound to it. The token goes to `.env`."""
    telegram = before.config.channels.telegram
    check_token(token)
    if agent_id in telegram.accounts and before.config.agents.find(agent_id):
        raise ClawbusError(
            tr(
                "{agent_id} has a bot. Its token is channels.telegram.accounts.{agent_id}.botToken.",
                agent_id=agent_id,
            )
        )
    if agent_id == DEFAULT_ACCOUNT or agent_id in telegram.accounts:
        raise ClawbusError(
            tr("The Telegram account name {agent_id!r} is taken. Choose another id.", agent_id=agent_id)
        )
    variable = variable_for(agent_id, token, before.environment)
    edit.set_variable(variable, token)
    edit.set((*ACCOUNTS, agent_id), {"botToken": f"${{{variable}}}"})
    edit.append(("bindings",), {"agentId": agent_id, "match": {"channel": "telegram", "accountId": agent_id}})


def variable_for(agent_id: str, token: str, environment: Mapping[str, str]) -> str:
    """Returns a variable's name for a bot's token that holds no other token, in .env or in the shell."""
    stem = agent_id.upper().replace("-", "_")
    names = (f"TELEGRAM_{stem}{f'_{n}' if n > 1 else ''}_BOT_TOKEN" for n in itertools.count(1))
    return next(name for name in names if environment.get(name, token) == token)


def _unbind_topics(edit: ConfigEdit, config: Config, agent_id: str) -> None:
    telegram = config.channels.telegram
    sections: dict[tuple[str, ...], Any] = {TELEGRAM: telegram}
    sections |= {(*ACCOUNTS, name): account for name, account in telegram.accounts.items()}
    for key, account in sections.items():
        for group_id, group in account.groups.items():
            for topic_id, topic in group.topics.items():
                if topic.agent_id == agent_id:
                    edit.remove((*key, "groups", group_id, "topics", topic_id, "agentId"))


def keep_implied_settings(edit: ConfigEdit, home: Home, before: Config) -> None:
    """Writes down whatever was only implied, where the change would imply something else."""
    after = edit.loaded().config
    for agent in after.agents.all:
        old = before.agents.find(agent.id)
        if old and (workspace := before.workspace(home, old)) != after.workspace(home, agent):
            path = workspace.relative_to(home.root) if workspace.is_relative_to(home.root) else workspace
            edit.set((*edit.agent_key(agent.id), "workspace"), literal(str(path)))
    writer = before.shared_writer.id
    if (
        after.shared_writer.id != writer
        and after.agents.find(writer)
        and shared_folder(before, home).is_dir()
    ):
        edit.set(("memory", "sharedWriter"), writer)
    # TELEGRAM_BOT_TOKEN makes a bot only while Telegram is set up with no named accounts.
    had, has = (DEFAULT_ACCOUNT in config.channels.telegram.bots for config in (before, after))
    if had != has:
        edit.set((*ACCOUNTS, DEFAULT_ACCOUNT), {} if had else {"enabled": False})
    if before.owners != after.owners and before.owners:
        edit.set(("commands", "ownerAllowFrom"), sorted(before.owners))
