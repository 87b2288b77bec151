"""The whole of `clawbus.json`, and the questions that services ask of it."""

from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import tzlocal
from pydantic import BeforeValidator, Field, PrivateAttr

from clawbus_common.config.sections.agents import Agent, Agents
from clawbus_common.config.sections.base import Section, Trimmed, overlaid
from clawbus_common.config.sections.budget import Budget
from clawbus_common.config.sections.channels import Binding, Channels, Commands, Messages, Session
from clawbus_common.config.sections.maintenance import Backup, LogKeeping
from clawbus_common.config.sections.mcp import Mcp
from clawbus_common.config.sections.memory import Memory, Project, ProjectName
from clawbus_common.config.sections.memory_search import MemorySearch
from clawbus_common.config.sections.models import ModelChoice, Models
from clawbus_common.config.sections.schedules import Cron, Hook, HookName
from clawbus_common.config.sections.skills import Skills
from clawbus_common.config.sections.teams import Pipeline, Subagents, plan_of
from clawbus_common.config.sections.terminals import Terminals
from clawbus_common.config.sections.tools import Tools
from clawbus_common.events.base import OWNER, Address, Audience
from clawbus_common.events.messages import Pipeline as Plan
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

TIERS = ("tier/low", "tier/mid", "tier/high")


def _only_token(mode: object) -> object:
    if mode != "token":
        raise ValueError(
            tr('Clawbus always asks for a token. Set this to "token", and put a password under `token`')
        )
    return mode


class Auth(Section):
    mode: Annotated[Literal["token"], BeforeValidator(_only_token)] = "token"
    """Always `token`: callers must send one."""
    token: Trimmed | None = None
    """The token that proves a caller to be the owner. The default is `CLAWBUS_GATEWAY_TOKEN`."""


class Endpoint(Section):
    enabled: bool = True
    """`false` switches the endpoint off."""


class Endpoints(Section):
    responses: Endpoint = Endpoint()
    """The `/v1/responses` endpoint."""
    chat_completions: Endpoint = Endpoint()
    """The `/v1/chat/completions` endpoint."""


class Http(Section):
    endpoints: Endpoints = Endpoints()
    """The endpoints for OpenAI clients."""


class Gateway(Section):
    mode: Literal["local"] = "local"
    """Always `local`: the gateway runs on this machine."""
    port: int = Field(default=18789, ge=1, le=65535)
    """The HTTP port. Needs a restart."""
    bind: Literal["loopback", "lan"] = "loopback"
    """`lan` lets other machines connect. Needs a restart."""
    auth: Auth = Auth()
    """How callers prove who they are."""
    http: Http = Http()
    """The HTTP API."""


class Bus(Section):
    url: Trimmed | None = None
    """The server's URL, or several with commas between. Without it, the gateway runs a server of its own."""
    token: Trimmed | None = None
    """The server's token, unless the URL has `user:password@`."""
    replicas: int = Field(default=1, ge=1, le=5)
    """How many copies of the log a cluster keeps. Set it before the first start."""


class Config(Section):
    """A validated `clawbus.json`."""

    gateway: Gateway = Gateway()
    """The HTTP port, and who may use it."""
    bus: Bus = Bus()
    """An outside NATS server or cluster. Needs a restart."""
    models: Models = Models()
    """Providers, prices and tiers."""
    agents: Agents = Agents()
    """The agents, and the settings that they share."""
    bindings: list[Binding] = Field(default_factory=list)
    """Which agent gets which chats. The most specific wins, and among equals the first."""
    session: Session = Session()
    """How chats map to conversations."""
    channels: Channels = Channels()
    """Bots, and who may speak through them."""
    commands: Commands = Commands()
    """Who the owner is."""
    messages: Messages = Messages()
    """How incoming messages are queued, and the defaults for groups."""
    memory: Memory = Memory()
    """The memory that agents share."""
    projects: dict[ProjectName, Project] = Field(default_factory=dict)
    """Folders that several agents work in, by name."""
    pipelines: dict[str, Pipeline] = Field(default_factory=dict)
    """Agents in a fixed order, by name. A list of steps is short for `{ steps }`."""
    budget: Budget = Budget()
    """Limits on all spending."""
    cron: Cron = Cron()
    """Scheduled jobs."""
    hooks: dict[HookName, Hook] = Field(default_factory=dict)
    """Webhooks that start a turn, by name."""
    tools: Tools = Tools()
    """The tools of all agents."""
    skills: Skills = Skills()
    """Where skills come from, and their settings."""
    mcp: Mcp = Mcp()
    """Tools from MCP servers."""
    terminals: Terminals = Terminals()
    """Voice devices, and tasks from terminals."""
    backup: Backup = Backup()
    """Scheduled backups."""
    log: LogKeeping = LogKeeping()
    """How long the log is kept, and how much disk space must stay free."""
    language: Literal["en", "zh"] = "en"
    """The language of Clawbus's own messages in chats, of errors, of the command line, and of new workspace files.
    A command with `--json` always prints English."""

    _pinned: tuple[str, ...] = PrivateAttr(())

    def pin(self, people: tuple[str, ...]) -> None:
        """Sets who the owner has been so far. Call it before `owners` is read."""
        self._pinned = people

    @property
    def pinned_owners(self) -> tuple[str, ...]:
        return self._pinned

    @property
    def named_owners(self) -> tuple[str, ...]:
        """The owner's ids: `ownerAllowFrom`, or else the pinned who are still listed, or else the first in
        `allowFrom`.
        """
        if self.commands.owner_allow_from:
            return tuple(self.commands.owner_allow_from)
        if self._pinned:
            return tuple(filter(self.is_listed, self._pinned))
        telegram = self.channels.telegram
        lists = [telegram.allow_from, *(bot.allow_from for bot in telegram.bots.values())]
        return tuple(f"telegram:{person}" for people in lists for person in people if person != "*")[:1]

    @cached_property
    def owners(self) -> frozenset[str]:
        """The owner's ids on the channels, such as `telegram:42`."""
        return frozenset(id_ for person in self.named_owners for id_ in self._ids_of(person))

    def is_listed(self, person: str) -> bool:
        """Whether some `allowFrom` lets this person in, under any of their ids."""
        listed = {f"telegram:{each}" for each in self.channels.telegram.listed_people}
        return "telegram:*" in listed or not listed.isdisjoint(self._ids_of(person))

    def _ids_of(self, person: str) -> set[str]:
        return {person}.union(*(ids for ids in self.session.identity_links.values() if person in ids))

    def linked_name(self, person: str) -> str | None:
        return next((name for name, ids in self.session.identity_links.items() if person in ids), None)

    def audience_of(self, person: str) -> Audience:
        """Returns the audience of an id on a channel, such as `telegram:42`, or of `owner`."""
        if person == "owner" or person in self.owners:
            return OWNER
        return Audience(kind="person", id=self.linked_name(person) or person)

    @cached_property
    def timezone(self) -> tzinfo:
        name = self.agents.defaults.user_timezone
        return ZoneInfo(name) if name else tzlocal.get_localzone()

    @property
    def shared_writer(self) -> Agent:
        return self.agents.find(self.memory.shared_writer or "main") or self.agents.default

    def memory_search(self, agent: Agent) -> MemorySearch:
        return overlaid(self.agents.defaults.memory_search, agent.memory_search)

    def owners_chat(self, agent_id: str) -> Address | None:
        """Returns the chat in which an agent reaches the owner unasked: through its own bot, or else the default
        one.
        """
        people = sorted(owner.partition(":")[2] for owner in self.owners if owner.startswith("telegram:"))
        account = self.bot_of(agent_id)
        return Address(channel="telegram", account=account, chat=people[0]) if people and account else None

    def bot_of(self, agent_id: str) -> str | None:
        telegram = self.channels.telegram
        bound = [b.match.account_id for b in self.bindings if b.agent_id == agent_id and not b.match.peer]
        return next((name for name in (*bound, telegram.default_bot) if name in telegram.bots), None)

    def workspace(self, home: Home, agent: Agent) -> Path:
        """Returns the real path of an agent's workspace."""
        if agent.workspace:
            return home.resolve(agent.workspace)
        # Tied to the id where there is a `main`, so that adding or reordering agents moves nobody's files.
        if agent.id == (self.agents.find("main") or self.agents.default).id:
            return home.resolve(self.agents.defaults.workspace or "workspace")
        return home.resolve(f"workspace-{agent.id}")

    def model_ref(self, name: str) -> str:
        """Returns `provider/id` for a name that may be an alias."""
        aliases = {(extra.alias or "").lower(): ref for ref, extra in self.agents.defaults.models.items()}
        return aliases.get(name.lower(), name)

    def models_named(self, name: str) -> list[str]:
        """Returns what a name stands for: one model, or a tier's models. A tier that is not set is the default
        model.
        """
        if not name.startswith("tier/"):
            return [self.model_ref(name)]
        tiers: dict[str, ModelChoice] = {f"tier/{tier}": choice for tier, choice in self.models.tiers.items()}
        for choice in (
            tiers.get(name),
            self.agents.defaults.model,
            tiers.get(self.agents.defaults.model.primary or ""),
        ):
            if choice and choice.primary and not choice.primary.startswith("tier/"):
                names = [choice.primary, *(choice.fallbacks or [])]
                return [self.model_ref(each) for each in names if not each.startswith("tier/")]
        return self._listed_models[:1]

    def model_chain(self, agent: Agent) -> list[str]:
        """Returns the agent's model, then its fallbacks."""
        own, default = agent.model, self.agents.defaults.model
        primary = own.primary or default.primary or "tier/mid"
        fallbacks = own.fallbacks if own.fallbacks is not None else default.fallbacks
        return list(
            dict.fromkeys(ref for name in (primary, *(fallbacks or [])) for ref in self.models_named(name))
        )

    @cached_property
    def known_models(self) -> list[str]:
        """Every model that the config names."""
        used = (ref for name in TIERS for ref in self.models_named(name))
        chains = (ref for agent in self.agents.all for ref in self.model_chain(agent))
        return list(
            dict.fromkeys([*chains, *used, *self.agents.defaults.models, *self._listed_models, *TIERS])
        )

    @property
    def _listed_models(self) -> list[str]:
        return [
            f"{name}/{model.id}"
            for name, provider in self.models.providers.items()
            for model in provider.models
        ]

    def subagents(self, agent: Agent) -> Subagents:
        return overlaid(self.agents.defaults.subagents, agent.subagents)

    def plan(self, pipeline: str) -> Plan:
        return plan_of(self.pipelines, pipeline, self.agents.defaults.subagents.run_seconds())
