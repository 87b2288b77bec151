"""Plans the home's config and `.env` from OpenClaw's, and saves them."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clawbus.language import locale_language
from clawbus.openclaw_import import advice, merging, settings
from clawbus.openclaw_import.credentials import Credentials
from clawbus.openclaw_import.import_record import ImportRecord
from clawbus.openclaw_import.layout import Layout
from clawbus.openclaw_import.pruning import checked, prune
from clawbus.openclaw_import.shapes import Tree, at
from clawbus.openclaw_import.source import OpenClawHome
from clawbus.openclaw_import.variables import Variables, in_env_file
from clawbus_common.config.editing import editing
from clawbus_common.config.loading import GATEWAY_TOKEN_VARIABLE
from clawbus_common.config.ownership import apply_pin
from clawbus_common.config.schema import Config, Gateway
from clawbus_common.config.source import Key, dotted, read_text, read_tree
from clawbus_common.errors import ClawbusError
from clawbus_common.home import durable
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr


@dataclass(frozen=True)
class ConfigPlan:
    """The changes that an import will make to the config and `.env`, and where its folders go."""

    config: Config
    """The home's, once the changes are made."""
    changes: list[tuple[str, Key, Any]]
    variables: dict[str, str]
    environment: Mapping[str, str]
    """All of the home's variables, once the changes are made."""
    layout: Layout
    job_store: str | None
    main_key: str
    """What OpenClaw called an agent's main session."""

    def save(self, home: Home) -> None:
        """Writes the variables and the config's changes as one edit."""
        if not home.config_file.exists():
            durable.write(home.config_file, "{}\n")
        with editing(home) as edit:
            for name, value in self.variables.items():
                edit.set_variable(name, value)
            for action, key, value in self.changes:
                if action == "remove":
                    edit.remove(key)
                else:
                    (edit.append if action == "append" else edit.set)(key, value)


def plan_config(source: OpenClawHome, home: Home, import_record: ImportRecord) -> ConfigPlan:
    """Writes nothing. It notes in `ledger` what the plan brings."""
    ours = at(read_tree(home.config_file, [])) if home.config_file.exists() else {}
    stored = in_env_file(read_text(home.env_file)) if home.env_file.exists() else {}
    if not ours:
        import_record.config, import_record.variables = None, {}
    before = import_record.config
    is_first = before is None
    is_unused = is_first and not home.log.exists()
    if is_unused:
        before = _guesses_of_init(ours)
        stored.pop(GATEWAY_TOKEN_VARIABLE, None)
    variables, layout = Variables(source, import_record, stored), Layout(source, home)
    tree = source.config()
    job_store = at(tree, "cron").pop("store", None)
    main_key = str(at(tree, "session").pop("mainKey", None) or "").strip().lower() or "main"
    if main_key != "main":
        source.report.converted.append(
            tr("Each agent's session {main_key} (session.mainKey) is now main.", main_key=main_key)
        )
    _convert(tree, source, variables, layout)
    if is_first and not is_unused and GATEWAY_TOKEN_VARIABLE in stored:
        # The clients of a home in use have its token.
        ours_auth = at(ours, "gateway", "auth")
        if "token" not in ours_auth and at(tree, "gateway", "auth").pop("token", None):
            source.report.behaviour.append(tr("The HTTP port keeps this home's token, and not OpenClaw's."))
    if is_unused:
        before = _only_replaced(before, tree)
    import_record.config = copy.deepcopy(tree)

    merge = merging.Merge()
    if owners := _owners_to_keep(tree, ours, variables, source, home):
        before, tree = _without_owner(before), _without_owner(tree)
    changes = list(merge.changes(before, ours, tree))
    if not ours and (language := locale_language(variables.environment)) != Config().language:
        changes.append(("set", ("language",), language))
    for change in changes:
        merging.apply(ours, *copy.deepcopy(change))
    if merge.kept:
        source.report.problems.append(
            tr("This home's own values were kept for: {kept}.", kept=", ".join(merge.kept))
        )
    if not isinstance(config := checked(ours, variables.environment, home), Config):
        lines = "".join(f"\n  {dotted(key)}: {problem}" for key, problem, _ in config)
        raise ClawbusError(
            tr(
                "Nothing was changed, because OpenClaw's config does not fit with "
                "{config_file}:{lines}\nMend that, or import into an empty home by setting "
                "CLAWBUS_HOME.",
                config_file=home.config_file,
                lines=lines,
            )
        )
    if owners:
        config.pin(owners)
    else:
        apply_pin(config, home)
    source.report.behaviour += advice.other_defaults(config, ours)
    return ConfigPlan(
        config, changes, variables.new, variables.environment, layout, job_store and str(job_store), main_key
    )


def _convert(tree: Tree, source: OpenClawHome, variables: Variables, layout: Layout) -> None:
    report, home = source.report, layout.home
    variables.adopt(tree)
    credentials = Credentials(source, tree, variables)
    settings.reshape(tree, source)
    credentials.fill_in(tree)
    settings.fill_tokens(tree, variables.theirs, source)
    settings.choose_models(tree, variables.environment, source)
    layout.read(tree)
    # Pruned first, so that the secrets of what is left out stay behind.
    config = prune(tree, variables.theirs | variables.environment, home, report)
    settings.add_people(tree, config, source)
    for section in ("skills", "mcp"):
        layout.map_paths(tree.get(section), config)
    variables.take_from(tree)
    credentials.take_profiles(tree)
    config = prune(tree, variables.environment, home, report)
    report.problems += advice.unusable_models(config, variables.environment, credentials.logins)


def _owners_to_keep(
    tree: Tree, ours: Tree, variables: Variables, source: OpenClawHome, home: Home
) -> tuple[str, ...]:
    """Returns the home's owner, whom nothing that is imported may displace."""
    old, new = (checked(each, variables.environment, home) for each in (ours, tree))
    if not isinstance(old, Config):
        return ()
    apply_pin(old, home)
    if old.owners and isinstance(new, Config) and new.owners - old.owners:
        source.report.problems.append(
            tr(
                "This home keeps its owner, and not OpenClaw's, {owners}. To change that, set "
                "commands.ownerAllowFrom.",
                owners=", ".join(sorted(new.owners)),
            )
        )
    return old.named_owners


def _without_owner(tree: Any) -> Any:
    return tree and {name: value for name, value in tree.items() if name != "commands"}


def _guesses_of_init(ours: Tree) -> Tree:
    """Returns what `init` writes without being told. In a home that never ran, OpenClaw's values are the better
    ones.
    """
    guesses: Tree = {}
    if at(ours, "gateway").get("port") == Gateway().port:
        guesses["gateway"] = {"port": Gateway().port}
    if (model := at(ours, "agents", "defaults").get("model")) and not at(ours, "models", "providers"):
        guesses["agents"] = {"defaults": {"model": model}}
    return guesses


def _only_replaced(guesses: Any, tree: Any) -> Any:
    """Keeps only the guesses that OpenClaw's config has a value for. The others stay in the home."""
    return {
        name: _only_replaced(value, tree[name]) if isinstance(value, dict) and name != "model" else value
        for name, value in guesses.items()
        if name in at(tree)
    }
