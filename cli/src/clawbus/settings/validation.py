"""Finds settings that load and cannot work: a model that nobody serves, or a grant that opens nothing.

The commands that write the config refuse them. The loader does not, so that such a home still starts.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches

from clawbus.settings.presets import BY_SUBSCRIPTION, PRESETS
from clawbus_common.config.document import ConfigDocument
from clawbus_common.config.editing import ConfigEdit, editing
from clawbus_common.config.loading import ConfigProblem, InvalidConfig, Loaded, load
from clawbus_common.config.schema import TIERS, Config
from clawbus_common.config.sections.agents import Agent, AgentDefaults
from clawbus_common.config.sections.base import overlaid
from clawbus_common.config.sections.models import ModelChoice
from clawbus_common.config.source import Key
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import (
    OWN_PROVIDER,
    OWN_VARIABLES,
    folder_problem,
    granted_folder,
    known_providers,
    misspelling,
    through_openrouter,
    why_no_route,
)

WELL_KNOWN = {preset.provider for preset in PRESETS.values()} - {"custom"} | {"google"}
"""Asking litellm about any other provider takes seconds."""
OTHER_NAMES = (
    OWN_PROVIDER | {name: preset.provider for name, preset in PRESETS.items()} | {"claude": "anthropic"}
)


@contextmanager
def validated_editing(home: Home) -> Iterator[ConfigEdit]:
    """Like `editing`, and nothing is written if the change brings a setting that cannot work."""
    with editing(home) as edit:
        before = edit.loaded()
        yield edit
        refuse_new_mistakes(edit, home, before)


def refuse_new_mistakes(edit: ConfigEdit, home: Home, before: Loaded | None, key: Key = ()) -> None:
    """Raises if an edit brings a setting that cannot work.

    Those that were there before do not block a change, unless they stand under its `key`.
    """
    after = edit.loaded()
    found = list(grant_mistakes(after.config, home))
    # A name that means what it meant is spared the wait for litellm.
    is_settled = before and _meanings(before.config) == _meanings(after.config)
    unchanged = set(models_by_key(before.config)) if before and is_settled else set()
    for place, name in models_by_key(after.config):
        is_due = (key and place[: len(key)] == key) or (before and (place, name) not in unchanged)
        if is_due and (mistake := _model_mistake(name, after.config, after.environment)):
            found.append((place, mistake))
    # Without indexes, since taking one entry out of a list moves the others.
    old = {(_unindexed(place), text) for place, text in mistakes(before, home)} if found and before else set()
    if new := [
        ConfigProblem(*edit.locate(place), place, text)
        for place, text in found
        if (key and place[: len(key)] == key) or (before and (_unindexed(place), text) not in old)
    ]:
        raise InvalidConfig(home, new, after_change=True)


def validated(home: Home) -> list[str]:
    """Checks the config, and returns its warnings. Raises `ConfigError` if it does not load, or has a setting that
    cannot work.
    """
    loaded, document = load(home), ConfigDocument(home.config_file)
    found = [ConfigProblem(*document.locate(key), key, text) for key, text in mistakes(loaded, home)]
    # Like OpenClaw's other settings that have no effect here, which an import brings along.
    logins = {key for key, name in models_by_key(loaded.config) if name.partition("/")[0] in BY_SUBSCRIPTION}
    if problems := [problem for problem in found if problem.key not in logins]:
        raise InvalidConfig(home, problems)
    return [*loaded.warnings, *(problem.shown_in(home) for problem in found)]


def _meanings(config: Config) -> object:
    """What decides whom a model's name means."""
    addresses = {name: provider.base_url for name, provider in config.models.providers.items()}
    return addresses, {
        ref: extra.alias for ref, extra in config.agents.defaults.models.items() if extra.alias
    }


def mistakes(loaded: Loaded, home: Home) -> Iterator[tuple[Key, str]]:
    """Yields each setting that loads and cannot work, with the reason."""
    yield from model_mistakes(loaded.config, loaded.environment)
    yield from grant_mistakes(loaded.config, home)


def model_mistakes(config: Config, environment: Mapping[str, str]) -> Iterator[tuple[Key, str]]:
    """Yields each model name that no provider serves, with the reason."""
    for key, name in models_by_key(config):
        if mistake := _model_mistake(name, config, environment):
            yield key, mistake


def models_by_key(config: Config) -> Iterator[tuple[Key, str]]:
    """Yields each name of a model in the config, as it is written, with its key."""
    defaults, speech = config.agents.defaults, config.terminals.speech
    named: dict[Key, ModelChoice | str | None] = {
        ("agents", "defaults", "compaction", "model"): defaults.compaction.model,
        ("budget", "downgradeTo"): config.budget.downgrade_to,
        ("terminals", "speech", "stt"): speech.stt,
        ("terminals", "speech", "tts"): speech.tts,
    }
    named |= {("agents", "defaults", "models", ref): ref for ref in defaults.models}
    named |= {("models", "tiers", tier): choice for tier, choice in config.models.tiers.items()}
    named |= {("hooks", name, "model"): hook.model for name, hook in config.hooks.items()}
    for index, agent in enumerate(config.agents.listed):
        named["agents", "list", index, "budget", "downgradeTo"] = agent.budget.downgrade_to
    holders: dict[Key, Agent | AgentDefaults] = {("agents", "defaults"): defaults}
    holders |= {("agents", "list", index): agent for index, agent in enumerate(config.agents.listed)}
    for key, own in holders.items():
        named[*key, "model"] = own.model
        named[*key, "subagents", "model"] = own.subagents.model
        named[*key, "heartbeat", "model"] = own.heartbeat.model if own.heartbeat else None
        search = overlaid(defaults.memory_search, own.memory_search)
        # With an address of its own, the provider's name is only a label.
        if own.memory_search.model_fields_set & {"provider", "model"} and not search.remote.base_url:
            ref = search.model_ref
            # The provider and the model are two keys, which are set one after the other.
            named[*key, "memorySearch"] = f"{ref}…" if ref and ref.endswith("/") else ref
    for key, choice in named.items():
        if isinstance(choice, ModelChoice):
            yield from [((*key, "primary"), choice.primary)] if choice.primary else ()
            yield from (((*key, "fallbacks", i), name) for i, name in enumerate(choice.fallbacks or ()))
        elif choice:
            yield key, choice


def _model_mistake(name: str, config: Config, environment: Mapping[str, str]) -> str | None:
    if name.startswith("tier/"):
        return None if name in TIERS else tr("the tiers are {tiers}.", tiers=", ".join(TIERS))
    ref = through_openrouter(config.model_ref(name), config.models, environment)
    provider, _, model_id = ref.partition("/")
    if not (provider and model_id):
        aliases = [extra.alias for extra in config.agents.defaults.models.values() if extra.alias]
        whole = [each for each in config.known_models if each.endswith(f"/{name}")]
        return tr("{name!r} is neither provider/id nor an alias.", name=name) + _meant(
            whole or get_close_matches(name, aliases)
        )
    if wrong := misspelling(ref, config.models):
        return wrong
    if config.models.lookup(ref)[0].base_url:
        return None
    if provider in WELL_KNOWN:
        if provider != "openrouter" and model_id.startswith(f"{provider}/"):
            return tr("the provider is named twice.") + _meant([model_id])
        return tr("a model's id has no spaces.") if " " in model_id else None

    if error := why_no_route(ref, config.models):
        ours = [*(each for each, known in config.models.providers.items() if known.base_url), *WELL_KNOWN]

        lower = provider.lower()
        close = [OTHER_NAMES[lower]] if lower in OTHER_NAMES else get_close_matches(lower, ours, cutoff=0.7)
        close = close or get_close_matches(lower, known_providers(), cutoff=0.8)
        return f"{error}{_meant([f'{each}/{model_id}' for each in close if each != provider])}"
    return None


def _meant(names: list[str]) -> str:
    return tr(" Did you mean {name}?", name=names[0]) if names else ""


def grant_mistakes(config: Config, home: Home) -> Iterator[tuple[Key, str]]:
    """Yields each standing grant, or part of one, that cannot do what was meant."""
    holders = [
        ((), config.tools),
        *((("agents", "list", i), a.tools) for i, a in enumerate(config.agents.listed)),
    ]
    always_asks = any(tools.exec.ask == "always" for _, tools in holders)
    for holder, tools in holders:
        for index, grant in enumerate(tools.exec.grants):
            key: Key = (*holder, "tools", "exec", "grants", index)
            if grant.prefix.strip() == "*" or re.fullmatch(r"[\w ./-]+[ :]\*", grant.prefix):
                yield (
                    (*key, "prefix"),
                    tr("a prefix takes no *. It covers every command that starts with its words."),
                )
            for number, written in enumerate(grant.folders):
                folder = granted_folder(written, home)
                if problem := folder_problem(folder, config, home):
                    yield (*key, "folders", number), problem
                elif "*" in written and not folder.exists():
                    yield (
                        (*key, "folders", number),
                        tr("a folder's name takes no *. It covers all that is inside."),
                    )
            for number, written in enumerate(grant.files):
                if problem := folder_problem(granted_folder(written, home), config, home):
                    yield (*key, "files", number), problem
            for number, host in enumerate(grant.hosts):
                if re.search(r"[\s/@,]", host):
                    yield (*key, "hosts", number), tr("write one host's name alone, such as api.example.org.")
            for number, name in enumerate(grant.env):
                if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                    # Not quoted, since it may be the secret itself.
                    yield (*key, "env", number), tr("write a variable's name alone, with no $, = or *.")
                elif name.startswith(OWN_VARIABLES):
                    yield (
                        (*key, "env", number),
                        tr("{name} opens Clawbus itself, and no command gets it.", name=name),
                    )
            # Only where every command asks does it mean something to run confined without asking.
            if not (always_asks or grant.model_dump(exclude_defaults=True, exclude={"prefix", "exact"})):
                yield (
                    key,
                    tr("it grants nothing. Add folders, hosts, network, env, gitCredentials or unconfined."),
                )


def _unindexed(key: Key) -> Key:
    return tuple(part for part in key if isinstance(part, str))
