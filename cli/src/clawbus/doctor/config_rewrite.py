"""Makes the config's files say what a tree says, with as few edits as it can, and loses no comment."""

from collections import Counter
from typing import Any

from clawbus_common.config.document import ConfigDocument
from clawbus_common.config.json5_positions import comments_in
from clawbus_common.config.json5_text import Style
from clawbus_common.config.source import Key

HEADING = "// These comments were in settings that have moved:"


def rewrite(document: ConfigDocument, tree: dict[str, Any]) -> None:
    """Edits the document until it holds `tree`. Comments of moved settings go to the end of their file."""
    before = dict(document.texts)
    _change(document, (), document.get(()), tree)
    for file, old in before.items():
        if (text := document.texts[file]) != old:
            lost = Counter(comments_in(old)) - Counter(comments_in(text))
            if lost:
                document.texts[file] = Style(text).newline.join(
                    [text.rstrip(), HEADING, *lost.elements(), ""]
                )


def _change(document: ConfigDocument, key: Key, old: Any, new: Any) -> None:
    if isinstance(old, dict) and isinstance(new, dict):
        _change_members(document, key, old, new)
    elif isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        for index, item in enumerate(old):
            _change(document, (*key, index), item, new[index])
        for item in new[len(old) :]:
            document.append(key, item)
    elif old != new:
        document.set(key, new)


def _change_members(document: ConfigDocument, key: Key, old: dict[str, Any], new: dict[str, Any]) -> None:
    gone = [name for name in old if name not in new]
    for name, value in new.items():
        if name in old:
            _change(document, (*key, name), old[name], value)
        elif former := next(
            (each for each in gone if old[each] == value or each.lower() == name.lower()), None
        ):
            gone.remove(former)
            document.rename((*key, former), name)
            _change(document, (*key, name), old[former], value)
        else:
            document.set((*key, name), value)
    for name in gone:
        document.remove((*key, name))
