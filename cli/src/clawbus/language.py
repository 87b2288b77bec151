"""Finds the language in which the command line speaks: the config's, or else the locale's."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import LANGUAGES, use_language

MAY_NAME_ANOTHER_LANGUAGE = re.compile(rb"zh|\$include|language\W+\$\{")
"""A config without any of these is English, so it need not be parsed."""


def speak_home_language() -> None:
    """Has `tr` use the home's language, which is looked up when the first message needs it."""

    def look_up() -> str:
        # A fault in the config is itself worded by `tr`, which must not come back here.
        use_language(lambda: locale_language(os.environ))
        language = home_language(Home.from_environment())
        use_language(lambda: language)
        return language

    use_language(look_up)


def home_language(home: Home) -> str:
    """Reads `language` without building the config's models, so it works on a config that is not valid."""
    fallback = locale_language(os.environ)
    with suppress(OSError, ClawbusError):
        text = home.config_file.read_bytes()
        if fallback == "en" and not MAY_NAME_ANOTHER_LANGUAGE.search(text):
            return "en"
        from clawbus_common.config.loading import read_config, read_environment
        from clawbus_common.config.source import expand

        if isinstance(tree := read_config(home, []), dict):
            language = expand(tree.get("language", "en"), read_environment(home), {})
            return str(language) if language in LANGUAGES else fallback
    return fallback


def locale_language(environment: Mapping[str, str]) -> str:
    """Returns the language of the system's locale if Clawbus speaks it, or else English."""
    locale = environment.get("LC_ALL") or environment.get("LANG") or ""
    return next((language for language in LANGUAGES if locale.startswith(language)), "en")
