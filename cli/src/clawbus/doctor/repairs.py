"""`doctor --fix`: repairs the config's shape, and closes files to other users."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from clawbus.doctor.config_rewrite import rewrite
from clawbus.doctor.files import too_open
from clawbus.doctor.findings import Finding
from clawbus.openclaw_import.shapes import to_our_shape
from clawbus.settings.presets import models_with_keys
from clawbus.settings.repair import repair_shapes
from clawbus_common.config.editing import editing
from clawbus_common.config.keys import SchemaNode, published
from clawbus_common.config.loading import InvalidConfig, load, read_config, read_environment
from clawbus_common.config.source import ConfigError, Key, dotted, parse, read_text
from clawbus_common.home import durable
from clawbus_common.home.files import Folders
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import DEFAULT_MODEL


@dataclass
class Repairs:
    """What `doctor --fix` did and failed to do, and where the files were saved first."""

    done: list[str] = field(default_factory=list)
    failures: list[Finding] = field(default_factory=list)
    backup: Path | None = None

    def back_up(self, home: Home, texts: Mapping[Path, str]) -> None:
        """Saves these files' old texts, unless this run has saved them already."""
        if not self.backup:
            (backups := home.root / "config-backups").mkdir(mode=0o700, exist_ok=True)
            (backups / ".gitignore").write_text("*\n")
            self.backup = Path(mkdtemp(prefix=f"{datetime.now().astimezone():%Y%m%d-%H%M%S}-", dir=backups))
        for file, text in texts.items():
            if not (copy := self.backup / file.relative_to(home.root)).exists():
                durable.make_folder(copy.parent)
                durable.write(copy, text)


def repair(home: Home) -> Repairs:
    """Repairs the config where no guess is needed, and closes private files to other users."""
    repairs = Repairs()
    try:
        if _lacks_braces(home):
            _add_braces(home, repairs)
        if can_repair(home):
            _repair_config(home, repairs)
        if _lacks_only_a_model(home):
            _choose_model(home, repairs)
    except (ConfigError, OSError) as error:
        repairs.failures.append(
            Finding("config", "error", tr("It could not be mended. {error}", error=error))
        )
    for path, mode, wanted in list(too_open(home)):
        try:
            path.chmod(wanted)
            repairs.done.append(
                tr(
                    "Changed the mode of {path} from {mode:o} to {wanted:o}.",
                    path=path,
                    mode=mode,
                    wanted=wanted,
                )
            )
        except OSError as error:
            repairs.failures.append(
                Finding(
                    "permissions",
                    "error",
                    tr("Cannot change {path}: {cause}.", path=path, cause=error.strerror),
                )
            )
    return repairs


def can_repair(home: Home) -> bool:
    """Says whether `repair` would change the config's shape."""
    with suppress(ConfigError):
        return bool(_repaired(read_config(home, [])))
    return _lacks_braces(home)


def _lacks_braces(home: Home) -> bool:
    """Says whether the config only lacks its outer braces, as when a guide's `"tools": { ... }` is saved by itself."""
    with suppress(ConfigError, ValueError, RecursionError):
        return bool(parse(f"{{{read_text(home.config_file)}\n}}"))
    return False


def _add_braces(home: Home, repairs: Repairs) -> None:
    repairs.back_up(home, {home.config_file: home.config_file.read_bytes().decode()})
    text, real = f"{{\n{read_text(home.config_file).rstrip()}\n}}\n", home.config_file.resolve()
    Folders(real.parent).update(real.name, lambda _: text.encode())
    repairs.done.append(tr("Put { and } around the config."))


def _repair_config(home: Home, repairs: Repairs) -> None:
    # What is repaired is kept even if other faults remain: the config did not load before either.
    with editing(home, checked=False) as edit:
        tree = deepcopy(edit.get(()))
        done = _repaired(tree)
        rewrite(edit, tree)
        repairs.back_up(home, {file: edit.original[file] for file in edit.changed})
    repairs.done += done


def _lacks_only_a_model(home: Home) -> bool:
    try:
        load(home)
    except ConfigError as error:
        return isinstance(error, InvalidConfig) and all(each.kind == "no_model" for each in error.problems)
    return False


def _choose_model(home: Home, repairs: Repairs) -> None:
    """Sets the default model to the one that a new home would get."""
    model = (*models_with_keys(read_environment(home)), f"local/{DEFAULT_MODEL}")[0]
    with editing(home) as edit:
        edit.set(("agents", "defaults", "model", "primary"), model)
        repairs.back_up(home, {file: edit.original[file] for file in edit.changed})
    repairs.done.append(tr("No model was set, so agents.defaults.model is now {model}.", model=model))


def _repaired(tree: Any) -> list[str]:
    if not isinstance(tree, dict):
        return []
    # Twice, since a key is known only in its right place, and moves only under its right name.
    return [
        *_respell(tree, published()),
        *to_our_shape(tree),
        *repair_shapes(tree),
        *_respell(tree, published()),
    ]


def _respell(data: Any, node: SchemaNode | None, key: Key = ()) -> Iterator[str]:
    """Corrects the spelling of keys, and yields what it did.

    Only case, - and _ are corrected. Any other likeness is a guess, and is left to the user.
    """
    if node and isinstance(data, list):
        for index, item in enumerate(data):
            yield from _respell(item, node.child(index), (*key, index))
    elif node and isinstance(data, dict):
        spellings = {name.lower(): name for name in node.members}
        for written in list(data):
            name = spellings.get(re.sub(r"[-_ ]", "", written).lower(), written)
            if name not in data:
                data[name] = data.pop(written)
                yield tr("Renamed {key} to {name}.", key=dotted((*key, written)), name=name)
            yield from _respell(data[name], node.child(name), (*key, name))
