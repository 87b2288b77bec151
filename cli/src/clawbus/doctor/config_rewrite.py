"""Makes the config's files say what a tree says, with as few edits as it can, and loses no comment."""

from collections import Counter
from typing import Any

from clawbus_common.config.document import ConfigDocument
from clawbus_common.config.json5_positions import comments_in
from clawbus_common.config.json5_text import Style
from clawbus_common.config.source import Key

HEADING = "// These comments were in settings that have moved:"


def rewrite(draft: ConfigDocument, tree: dict[str, Any]) -> None:
    before = dict(draft.texts)
    _change(draft, (), draft.get(()), tree)
    for file, old in before.items():
        if (text := draft.texts[file]) != old:
            lost = Counter(comments_in(old)) - Counter(comments_in(text))
            if lost:
                draft.texts[file] = Style(text).newline.join([text.rstrip(), HEADING, *lost.elements(), ""])


def _change(draft: ConfigDocument, key: Key, old: Any, new: Any) -> None:
    if isinstance(old, dict) and isinstance(new, dict):
        _change_members(draft, key, old, new)
    elif isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        for index, item in enumerate(old):
            _change(draft, (*key, index), item, new[index])
        for item in new[len(old) :]:
            draft.append(key, item)
    elif old != new:
        draft.set(key, new)


def _change_members(draft: ConfigDocument, key: Key, old: dict[str, Any], new: dict[str, Any]) -> None:
    gone = [name for name in old if name not in new]
    for name, value in new.items():
        if name in old:
            _change(draft, (*key, name), old[name], value)
        elif former := next(
            (each for each in gone if old[each] == value or each.lower() == name.lower()), None
        ):
            gone.remove(former)
            draft.rename((*key, former), name)
            _change(draft, (*key, name), old[former], value)
        else:
            draft.set((*key, name), value)
    for name in gone:
        draft.remove((*key, name))
