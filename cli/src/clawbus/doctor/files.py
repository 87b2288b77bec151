"""Checks the home's files: who can read them, and whether Clawbus can."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream

from clawbus.doctor.findings import Finding, warnings_or_ok
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import read_config, secrets_in
from clawbus_common.config.source import ConfigError, read_text
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import workspace_problems

ALL_BY_OTHERS, WRITING_BY_OTHERS = 0o077, 0o022


def too_open(home: Home) -> Iterator[tuple[Path, int, int]]:
    """Yields each path that other users have too many rights to, with its mode and the one that it should have."""
    read, has_secrets = list[Path](), True
    with suppress(ConfigError):
        has_secrets = any(secrets_in(read_config(home, read)))
    unwanted = dict.fromkeys(read, ALL_BY_OTHERS if has_secrets else WRITING_BY_OTHERS)
    private = (home.root, home.env_file, home.run, home.bus_token_file, home.log)
    for path, rights in (dict.fromkeys(private, ALL_BY_OTHERS) | unwanted).items():
        if path.exists() and (mode := stat.S_IMODE(path.stat().st_mode)) & rights:
            yield path, mode, mode & ~rights


def check_permissions(home: Home) -> Iterator[Finding]:
    """Checks that the user can write in the home, and that others cannot read its secrets."""
    if not home.root.exists():
        return
    for path in (home.root, home.run, home.log, home.projections):
        if path.exists() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            yield Finding(
                "permissions",
                "error",
                tr("You cannot write in {path}. Check its owner and its mode.", path=path),
            )
    warnings = (
        tr(
            "{path} is open to other users (mode {mode:o}). `clawbus doctor --fix` sets {wanted:o}.",
            path=path,
            mode=mode,
            wanted=wanted,
        )
        for path, mode, wanted in too_open(home)
    )
    yield from warnings_or_ok("permissions", warnings, tr("Other users cannot read the secrets or the log."))


def check_env_file(home: Home) -> Iterator[Finding]:
    """Warns of lines in `.env` that set nothing, or whose value has curly quotes."""
    text = ""
    with suppress(ConfigError):  # The config's own check names that.
        text = read_text(home.env_file)
    for entry in parse_stream(io.StringIO(text)):
        written = entry.original.string
        line = entry.original.line + written[: len(written) - len(written.lstrip())].count("\n")
        if entry.error or (entry.key and (entry.value is None or not entry.key.isascii())):
            yield Finding(
                "config", "warning", tr(".env:{line}: it is not NAME=value, so it sets nothing.", line=line)
            )
        elif (entry.value or "").startswith(("“", "‘", "”")):
            yield Finding(
                "config",
                "warning",
                tr(
                    ".env:{line}: the curly quotes count as part of {key}. Remove them.",
                    line=line,
                    key=entry.key,
                ),
            )


def check_workspaces(config: LiveConfig) -> list[Finding]:
    """Checks that each agent's workspace and skills can be used."""
    errors, warnings = workspace_problems(config)
    findings = [Finding("workspaces", "error", each) for each in errors]
    if warnings or not errors:
        findings += warnings_or_ok("workspaces", warnings, tr("The workspaces and their skills can be read."))
    return findings
