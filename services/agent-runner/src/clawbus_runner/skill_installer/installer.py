"""Installs, updates and removes skills, for all agents or for one."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clawbus_common.config.editing import editing, literal
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr
from clawbus_runner.skill_installer.granting import Terminal, offer, settle
from clawbus_runner.skill_installer.hub import hub_url
from clawbus_runner.skill_installer.sources import Package, fetch, source_for
from clawbus_runner.skill_installer.store import InstallRecord, SkillStore, digests_of
from clawbus_runner.skills.catalog import skills_for

Outcome = dict[str, Any]


class Installer:
    """Changes one agent's skills, or those of all. Each operation returns what `--json` prints."""

    def __init__(self, config: LiveConfig, agent: Agent | None, terminal: Terminal) -> None:
        self._terminal = terminal
        self._config = config
        self._agent = agent
        self._store = SkillStore(config.home, agent.id if agent else None)

    def names(self) -> list[str]:
        return [record.folder for record in self._store.records()]

    def install(
        self, name: str, *, version: str | None, path: str | None, force: bool, grant: bool | None
    ) -> Outcome:
        """Installs from a name on the hub, a git URL, a folder or a zip file."""
        source = source_for(name, hub_url(self._config), version, path)
        package = fetch(source, self._config.environment)
        with self._locked():
            old, namesake = self._store.find(package.folder_name), self._store.find(package.name)
            if namesake and namesake.folder != package.folder_name:
                raise ClawbusError(
                    tr(
                        "{folder} is also called {name}. Remove it first.",
                        folder=namesake.folder,
                        name=package.name,
                    )
                )
            old = old if old and old.folder == package.folder_name else None
            folder = self._store.root / package.folder_name
            if not force and (folder.exists() or folder.is_symlink()):
                raise ClawbusError(
                    tr(
                        "{folder} is already there. Run `clawbus skills update {other_folder}`, or "
                        "replace it with --force.",
                        folder=folder,
                        other_folder=old.folder,
                    )
                    if old
                    else tr("{folder} is already there. Replace it with --force.", folder=folder)
                )
            if old and old.source != package.source:
                # What the owner gave to one author's skill does not pass to another's.
                settle(self._config.home, self._store, old, [])
                old.offered = []
            record = self._put(package, package.folder_name, old)
            self._add_to_own_list(record.name)
            offer(self._config, self._store, record, package, grant, self._terminal)
        return self._outcome(record, "installed")

    def update(self, name: str, *, force: bool, grant: bool | None) -> Outcome:
        """Fetches a skill again. One with local edits is replaced only with `force`."""
        with self._locked():
            record = self._installed(name)
            package = fetch(record.source, self._config.environment)
            edits = self._store.edits(record.folder, record)
            is_new = digests_of(package.contents) != record.digests
            if is_new and edits and not force:
                raise ClawbusError(
                    tr(
                        "{name} has local edits ({edits}), so it was not updated. --force updates "
                        "it and keeps a copy of them.",
                        name=record.name,
                        edits=", ".join(edits[:10]),
                    )
                )
            replaced = is_new or bool(force and edits) or not (self._store.root / record.folder).exists()
            if replaced:
                record = self._put(package, record.folder, record)
            record.version = package.version
            offer(self._config, self._store, record, package, grant, self._terminal)
        return self._outcome(record, "updated" if replaced else "unchanged")

    def remove(self, name: str) -> Outcome:
        """Removes a skill and the grants that came with it."""
        with self._locked():
            record = self._installed(name)
            revoked = len(record.granted)
            settle(self._config.home, self._store, record, [])
            self._mention_backup(self._store.replace(record.folder, record, None))
            self._store.forget(record)
        return {"name": record.name, "status": "removed", "grantsRemoved": revoked}

    def _put(self, package: Package, folder: str, old: InstallRecord | None) -> InstallRecord:
        record = InstallRecord(
            name=package.manifest.name or folder,
            folder=folder,
            source=package.source,
            version=package.version,
            digests=digests_of(package.contents),
            offered=old.offered if old else [],
            granted=old.granted if old else [],
        )
        self._mention_backup(self._store.replace(folder, old, package.contents))
        self._store.save(record)
        return record

    def _add_to_own_list(self, name: str) -> None:
        if self._agent and self._agent.skills is not None:
            with editing(self._config.home) as edit:
                edit.append((*edit.agent_key(self._agent.id), "skills"), literal(name))

    def _installed(self, name: str) -> InstallRecord:
        if record := self._store.find(name):
            return record
        home, agents = self._config.home, self._config.current.agents.all
        for agent_id in (None, *(agent.id for agent in agents)):
            if SkillStore(home, agent_id).find(name):
                raise ClawbusError(
                    tr(
                        "{name} is installed for {agent_id}. Add --agent {agent_id}.",
                        name=name,
                        agent_id=agent_id,
                    )
                    if agent_id
                    else tr("{name} is installed for all agents. Leave out --agent.", name=name)
                )
        for skill in (skill for agent in agents for skill in skills_for(self._config, agent)):
            if skill.name == name:
                raise ClawbusError(
                    tr(
                        "{name} was not put there by `skills install`; it is the folder {folder}. "
                        "To switch it off, set skills.entries.{name}.enabled to false.",
                        name=name,
                        folder=skill.folder,
                    )
                )
        raise ClawbusError(tr("No skill {name!r} is installed. See `clawbus skills list`.", name=name))

    def _outcome(self, record: InstallRecord, status: str) -> Outcome:
        agents, folder = self._config.current.agents, self._store.root / record.folder
        agent = (self._agent and agents.find(self._agent.id)) or agents.default
        reason = next((s.reason for s in skills_for(self._config, agent) if s.folder == folder), None)
        return {
            "name": record.name,
            "status": status,
            "version": record.version,
            "from": str(record.source),
            "path": str(folder),
            "eligible": reason is None,
            "reason": reason,
            "grants": record.granted,
        }

    def _mention_backup(self, backup: Path | None) -> None:
        if backup:
            self._terminal.tell(tr("The copy with your edits is kept in {backup}.", backup=backup))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._config.home.run.mkdir(mode=0o700, exist_ok=True)
        with (self._config.home.run / "skills.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
