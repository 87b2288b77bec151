"""The config's files in memory, changed by the keys of the one tree that `$include` makes of them."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from clawbus_common.config import json5_text
from clawbus_common.config.json5_positions import keys_in, line_at
from clawbus_common.config.source import ConfigError, Key, dotted, parse, read_tree
from clawbus_common.text.i18n import tr

INCLUDE = "$include"


class Location(NamedTuple):
    """A key within one of the config's files."""

    file: Path
    key: Key

    def child(self, part: str | int) -> "Location":
        return Location(self.file, (*self.key, part))


class ConfigDocument:
    """The text of the config and its included files. A change keeps all comments and layout, and writes nothing to
    disk.
    """

    def __init__(self, config_file: Path) -> None:
        files: list[Path] = []
        read_tree(config_file, files)
        self._root = Location(config_file, ())
        self._uses = Counter(files)
        self.original = {file: file.read_bytes().decode() for file in files}
        self.texts = dict(self.original)
        self._data: dict[Path, Any] = {}
        self._positions: dict[Path, dict[Key, int]] = {}

    def locate(self, key: Key) -> tuple[Path, int]:
        """Returns the file and line of a key or, if it is not written, of the nearest one above it."""
        location, layers = self._root, self._layers(())
        for part in key:
            if not (slots := self._slots(layers, part)):
                # What an included file lacks is to be added there.
                location = layers[-1] if layers else location
                break
            location, layers = slots[-1], self._followed(slots)
        text = self.texts[location.file]
        if location.file not in self._positions:
            self._positions[location.file] = dict(keys_in(text))
        return location.file, line_at(text, self._positions[location.file].get(location.key, 0))

    def get(self, key: Key) -> Any:
        """Returns the value as written, with its `${VAR}` references, or None."""
        return self._merged(self._layers(key))

    def set(self, key: Key, value: Any) -> None:
        """Sets a key in the file that holds it, and adds any missing objects above it."""
        if layers := self._layers(key):
            self._write(layers[-1], json5_text.replace, value)
            # Objects and lists from earlier files would be merged into the new value.
            for earlier in reversed(self._layers(key)[:-1]):
                self._write(earlier, json5_text.replace, type(value)())
            return
        parents, name = self._layers(key[:-1]), key[-1]
        parent = self._raw(parents[-1]) if parents else None
        if isinstance(name, int):
            raise ConfigError(tr("The config has no {key}.", key=dotted(key)))
        if parent is None:
            self.set(key[:-1], {name: value})
        elif isinstance(parent, dict):
            self._write(parents[-1], json5_text.add, name, value)
        else:
            raise ConfigError(
                tr(
                    "Cannot set {key}, because {other_key} is not an object.",
                    key=dotted(key),
                    other_key=dotted(key[:-1]),
                )
            )

    def append(self, key: Key, value: Any) -> bool:
        """Makes the list if need be. False if an equal item was there."""
        items = self.get(key)
        if items is None:
            self.set(key, [value])
        elif not isinstance(items, list):
            raise ConfigError(tr("Cannot add to {key}, because it is not a list.", key=dotted(key)))
        elif value in items:
            return False
        else:
            self._write(self._layers(key)[-1], json5_text.add, None, value)
        return True

    def remove(self, key: Key) -> bool:
        """Removes a key from every file that has it. False if there was nothing to remove."""
        slots = self._slots(self._layers(key[:-1]), key[-1])
        for slot in slots:
            self._write(slot, json5_text.remove)
        return bool(slots)

    def rename(self, key: Key, name: str) -> None:
        for slot in self._slots(self._layers(key[:-1]), key[-1]):
            self._write(slot, json5_text.rename, name)

    def _write(self, location: Location, change: Any, *arguments: Any) -> None:
        if self._uses[location.file] > 1:
            raise ConfigError(
                tr(
                    "{file} is included in several places, and a change would hold for all of "
                    "them. Edit it by hand, or give each place its own file.",
                    file=location.file,
                )
            )
        self.texts[location.file] = change(self.texts[location.file], location.key, *arguments)
        self._data.pop(location.file, None)
        self._positions.pop(location.file, None)

    def _layers(self, key: Key) -> list[Location]:
        """Returns the locations whose values merge into the one at `key`, the strongest last."""
        layers = self._followed([self._root])
        for part in key:
            layers = self._followed(self._slots(layers, part))
        return layers

    def _slots(self, layers: list[Location], part: str | int) -> list[Location]:
        if isinstance(part, int):
            return self._elements(layers)[part : part + 1] if part >= 0 else []
        return [
            location.child(part)
            for location in layers
            if isinstance(raw := self._raw(location), dict) and part in raw and part != INCLUDE
        ]

    def _elements(self, layers: list[Location]) -> list[Location]:
        lists = [(location, raw) for location in layers if isinstance(raw := self._raw(location), list)]
        return [location.child(index) for location, raw in lists for index in range(len(raw))]

    def _followed(self, slots: list[Location]) -> list[Location]:
        layers: list[Location] = []
        for slot in slots:
            raw = self._raw(slot)
            found = [slot]
            if isinstance(raw, dict) and (names := raw.get(INCLUDE)):
                files = [slot.file.parent / name for name in (names if isinstance(names, list) else [names])]
                found = self._followed([Location(file.resolve(), ()) for file in files])
                if len(raw) > 1:
                    found = self._over(found, [slot])
            layers = self._over(layers, found)
        return layers

    def _over(self, earlier: list[Location], later: list[Location]) -> list[Location]:
        """Lays later values over earlier ones.

        Two objects merge, and so do two lists. Any other value replaces what came before.
        """
        kinds = {type(self._raw(location)) for location in earlier + later}
        return earlier + later if kinds in ({dict}, {list}) else later

    def _merged(self, layers: list[Location]) -> Any:
        match self._raw(layers[-1]) if layers else None:
            case dict():
                names = dict.fromkeys(name for location in layers for name in self._raw(location))
                names.pop(INCLUDE, None)
                return {name: self._merged(self._followed(self._slots(layers, name))) for name in names}
            case list():
                return [self._merged(self._followed([element])) for element in self._elements(layers)]
            case scalar:
                return scalar

    def _raw(self, location: Location) -> Any:
        if location.file not in self.texts:
            raise ConfigError(tr("Add the $include of {file} by hand.", file=location.file))
        if location.file not in self._data:
            self._data[location.file] = parse(self.texts[location.file].removeprefix("\ufeff"))
        value = self._data[location.file]
        for part in location.key:
            value = value[part]
        return value
