"""Where a skill comes from: the hub, a git repository, or this machine."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote

from pydantic import BaseModel

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr
from clawbus_runner.skill_installer import git
from clawbus_runner.skill_installer.contents import LARGEST, TOO_LARGE, Contents, from_folder, from_zip
from clawbus_runner.skill_installer.hub import DEFAULT_URL, REFERENCE, Hub
from clawbus_runner.skills.manifest import FILE_NAMES, BrokenSkill, Manifest, parse


class SkillSource(BaseModel):
    """Where a skill was fetched from, kept so that it can be updated."""

    kind: Literal["hub", "git", "local"]
    location: str
    """The hub's or the repository's URL, or a path."""
    reference: str | None = None
    """The name on the hub, or a git branch, tag or commit."""
    path: str | None = None

    def __str__(self) -> str:
        return f"{self.reference} on {self.location}" if self.kind == "hub" else self.location


@dataclass(frozen=True)
class Package:
    """A skill that has been fetched and parsed, and is not on disk yet."""

    source: SkillSource
    version: str | None
    contents: Contents
    manifest: Manifest
    body: str
    folder_name: str

    @property
    def name(self) -> str:
        return self.manifest.name or self.folder_name


def source_for(text: str, hub: str, version: str | None, path: str | None) -> SkillSource:
    """Works out what kind of source the user's text names."""
    local = Path(os.path.expanduser(text))  # noqa: PTH111 - never raises
    is_here = local.is_file() or any((local / name).exists() for name in (*FILE_NAMES, "skills"))
    if page := re.fullmatch(rf"(?:{re.escape(hub)}|{DEFAULT_URL})/([^/]+)/(?:skills/)?([^/]+)/?", text):
        text = f"@{page[1]}/{page[2]}"
    if git.GIT_URL.fullmatch(text) and not is_here:
        if re.match(r"https?://[^/]*@", text):
            raise ClawbusError(
                tr("That URL holds credentials, which would be saved. Use ssh or a git helper.")
            )
        url, _, ref = text.partition("#")
        if page := git.PAGE_OF_A_FOLDER.fullmatch(url):
            url, ref, path = page[1], page[2], path or unquote(page[3])
        location = str(local.resolve()) if local.exists() else url
        return SkillSource(kind="git", location=location, reference=version or ref or None, path=path)
    if not is_here and (reference := REFERENCE.fullmatch(text)):
        pinned = f"@{version}" if version and not reference["version"] else ""
        return SkillSource(kind="hub", location=hub, reference=text + pinned)
    local = local.resolve()
    return SkillSource(
        kind="local", location=str(local.parent if local.name in FILE_NAMES else local), path=path
    )


def fetch(source: SkillSource, environment: Mapping[str, str]) -> Package:
    """Fetches a skill into memory, and parses its SKILL.md."""
    version, slug = None, None
    name = PurePosixPath(source.path or source.location).name.removesuffix(".git").removesuffix(".zip")
    match source.kind:
        case "hub":
            if not (wanted := REFERENCE.fullmatch(source.reference or "")):
                raise ClawbusError(
                    tr(
                        "{reference!r} does not name a skill and a version on the hub.",
                        reference=source.reference,
                    )
                )
            hub = Hub(source.location, environment)
            found, archive = hub.download(wanted["slug"], wanted["owner"], wanted["version"])
            # With its owner, so that an update cannot come from someone else who has taken the name.
            source = source.model_copy(update={"reference": found.reference})
            contents, version, slug = from_zip(archive), found.version, found.slug
        case "git":
            contents, folder, version = git.fetch(source.location, source.reference, source.path, environment)
            source, name = source.model_copy(update={"path": folder}), PurePosixPath(folder).name or name
        case "local":
            contents = _from_this_machine(Path(source.location), source.path)
    try:
        manifest, body = parse(next(contents[file].data for file in FILE_NAMES if file in contents))
    except BrokenSkill as error:
        raise ClawbusError(
            tr("The skill from {source} is broken: {error}.", source=source, error=error)
        ) from None
    folder_name = re.sub(r"\W+", "-", slug or manifest.name or name).strip("-").lower()[:64]
    if not folder_name:
        raise ClawbusError(tr("The skill from {source} needs a name with a letter in it.", source=source))
    return Package(source, version, contents, manifest, body, folder_name)


def _from_this_machine(location: Path, path: str | None) -> Contents:
    if location.is_dir():
        return from_folder(location, path)
    if not location.is_file():
        raise ClawbusError(
            tr(
                "There is no folder {location}. Give a name on the hub, a git URL or a folder.",
                location=location,
            )
        )
    if location.stat().st_size > LARGEST:
        raise ClawbusError(tr(TOO_LARGE))
    return from_zip(location.read_bytes(), path)
