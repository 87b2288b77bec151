"""Works out which keys and hosts a skill's commands need, from what it declares, its examples and its scripts."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from clawbus_common.config.schema import Config
from clawbus_common.errors import ClawbusError
from clawbus_common.home.files import Folders
from clawbus_runner.skills.gates import entry_for, is_installed
from clawbus_runner.skills.manifest import LARGEST_FILE, Gates

CODE = re.compile(r"^[ \t]*(?:```|~~~)[^\n]*\n(.*?)^[ \t]*(?:```|~~~)|`([^`\n]+)`", re.DOTALL | re.MULTILINE)
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
PROGRAM = re.compile(r"\w[\w.+-]*", re.ASCII)
INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|bun|deno( run)?|ruby|perl|php|uv run|npx tsx")
# A grant for one of these alone would be a grant for any program at all.
RUNS_ANYTHING = re.compile(
    r"(ba|z|da|k|fi)?sh|pwsh|python[\d.]*|node|bunx?|deno|ruby|perl|php|lua|java|go|cargo|make|awk|sed|find"
    r"|env|sudo|xargs|timeout|nohup|tmux|screen|ssh|git|docker|podman|osascript"
    r"|uvx?|pip[\d.]*|pipx|conda|np[mx]|pnpm|yarn|brew|apt(-get)?|gem"
)
NEEDS_NO_NETWORK = {"jq", "yq", "rg", "grep", "cat", "base64", "bc", "tar", "zip", "unzip", "sqlite3"}
PROGRAMS_HOSTS = {"gh": ("github.com", "*.github.com", "*.githubusercontent.com")}
INSTALLER = re.compile(r"install|setup|bootstrap", re.IGNORECASE)
DOWNLOAD = re.compile(r"\|\s*(sudo|\w*sh|python[\d.]*)\b|\s(-[a-zA-Z]*[oO]|--output|--remote-name)\b|>")
SECRET = re.compile(r"\b[A-Z][A-Z0-9_]{0,60}(?:KEY|TOKEN|SECRET|PASSWORD)\b", re.ASCII)
_HOST = r"([a-z0-9-]+(?:\.[a-z0-9-]+)*(?::\d+)?)"
URL = re.compile(rf"https?://{_HOST}(?![\w${{<:-]|\.[\w${{<])", re.ASCII)
BARE_URL = re.compile(rf"""[\s"'](?=[a-z0-9-]+\.){_HOST}/""", re.ASCII)
COMMENT = re.compile(r"^\s*(?:#|//|\*).*", re.MULTILINE)
ASSIGNMENT = re.compile(r"(?:export )?\w+=\S+")
IN_PROSE = re.compile(
    rf"\bcurl\b.*|\bgh [a-z].*|\b(?:{INTERPRETER.pattern}) \S+\.[a-z]+|[\w~./-]*/[\w-]+\.(?:sh|py|m?js)\b",
    re.ASCII,
)
XML_NAMESPACES = "www.w3.org"
LONGEST_EXAMPLE = 4000
MOST_HOSTS = 12


class Command(NamedTuple):
    """A way in which a skill starts a program."""

    prefix: str
    hosts: tuple[str, ...] = ()
    """Empty if they cannot be told."""
    is_script: bool = False


@dataclass(frozen=True)
class Needs:
    """What a skill's or a job's commands need beyond their confinement."""

    keys: tuple[str, ...] = ()
    """The names of variables."""
    commands: tuple[Command, ...] = ()

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(host for command in self.commands for host in command.hosts))

    @property
    def is_certain(self) -> bool:
        """Whether it surely fails without a grant. A program that names no key and no host may need nothing."""
        return bool(self.keys or self.hosts)


def skill_needs(
    name: str, gates: Gates, body: str, folder: Path, config: Config, environment: Mapping[str, str]
) -> Needs:
    """Returns what a skill in this folder needs."""
    entry, required = entry_for(config, name, gates), gates.requires
    declared = [*required.env, gates.primary_env or "", *entry.env]
    present = [program for program in required.any_bins if is_installed(program, environment)]
    programs = [
        program
        for program in (*required.bins, *(present or required.any_bins))
        if PROGRAM.fullmatch(program)
        and not (RUNS_ANYTHING.fullmatch(program) or program in NEEDS_NO_NETWORK)
    ]
    examples = list(_examples(body))
    scripts = {
        # Most systems have only python3, whatever the example says.
        shlex.join([*start.split(), str(folder / script)]): source
        for launcher, _, script, source in _scripts(examples, folder)
        for start in [launcher, *(["python3"] if launcher == "python" else [])]
    }
    return _needs(examples, programs, scripts, declared, config, {**entry.env, **environment})


def job_needs(text: str, workspace: Path, config: Config, environment: Mapping[str, str]) -> Needs:
    """Returns what the commands in a job's message need. They often stand in its sentences, unmarked."""
    examples = [*_examples(text), *(found[0] for found in IN_PROSE.finditer(text[:LONGEST_EXAMPLE]))]
    if URL.search(text) and SECRET.search(text):
        # `web_fetch` has no key to send, so the model will call the API itself.
        examples.append(f"curl {text[:LONGEST_EXAMPLE]}")
    programs = [
        program for program in PROGRAMS_HOSTS if any(line.startswith(f"{program} ") for line in examples)
    ]
    scripts = {
        shlex.join([*launcher.split(), written]): source
        for launcher, written, _, source in _scripts(examples, workspace)
    }
    return _needs(examples, programs, scripts, [], config, environment)


def _needs(
    examples: list[str],
    programs: list[str],
    scripts: Mapping[str, str],
    declared: list[str],
    config: Config,
    variables: Mapping[str, str],
) -> Needs:
    sources = [COMMENT.sub("", source) for source in dict.fromkeys(scripts.values())]
    # Few skills declare curl. One that only downloads with it, as for an installer, does not need it.
    calls = [
        line
        for line in examples
        if line.startswith("curl ") and (SECRET.search(line) or not DOWNLOAD.search(line))
    ]
    used = (name for text in (*calls, *sources) for name in SECRET.findall(text) if name in variables)
    keys = tuple(_grantable([*declared, *used], config, variables))
    # An API's address may be a setting, or stand on a line before the call.
    addresses = [*(variables.get(key, "") for key in keys), *filter(ASSIGNMENT.fullmatch, examples)]
    named = (
        host
        for text in (*calls, *sources, *addresses)
        for host in URL.findall(text)
        if host != XML_NAMESPACES
    )
    bare = (host for line in calls if "://" not in line for host in BARE_URL.findall(line))
    hosts = tuple(dict.fromkeys([*named, *bare]))[:MOST_HOSTS]
    commands = [
        Command(program, hosts if program == "curl" else PROGRAMS_HOSTS.get(program, ()))
        for program in dict.fromkeys([*programs, *(["curl"] if calls else [])])
    ]
    return Needs(keys, (*commands, *(Command(prefix, hosts, is_script=True) for prefix in scripts)))


def _grantable(names: Iterable[str], config: Config, variables: Mapping[str, str]) -> Iterator[str]:
    """Yields the variables' names, but never those that hold Clawbus's own credentials."""
    bots = config.channels.telegram.bots.values()
    own = {config.gateway.auth.token, config.bus.token, *(bot.bot_token for bot in bots)} - {None}
    for name in dict.fromkeys(names):
        if NAME.fullmatch(name) and not name.startswith("CLAWBUS_") and variables.get(name) not in own:
            yield name


def _examples(body: str) -> Iterator[str]:
    for block, inline in CODE.findall(body):
        for line in (block or inline).replace("\\\n", " ").splitlines():
            yield line.strip().removeprefix("$ ")[:LONGEST_EXAMPLE]


def _scripts(examples: list[str], folder: Path) -> Iterator[tuple[str, str, str, str]]:
    """Yields each script of the folder that an example starts: the launcher, its path as written and in the folder,
    and its text.
    """
    for words in dict.fromkeys(map(_first_words, examples)):
        for index, word in enumerate(words):
            launcher = " ".join(words[:index])
            if (launcher and not INTERPRETER.fullmatch(launcher)) or INSTALLER.search(
                PurePosixPath(word).name
            ):
                continue
            if found := _own_file(word, folder):
                script, source = found
                if launcher or source.startswith("#!"):
                    yield launcher, word, script, source


def _first_words(line: str) -> tuple[str, ...]:
    lexer = shlex.shlex(line[:500], posix=True)
    lexer.whitespace_split = True
    words: list[str] = []
    with suppress(ValueError):  # A quote that goes on past the line.
        while len(words) < 3 and (word := lexer.get_token()):
            words.append(word)
    return tuple(words)


def _own_file(word: str, folder: Path) -> tuple[str, str] | None:
    """Finds a file and its text. Examples say {baseDir}/x, ./x, or wherever their author's copy was."""
    parts = PurePosixPath(word).parts[-6:] if "." in word or "/" in word else ()
    for start in range(len(parts)):
        if parts[start] not in ("/", "~") and ".." not in parts[start:]:
            with suppress(ClawbusError, OSError, ValueError):
                ending = "/".join(parts[start:])
                return ending, Folders(folder).read(ending, LARGEST_FILE).decode(errors="replace")
    return None
