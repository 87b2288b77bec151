"""Says what is wrong with a config: the key, the cause and the likely fix."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from clawbus_common.config.schema import TIERS, Config
from clawbus_common.config.source import ConfigFault, Key, dotted
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr, translatable

RENAMED = {"token": "botToken", "entries": "list", "providers": "models.providers"}
ACCESS_POINTS = ("terminals", "xiaozhi", "accessPoints")


PYDANTIC_MESSAGES = {
    "greater_than": translatable("Input should be greater than {gt}"),
    "greater_than_equal": translatable("Input should be greater than or equal to {ge}"),
    "less_than_equal": translatable("Input should be less than or equal to {le}"),
    "literal_error": translatable("Input should be {expected}"),
    "int_parsing": translatable("Input should be a valid integer, unable to parse string as an integer"),
    "float_parsing": translatable("Input should be a valid number, unable to parse string as a number"),
    "bool_parsing": translatable("Input should be a valid boolean, unable to interpret input"),
}
"""Pydantic's commonest messages by their type, so that they can be translated."""


def shape_problems(error: ValidationError) -> Iterator[ConfigFault]:
    """Words pydantic's errors for the user."""
    # The values stay out of the messages, since one may be a secret.
    for problem in error.errors(include_input=False):
        key = tuple(part for part in problem["loc"] if part != "[key]")
        match problem["type"]:
            case "extra_forbidden":
                yield ConfigFault(key, _unknown_key(key), "unknown_key")
            case "missing":
                yield ConfigFault(key, tr("this key is required. Add it."), "missing_key")
            case "model_type" | "dict_type":
                yield ConfigFault(key, tr("it must be an object, written { ... }."))
            case "list_type" | "tuple_type":
                yield ConfigFault(key, tr("it must be a list, written [ ... ]."))
            case "string_type":
                yield ConfigFault(key, tr('it must be text, written "...".'))
            case _:
                yield ConfigFault(key, tr("{cause}.", cause=_cause_of(problem)))


def _cause_of(problem: ErrorDetails) -> str:
    context = problem.get("ctx", {})
    if problem["type"] == "value_error":
        return str(context["error"])
    if problem["type"] not in PYDANTIC_MESSAGES:
        return problem["msg"]
    values = {name: int(v) if isinstance(v, float) and v.is_integer() else v for name, v in context.items()}
    return tr(PYDANTIC_MESSAGES[problem["type"]], **values)


def _unknown_key(key: Key) -> str:
    known = _keys_at(key[:-1])
    name = str(key[-1])
    if (meant := RENAMED.get(name)) and meant.split(".")[0] in known:
        return tr("unknown key. Did you mean {meant!r}? Try `clawbus doctor --fix`.", meant=meant)
    if close := get_close_matches(name, known, n=1):
        return tr("unknown key. Did you mean {close!r}?", close=close[0])
    if key[:-1] == ("agents",):
        return tr("unknown key. An agent is an entry of agents.list. Try `clawbus doctor --fix`.")
    return tr("unknown key. Remove it, or use one of: {known}.", known=", ".join(known))


def _keys_at(key: Key) -> list[str]:
    section: type[BaseModel] = Config
    for part in key:
        # A part that is no field is a list index or a name that the user chose.
        field = next((field for field in section.model_fields.values() if field.alias == part), None)
        section = (field and _section_in(field.annotation)) or section
    return [field.alias or name for name, field in section.model_fields.items()]


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def meaning_problems(config: Config, home: Home) -> Iterator[ConfigFault]:
    """Faults that no single key shows."""
    yield from _agent_problems(config, home)
    yield from _telegram_problems(config)
    yield from _team_problems(config, home)
    yield from _hook_problems(config)
    yield from _access_point_problems(config)
    for key, agent_id in _agents_named(config):
        if not config.agents.find(agent_id):
            yield ConfigFault(key, config.agents.unknown(agent_id))


def _agents_named(config: Config) -> Iterator[tuple[Key, str]]:
    for index, binding in enumerate(config.bindings):
        yield ("bindings", index, "agentId"), binding.agent_id
    for name, pipeline in config.pipelines.items():
        yield from ((("pipelines", name), step.agent_id) for step in pipeline.steps if step.agent_id)
    yield from ((("hooks", name, "agentId"), h.agent_id) for name, h in config.hooks.items() if h.agent_id)
    if beating := config.agents.defaults.heartbeat.agent_id:
        yield ("agents", "defaults", "heartbeat", "agentId"), beating
    if config.terminals.tasks.agent_id:
        yield ("terminals", "tasks", "agentId"), config.terminals.tasks.agent_id
    for index, point in enumerate(config.terminals.xiaozhi.access_points):
        if point.agent_id:
            yield (*ACCESS_POINTS, index, "agentId"), point.agent_id
    if config.memory.shared_writer:
        yield ("memory", "sharedWriter"), config.memory.shared_writer
    for name, project in config.projects.items():
        yield from ((("projects", name), agent_id) for agent_id in (*project.agents, *project.readers))


def _agent_problems(config: Config, home: Home) -> Iterator[ConfigFault]:
    for agent_id, count in Counter(agent.id for agent in config.agents.all).items():
        if count > 1:
            yield ConfigFault(
                ("agents", "list"),
                tr("{count} agents have the id {agent_id!r}. Rename one.", count=count, agent_id=agent_id),
            )
    for index, agent in enumerate(config.agents.all):
        own: Key = ("agents", "list", index)
        model_key: Key = (*own, "model") if agent.model.primary else ("agents", "defaults", "model")
        chain = config.model_chain(agent)
        if not chain:
            yield ConfigFault(
                model_key,
                tr("no model is set. Name one as provider/id, or let `clawbus doctor --fix` choose."),
                "no_model",
            )
        for ref in chain:
            if not all(ref.partition("/")):
                yield ConfigFault(
                    model_key, tr("{ref!r} must be provider/id, such as deepseek/deepseek-flash.", ref=ref)
                )
        workspace = config.workspace(home, agent)
        if home.root.is_relative_to(workspace):
            key = (*own, "workspace") if agent.workspace else ("agents", "defaults", "workspace")
            yield ConfigFault(
                key,
                tr(
                    "{workspace} holds the Clawbus home, with its keys and log. Choose another folder.",
                    workspace=workspace,
                ),
            )
        for other in config.agents.all:
            if config.workspace(home, other) in workspace.parents:
                yield ConfigFault(
                    (*own, "workspace"),
                    tr(
                        "it lies inside the workspace of {other_id}, which could read it. Move it.",
                        other_id=other.id,
                    ),
                )


def _team_problems(config: Config, home: Home) -> Iterator[ConfigFault]:
    used: list[tuple[Key, str]] = [(("pipelines", name), name) for name in config.pipelines]
    used += [(("bindings", i, "pipeline"), b.pipeline) for i, b in enumerate(config.bindings) if b.pipeline]
    for key, name in used:
        try:
            config.plan(name)
        except ValueError as error:
            yield ConfigFault(key, f"{error}.")
    for tier, choice in config.models.tiers.items():
        if any(name.startswith("tier/") for name in (choice.primary or "", *(choice.fallbacks or []))):
            yield ConfigFault(("models", "tiers", tier), tr("a tier names models, not other tiers."))
    for index, agent in enumerate(config.agents.all):
        if (name := agent.model.primary or "").startswith("tier/") and name not in TIERS:
            yield ConfigFault(
                ("agents", "list", index, "model"), tr("the tiers are {tiers}.", tiers=", ".join(TIERS))
            )
    taken = {
        home.run,
        home.log,
        home.projections,
        home.root / "audiences",
        home.root / "state",
        home.root / "projects",
    }
    taken |= {config.workspace(home, agent) for agent in config.agents.all}
    for name, project in config.projects.items():
        if project.folder and any(path.is_relative_to(home.root / project.folder) for path in taken):
            yield ConfigFault(
                ("projects", name, "folder"), tr("Clawbus keeps other things there. Choose another name.")
            )


def _hook_problems(config: Config) -> Iterator[ConfigFault]:
    telegram, taken = config.channels.telegram, {config.gateway.auth.token: tr("the gateway")}
    for name, hook in config.hooks.items():
        if (holder := taken.setdefault(hook.token, f"hooks.{name}")) != f"hooks.{name}":
            yield ConfigFault(
                ("hooks", name, "token"),
                tr("{holder} has the same token. Each hook needs its own.", holder=holder),
            )
        if (hook.to or hook.account_id) and (hook.account_id or telegram.default_bot) not in telegram.bots:
            yield ConfigFault(
                ("hooks", name), tr("there is no such Telegram account to send from. Check accountId.")
            )


def _access_point_problems(config: Config) -> Iterator[ConfigFault]:
    urls = [point.url for point in config.terminals.xiaozhi.access_points]
    for index, url in enumerate(urls):
        if url in urls[:index]:
            yield ConfigFault(
                (*ACCESS_POINTS, index, "url"), tr("it is listed twice, and each would displace the other.")
            )


def _telegram_problems(config: Config) -> Iterator[ConfigFault]:
    telegram = config.channels.telegram
    tokens: dict[str, Key] = {}
    for account_id, bot in telegram.bots.items():
        key: Key = (
            "channels",
            "telegram",
            *(("accounts", account_id) if account_id in telegram.accounts else ()),
        )
        if not bot.bot_token:
            yield ConfigFault(
                (*key, "botToken"), tr("this account has no token. Add it, or set enabled: false.")
            )
        elif (first := tokens.setdefault(bot.bot_token, key)) != key:
            yield ConfigFault(
                (*key, "botToken"),
                tr("{key} has the same token. Each account needs its own bot.", key=dotted(first)),
            )
        if bot.dm_policy == "open" and "*" not in bot.allow_from:
            yield ConfigFault(
                (*key, "allowFrom"),
                tr('dmPolicy "open" lets anyone in; confirm that by adding "*" here.'),
                "open_policy",
            )
        for group_id, group in bot.groups.items():
            for topic_id, topic in group.topics.items():
                if topic.agent_id and not config.agents.find(topic.agent_id):
                    place = (*key, "groups", group_id, "topics", topic_id, "agentId")
                    yield ConfigFault(place, config.agents.unknown(topic.agent_id))
