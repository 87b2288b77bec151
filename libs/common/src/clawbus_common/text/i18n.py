"""Translates what users read, through the gettext catalogue in `locale/`.

The English text is the message's id, and takes `{name}` placeholders. `scripts/messages` finds the calls of
`tr`, `trn`, `translate` and `translatable`, so their text must be a literal.
"""

import gettext
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Literal, get_args

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = get_args(Language)
DOMAIN = "clawbus"
LOCALE_FOLDER = Path(__file__).with_name("locale")

_home_language: Callable[[], str] = lambda: "en"  # noqa: E731
_override: ContextVar[str | None] = ContextVar("language", default=None)


def use_language(current: Callable[[], str]) -> None:
    """Sets how this process finds the home's language. It is asked for each message, as the config can change."""
    global _home_language
    _home_language = current


@contextmanager
def in_language(language: str) -> Iterator[None]:
    """Has `tr` and `trn` use this language within the block, as for text that a model will read."""
    token = _override.set(language)
    try:
        yield
    finally:
        _override.reset(token)


def overriding_language() -> str | None:
    """Returns the language that `in_language` has set here, if it has."""
    return _override.get()


def _current() -> str:
    return _override.get() or _home_language()


def tr(message: str, /, **values: object) -> str:
    """Returns a message in the home's language, with its placeholders filled."""
    return translate(_current(), message, **values)


def trn(singular: str, plural: str, count: int, /, **values: object) -> str:
    """Returns the form of a message that suits `count`, which also fills `{count}`."""
    return _catalogue(_current()).ngettext(singular, plural, count).format(count=count, **values)


def translate(language: str, message: str, /, **values: object) -> str:
    """Returns a message in the given language. Braces are placeholders only when there are values."""
    text = _catalogue(language).gettext(message) if message else ""
    return text.format(**values) if values else text


def translatable(message: str) -> str:
    """Marks a constant for the catalogue. Pass it to `tr` or `translate` where it is shown."""
    return message


@cache
def _catalogue(language: str) -> gettext.NullTranslations:
    if language == "en":
        return gettext.NullTranslations()
    return gettext.translation(DOMAIN, LOCALE_FOLDER, [language])
