"""Reads the config's files into plain data: JSON5, `$include` and `${ENV}`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import json5

from clawbus_common.config.json5_positions import keys_in, line_at
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

LARGEST_FILE = 2 * 1024 * 1024
DEEPEST_INCLUDE = 10
VARIABLE = re.compile(r"\$(\$?)\{([A-Z_][A-Z0-9_]*)\}")

Key = tuple[str | int, ...]


FaultKind = Literal["unknown_key", "missing_key", "unset_variable", "no_model", "open_policy", "other"]


class ConfigError(ClawbusError):
    """The config cannot be read, is not valid, or cannot be changed as asked."""


class ConfigFault(NamedTuple):
    """One thing that is wrong with a config. Code that repairs it goes by `kind`."""

    key: Key
    message: str
    kind: FaultKind = "other"


def dotted(key: Key) -> str:
    """Writes a key as `clawbus config get` takes it, such as `agents.list[0].id`."""
    return "".join(
        f"[{json.dumps(part, ensure_ascii=False)}]" if isinstance(part, int) or "." in part else f".{part}"
        for part in key
    ).lstrip(".")


def read_text(path: Path) -> str:
    """Reads a small UTF-8 file, or raises `ConfigError`."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ConfigError(tr("{path} is larger than 2 MB.", path=path))
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(tr("{path} is not UTF-8 text. Save it as UTF-8.", path=path)) from None
    except OSError as error:
        raise ConfigError(tr("Cannot read {path}: {cause}.", path=path, cause=error.strerror)) from None


def read_tree(path: Path, files: list[Path], parents: tuple[Path, ...] = ()) -> Any:
    """Adds each file that it tries to `files`, so that the caller can watch them."""
    files.append(path)
    text = read_text(path)
    try:
        return _with_includes(_parsed(path, text), files, (*parents, path), ())
    except RecursionError:
        raise ConfigError(tr("{path} is not valid JSON5: it is nested too deeply.", path=path)) from None


def parse(text: str) -> Any:
    """Parses JSON5. Raises `ValueError`."""
    try:
        # Hundreds of times faster, where the text is plain JSON.
        return json.loads(text)
    except ValueError:
        # The round trip joins an emoji that is written as two \u escapes.
        return json.loads(json.dumps(json5.loads(text)))


def _parsed(path: Path, text: str) -> Any:
    try:
        data = parse(text)
    except ValueError as error:
        cause = str(error).replace("<string>:", "line ")
        raise ConfigError(
            tr(
                "{path} is not valid JSON5: {cause}. {fix}",
                path=path,
                cause=cause,
                fix=_syntax_fix(text, cause),
            )
        ) from None
    seen: dict[Key, int] = {}
    for key, position in keys_in(text):
        if seen.setdefault(key, position) != position:
            raise ConfigError(
                tr(
                    '{path}:{line}: Duplicate key "{key}". Merge it into the one on line {first_line}.',
                    path=path,
                    line=line_at(text, position),
                    key=dotted(key),
                    first_line=line_at(text, seen[key]),
                )
            )
    return data


def _syntax_fix(text: str, cause: str) -> str:
    if not text.strip():
        return tr("Write { } in it, or delete it and run `clawbus init`.")
    if re.match(r"""\s*["']?[\w$]+["']?\s*:""", text):
        return tr("Put { before it and } after it.")
    if re.search("[“”‘’，：｛｝［］【】]", cause):
        return tr('That is a full-width or curly mark. Type a plain one: " , : { } [ ]')
    if "end of input" in cause:
        return tr("Close each {, [ and quote.")
    if '"`"' in cause:
        return tr("Remove the backticks that were copied with it.")
    if '"#"' in cause:
        return tr("Start a comment with //.")
    return tr("Look just before it for a missing comma, quote or bracket, or a \\ that should be \\\\.")


def _with_includes(data: Any, files: list[Path], chain: tuple[Path, ...], at: Key) -> Any:
    if isinstance(data, list):
        return [_with_includes(item, files, chain, (*at, index)) for index, item in enumerate(data)]
    if not isinstance(data, dict):
        return data
    own = {
        key: _with_includes(value, files, chain, (*at, key))
        for key, value in data.items()
        if key != "$include"
    }
    if "$include" not in data:
        return own
    names = data["$include"] if isinstance(data["$include"], list) else [data["$include"]]
    merged: Any = {}
    for name in names:
        try:
            path = _included_path(name, chain, files)
        except ValueError as error:
            text = read_text(chain[-1])
            line = line_at(text, dict(keys_in(text)).get((*at, "$include"), 0))
            raise ConfigError(f"{chain[-1]}:{line}: {error}.") from None
        merged = _merge(merged, read_tree(path, files, chain))
    return _merge(merged, own) if own else merged


def _included_path(name: Any, chain: tuple[Path, ...], files: list[Path]) -> Path:
    if not isinstance(name, str):
        raise ValueError(tr("$include takes a path or a list of paths"))
    path = (chain[-1].parent / name).resolve()
    if not path.is_relative_to(chain[0].parent):
        raise ValueError(tr("$include {name!r} leaves the config's folder. Move the file into it", name=name))
    if path in chain:
        raise ValueError(tr("$include {name!r} includes itself", name=name))
    if len(chain) > DEEPEST_INCLUDE:
        raise ValueError(
            tr("$include is nested more than {deepest_include} deep", deepest_include=DEEPEST_INCLUDE)
        )
    if not path.exists():
        files.append(path)
        raise ValueError(tr("$include {path}: No such file. Make it, or correct the path", path=path))
    return path


def _merge(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merge(earlier.get(key), value) for key, value in later.items()}
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + later
    return later


def expand(data: Any, environment: Mapping[str, str], unset: dict[Key, str], key: Key = ()) -> Any:
    """Fills in variables, and notes in `unset` the keys whose variable has no value."""

    def value_of(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if not environment.get(match[2]):
            unset[key] = match[2]
        return environment.get(match[2]) or match[0]

    match data:
        case str():
            return VARIABLE.sub(value_of, data)
        case list():
            return [expand(item, environment, unset, (*key, index)) for index, item in enumerate(data)]
        case dict():
            return {name: expand(item, environment, unset, (*key, name)) for name, item in data.items()}
    return data
