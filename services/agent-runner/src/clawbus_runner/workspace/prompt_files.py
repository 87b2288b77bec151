"""An agent's workspace: making what is missing from it, and reading the files that go into its prompt."""

import codecs
import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path

from cachetools import LRUCache

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.errors import ClawbusError
from clawbus_common.home import durable
from clawbus_common.home.files import FileMissing, FileRefused, Folders
from clawbus_common.home.paths import Home
from clawbus_common.home.stamps import Stamp
from clawbus_common.text.i18n import LANGUAGES, tr, translatable
from clawbus_runner.workspace.record import PROMPT_FILES, WorkspaceRecord, has_prompt_files, predates_record

AGENT_FILES = ("AGENTS.md", "SOUL.md", "IDENTITY.md")
"""The files that every audience gets from the agent's workspace. The others tell of the owner."""

LARGEST_FILE = 1024 * 1024
NOT_UTF8 = translatable("{name} is not UTF-8 text. Save it as UTF-8.")
FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
LEADING_COMMENT = re.compile(r"\A\s*<!--.*?-->", re.DOTALL)


@dataclass(frozen=True)
class WorkspaceFile:
    """A prompt file, such as AGENTS.md, without its leading comment. One that is missing has no body."""

    name: str
    body: str = ""
    front_matter: str = ""
    problem: str | None = None
    """Why some or all of it could not be read."""

    @property
    def is_template(self) -> bool:
        return any(
            self == _parse(self.name, _templates(language).get(self.name, "")) for language in LANGUAGES
        )


Stamps = list[Stamp | None]
_KNOWN: LRUCache[tuple[Path, str], tuple[Stamps, WorkspaceFile]] = LRUCache(
    8 * LARGEST_FILE, lambda known: 1000 + len(known[1].body) + len(known[1].front_matter)
)


def prepare_workspace(config: Config, home: Home, agent: Agent) -> None:
    """Makes what is missing, unless the whole workspace has vanished, or may have: templates would hide that."""
    record = WorkspaceRecord(config, home, agent)
    is_doubtful = predates_record(home) and not (record.is_known or has_prompt_files(record.path))
    if is_doubtful and record.path == home.root / "workspace" and home.projections.exists():
        # Every start has made this one, so the log need not be asked.
        record.note(had_files=not config.agents.defaults.skip_bootstrap)
    if not (is_doubtful or record.has_vanished):
        make_workspace(config, home, agent)


def make_workspace(config: Config, home: Home, agent: Agent) -> None:
    """Makes the workspace folder and its missing files. It overwrites nothing."""
    workspace = config.workspace(home, agent)
    try:
        durable.make_folder(workspace)
        present = {path.name.upper() for path in workspace.iterdir()}
        wanted = {} if config.agents.defaults.skip_bootstrap else _templates(config.language)
        is_new = not present & {name.upper() for name in PROMPT_FILES}
        for name, text in wanted.items():
            if name.upper() not in present and (is_new or name != "BOOTSTRAP.md"):
                durable.create(workspace / name, text)
    except OSError as error:
        raise ClawbusError(
            tr("Cannot set up the workspace {folder}: {cause}.", folder=workspace, cause=error.strerror)
        ) from None
    WorkspaceRecord(config, home, agent).note(had_files=has_prompt_files(workspace))


def read_memories(folders: Folders) -> list[WorkspaceFile]:
    """Reads MEMORY.md and memory.md. On a disk that ignores case, or through a link, they are one."""
    first, second = read_file(folders, "MEMORY.md"), read_file(folders, "memory.md")
    return [first] if second.body == first.body or second.name == first.name else [first, second]


def read_file(folders: Folders, name: str) -> WorkspaceFile:
    """Reads a prompt file. Each turn asks for every file, so one that has not changed is not read again."""
    key, stamps = (folders.workspace, name), _stamps(folders.workspace, name)
    if (known := _KNOWN.get(key)) and known[0] == stamps:
        return known[1]
    _KNOWN.pop(key, None)
    try:
        file = _read(folders, name)
    except FileRefused as error:
        return WorkspaceFile(name, f"[Not loaded: {error}]", problem=str(error))
    if stamps and not file.problem:
        _KNOWN[key] = stamps, file
    return file


def _stamps(workspace: Path, name: str) -> Stamps | None:
    """Returns the stamps of a name's two spellings, or None if a change might not show in them."""
    stamps: Stamps = []
    for spelling in (name, name.lower()):
        try:
            status = os.lstat(f"{workspace}/{spelling}")
        except FileNotFoundError:
            stamps.append(None)
            continue
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode) or not (stamp := Stamp.of(status)).is_settled():
            return None
        stamps.append(stamp)
    return stamps


def _read(folders: Folders, name: str) -> WorkspaceFile:
    for spelling in (name, name.lower()):
        try:
            data = folders.read(spelling, LARGEST_FILE)
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(data, len(data) < LARGEST_FILE)
        except UnicodeDecodeError:
            return _damaged(_parse(spelling, data.decode("utf-8-sig", errors="replace")))
        except FileMissing:
            continue
        if (file := _parse(spelling, text)).body or file.front_matter or name != "MEMORY.md":
            return file
    return WorkspaceFile(name)


def _damaged(file: WorkspaceFile) -> WorkspaceFile:
    """Marks a file that is not valid UTF-8. What can be read stays: one bad byte must not cost a whole memory."""
    problem = tr(NOT_UTF8, name=file.name)
    # Going on without its lists would hand out tools that were to be withheld.
    if file.name.upper() == "TOOLS.MD" and "\0" in file.body:
        raise ClawbusError(problem)
    remark = f"[Parts of this are unreadable. Tell the user: {NOT_UTF8.format(name=file.name)}]"
    return replace(file, body=f"{remark}\n{file.body}", problem=problem)


def claim_bootstrap(
    home: Home, agent: Agent, bootstrap: WorkspaceFile, conversation: str, claims: bool
) -> bool:
    """Says whether BOOTSTRAP.md is for this conversation: it belongs to the first one that claims it."""
    marker = home.root / "state" / f"bootstrap-{agent.id}-{sha256(bootstrap.body.encode()).hexdigest()[:16]}"
    with suppress(FileNotFoundError):
        return marker.read_text(encoding="utf-8") == conversation
    if claims:
        durable.make_folder(marker.parent)
        durable.write(marker, conversation)
    return True


def _parse(name: str, text: str) -> WorkspaceFile:
    text = re.sub(r"\r\n?", "\n", text)
    front = FRONT_MATTER.match(text)
    # Elsewhere, text between two rules is part of what the user wrote.
    if front and name.upper() == "TOOLS.MD":
        return WorkspaceFile(name, LEADING_COMMENT.sub("", text[front.end() :]).strip(), front[1])
    return WorkspaceFile(name, LEADING_COMMENT.sub("", text).strip())


@cache
def _templates(language: str) -> dict[str, str]:
    folder = Path(__file__).with_name("templates") / language
    return {name: folder.joinpath(name).read_text(encoding="utf-8") for name in PROMPT_FILES}
