"""Adds a team to a home. What the config already says stays, so doing it twice changes nothing."""

from collections.abc import Iterator, Sequence

from clawbus.setup.agents import keep_implied_settings, list_agent
from clawbus.setup.projects import make_project
from clawbus.setup.teams import texts
from clawbus.setup.teams.roles import TEAMS, Role
from clawbus_common.access.audiences import SUMMARIES, shared_folder
from clawbus_common.config.editing import ConfigEdit, editing
from clawbus_common.config.schema import Config
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import local_profile, prepare_workspace

PROJECT = "team"
STYLES = "design-styles"
STYLE_READERS = ["planner", "coding", "qa"]


def install_team(home: Home, team: str, language: str | None) -> list[str]:
    """Returns what the owner should know about it."""
    roles = TEAMS[team]
    with editing(home) as edit:
        before = edit.loaded().config
        if language and language != before.language:
            edit.set(("language",), language)
        notes = [
            note for role in roles for note in _add_role(edit, before, role, language or before.language)
        ]
        if team == "trio":
            notes += _let_talk(edit, before, roles)
        elif STYLES not in before.projects:
            edit.set(("projects", STYLES), {"folder": STYLES, "readers": STYLE_READERS})
        keep_implied_settings(edit, home, before)
        config = edit.loaded().config
    try:
        notes += _write_files(home, config, team)
    except OSError as error:
        raise ClawbusError(
            tr(
                "Cannot write {filename}: {cause}. Put that right, and run this again.",
                filename=error.filename,
                cause=error.strerror,
            )
        ) from None
    return [*notes, *_cautions(config, team)]


def _add_role(edit: ConfigEdit, before: Config, role: Role, language: str) -> Iterator[str]:
    settings, agent = role.settings(language), before.agents.find(role.id)
    if not agent:
        list_agent(
            edit, before, {"id": role.id, **settings, "subagents": {"allowAgents": list(role.delegates_to)}}
        )
        return
    key = edit.agent_key(role.id)
    written = edit.get(key)
    for name, value in settings.items():
        if name not in written:
            edit.set((*key, name), value)
    if kept := [name for name in ("model", "tools") if written.get(name, settings[name]) != settings[name]]:
        yield tr("{role_id} keeps its own {kept}.", role_id=role.id, kept=tr(" and ").join(kept))
    if role.deny and "tools" not in written:
        yield tr(
            "{role_id} now leaves {deny} to its colleagues; see its tools.deny.",
            role_id=role.id,
            deny=tr(" and ").join(role.deny),
        )
    # A list of its own takes the place of the default one, so it starts from that.
    allowed = before.subagents(agent).allow_agents
    if missing := [target for target in role.delegates_to if not {target, "*"} & set(allowed)]:
        if edit.get((*key, "subagents", "allowAgents")) is None:
            missing = allowed + missing
        for target in missing:
            edit.append((*key, "subagents", "allowAgents"), target)


def _let_talk(edit: ConfigEdit, before: Config, roles: Sequence[Role]) -> Iterator[str]:
    key, between = ("tools", "agentToAgent"), before.tools.agent_to_agent
    if edit.get((*key, "enabled")) is None:
        edit.set((*key, "enabled"), True)
    elif not between.enabled:
        yield tr("tools.agentToAgent.enabled stays false, so work and study cannot write to main.")
    # An empty list lets everyone talk. That stays where it is in force, and is never brought into force.
    if between.allow or not between.enabled:
        for role in roles:
            edit.append((*key, "allow"), role.id)
    if (visibility := before.tools.sessions.visibility) != "all":
        yield tr(
            'tools.sessions.visibility stays "{visibility}". Set it to "all" to let the three '
            "write to each other.",
            visibility=visibility,
        )


def _write_files(home: Home, config: Config, team: str) -> list[str]:
    ids, left = [role.id for role in TEAMS[team]], []
    for agent in filter(None, map(config.agents.find, ids)):
        workspace = config.workspace(home, agent)
        # The role comes first: a workspace that has one gets no first-run interview.
        left += texts.give_role(workspace, team, agent.id, config.language)
        prepare_workspace(config, home, agent)
        (workspace / SUMMARIES).mkdir(exist_ok=True)
    if team == "trio":
        texts.copy_missing("shared", config.language, shared_folder(config, home))
        (home.root / "common_knowledge").mkdir(exist_ok=True)
    else:
        texts.copy_missing(STYLES, config.language, home.root / STYLES)
        make_project(home, PROJECT, ids)
    return left


def _cautions(config: Config, team: str) -> Iterator[str]:
    if config.agents.default.id != "main":
        yield tr(
            "{default_id} stays the default agent. Reach the team with `clawbus chat --agent main`.",
            default_id=config.agents.default.id,
        )
    if team == "trio" and config.shared_writer.id != "main":
        yield tr(
            "{shared_writer_id} stays the writer of shared memory; see memory.sharedWriter.",
            shared_writer_id=config.shared_writer.id,
        )
    provider, _, model = config.models_named("tier/low")[0].partition("/")
    if provider == "local" and not local_profile(model).tools:
        yield tr(
            "{model} is too small for tools, so it cannot hand out work. Name larger models in models.tiers.",
            model=model,
        )
