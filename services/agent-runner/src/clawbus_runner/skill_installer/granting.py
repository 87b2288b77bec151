"""Offers a skill's grants to the owner, and keeps the config's standing grants in step with the answer."""

from collections.abc import Sequence
from typing import Protocol

from clawbus_common.config.editing import ConfigEdit, editing, literal
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.source import Key
from clawbus_common.events.grants import Grant
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.sandbox.grants import as_config, combined, covering, describe, satisfies
from clawbus_runner.skill_installer.needs import grants_for
from clawbus_runner.skill_installer.sources import Package
from clawbus_runner.skill_installer.store import InstallRecord, SkillStore, WrittenGrant
from clawbus_runner.skills.gates import configured_variables, entry_for
from clawbus_runner.skills.needs import skill_needs


class Terminal(Protocol):
    """How the installer talks to the owner."""

    @property
    def can_ask(self) -> bool: ...
    def tell(self, text: str) -> None: ...
    def confirm(self, question: str) -> bool: ...
    def ask_secret(self, question: str) -> str: ...


def offer(
    config: LiveConfig,
    store: SkillStore,
    record: InstallRecord,
    package: Package,
    answer: bool | None,
    terminal: Terminal,
) -> None:
    """Offers the grants that a skill needs, and saves those that are accepted.

    `answer` is the flag, if one was given. On a terminal, each grant is offered only once.
    """
    folder = store.root / record.folder
    needs = skill_needs(
        package.name, package.manifest.gates, package.body, folder, config.current, config.environment
    )
    needed = grants_for(needs, config.current)
    written = [literal(as_config(grant)) for grant in needed]
    settled = record.granted if answer else record.granted + record.offered
    # What was granted for the same command stays until the owner accepts what replaces it.
    kept = [
        old
        for old in record.granted
        if old.get("prefix") in (each["prefix"] for each in written)
        and set(old.get("env", ())) <= set(needs.keys)
    ]
    held = [Grant.model_validate(old) for old in kept if not answer]
    new = [
        grant
        for grant, each in zip(needed, written, strict=True)
        if each not in settled and not satisfies(combined(covering(held, grant.prefix)), grant)
    ]
    if new:
        terminal.tell(
            tr(
                "To run unattended, {name} needs these grants, which would hold for the agent {agent_id}:",
                name=record.name,
                agent_id=store.agent_id,
            )
            if store.agent_id
            else tr(
                "To run unattended, {name} needs these grants, which would hold for every agent:",
                name=record.name,
            )
        )
        for grant in new:
            terminal.tell(f"  {describe(grant)}")
        if answer is None and terminal.can_ask:
            answer = terminal.confirm(tr("Grant them?"))
            if answer:
                _ask_for_keys(config, package, needs.keys, terminal)
        if answer is not None:
            record.offered = written
        if answer:
            terminal.tell(tr("Granted."))
        else:
            agent = f" --agent {store.agent_id}" if store.agent_id else ""
            later = f"clawbus skills update {record.folder}{agent} --grant"
            terminal.tell(
                tr("Not granted, so such commands will ask first. To grant them, run `{later}`.", later=later)
            )
    accepted = [literal(as_config(grant)) for grant in new] if answer else []
    replaced = {each["prefix"] for each in accepted}
    settle(config.home, store, record, [*(old for old in kept if old["prefix"] not in replaced), *accepted])


def grants_key(edit: ConfigEdit, agent_id: str | None) -> Key:
    """Returns the key of an agent's standing grants, or of those for all."""
    return (*(edit.agent_key(agent_id) if agent_id else ()), "tools", "exec", "grants")


def settle(home: Home, store: SkillStore, record: InstallRecord, wanted: Sequence[WrittenGrant]) -> None:
    """Makes these the skill's grants. One that another skill has too stays until both have gone."""
    shared = [grant for other in store.records() if other.folder != record.folder for grant in other.granted]
    if wanted or record.granted:
        with editing(home) as edit:
            key = grants_key(edit, store.agent_id)
            for index, grant in reversed(list(enumerate(edit.get(key) or []))):
                if grant in record.granted and grant not in (*wanted, *shared):
                    edit.remove((*key, index))
            for grant in wanted:
                if grant not in record.granted and (edit.append(key, grant) or grant in shared):
                    record.granted.append(grant)
            # Noted before the config is saved, so that a crash leaves no grant that `remove` would miss.
            edit.loaded()
            store.save(record)
    record.granted = [grant for grant in record.granted if grant in wanted]
    store.save(record)


def _ask_for_keys(config: LiveConfig, package: Package, keys: Sequence[str], terminal: Terminal) -> None:
    gates = package.manifest.gates
    known = {
        *config.environment,
        *configured_variables(entry_for(config.current, package.name, gates), gates),
    }
    for name in keys:
        question = tr(
            "{name} (saved in {env_file}; Enter skips it)", name=name, env_file=config.home.env_file
        )
        if name not in known and (key := terminal.ask_secret(question)):
            with editing(config.home) as edit:
                edit.set_variable(name, key)
