"""Works out, from what a skill declares and from its examples, the narrowest grants that let it run."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from clawbus_common.config.live import LiveConfig
from clawbus_common.events.grants import Grant
from clawbus_runner.skill_installer.sources import Package
from clawbus_runner.skills.gates import entry_for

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
INSTALLER = re.compile(r"install|setup|bootstrap", re.IGNORECASE)
DOWNLOAD = re.compile(r"\|\s*(sudo|\w*sh|python[\d.]*)\b|\s(-[a-zA-Z]*[oO]|--output|--remote-name)\b|>")


def grants_for(package: Package, folder: Path, config: LiveConfig) -> list[Grant]:
    """Returns a grant for each program and script that the skill runs."""
    keys = tuple(keys_for(package, config))
    examples = list(_examples(package.body))
    prefixes = [*_programs(package, examples), *_scripts(package, folder, examples)]
    return [Grant(prefix=prefix, network=True, env=keys) for prefix in dict.fromkeys(prefixes)]


def keys_for(package: Package, config: LiveConfig) -> list[str]:
    """Returns the variables that the skill names, but never those that hold Clawbus's own credentials."""
    current, gates = config.current, package.manifest.gates
    bots = current.channels.telegram.bots.values()
    own = {current.gateway.auth.token, current.bus.token, *(bot.bot_token for bot in bots)} - {None}
    named = [*gates.requires.env, gates.primary_env or "", *entry_for(current, package.name, gates).env]
    return [
        name
        for name in dict.fromkeys(named)
        if NAME.fullmatch(name)
        and not name.startswith("CLAWBUS_")
        and config.environment.get(name) not in own
    ]


def _examples(body: str) -> Iterator[str]:
    for block, inline in CODE.findall(body):
        for line in (block or inline).replace("\\\n", " ").splitlines():
            yield line.strip().removeprefix("$ ")


def _programs(package: Package, examples: list[str]) -> Iterator[str]:
    needs = package.manifest.gates.requires
    for program in (*needs.bins, *needs.any_bins):
        if PROGRAM.fullmatch(program) and not (
            RUNS_ANYTHING.fullmatch(program) or program in NEEDS_NO_NETWORK
        ):
            yield program
    # Few skills declare curl. One that only downloads with it, as for an installer, is not offered it.
    if any(line.startswith("curl ") and not DOWNLOAD.search(line) for line in examples):
        yield "curl"


def _scripts(package: Package, folder: Path, examples: list[str]) -> Iterator[str]:
    """Yields each of the skill's own scripts, by its full path, started as the examples start it."""
    for line in examples:
        words = _first_words(line)
        for index, word in enumerate(words):
            script = _own_file(word, package)
            if not script or INSTALLER.search(PurePosixPath(script).name):
                continue
            launcher = " ".join(words[:index])
            if INTERPRETER.fullmatch(launcher) or (not launcher and package.contents[script].executable):
                # Most systems have only python3, whatever the example says.
                for start in [launcher, *(["python3"] if launcher == "python" else [])]:
                    yield shlex.join([*start.split(), str(folder / script)])


def _first_words(line: str) -> list[str]:
    lexer = shlex.shlex(line[:500], posix=True)
    lexer.whitespace_split = True
    words: list[str] = []
    with suppress(ValueError):  # A quote that goes on past the line.
        while len(words) < 3 and (word := lexer.get_token()):
            words.append(word)
    return words


def _own_file(word: str, package: Package) -> str | None:
    """Examples say {baseDir}/x, ./x, or wherever their author's copy was."""
    parts = PurePosixPath(word).parts
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((ending for ending in endings if ending in package.contents), None)
