"""The config as it is on disk now, or else the last good one."""

import logging
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from clawbus_common.config.loading import Loaded, load
from clawbus_common.config.ownership import lapse_warnings, pin_file, pin_owner
from clawbus_common.config.schema import Config
from clawbus_common.config.source import ConfigError
from clawbus_common.home.paths import Home
from clawbus_common.home.stamps import Stamp, stamp_of
from clawbus_common.text.redaction import Redactor

logger = logging.getLogger(__name__)


class LiveConfig:
    """A home's config, reloaded whenever one of its files changes. A broken change leaves the last good one in use."""

    def __init__(self, home: Home, *, pins_owner: bool = True) -> None:
        """Raises `ConfigError` unless the config is good to begin with. Of the services, only the router pins."""
        self.home = home
        self._pins_owner = pins_owner
        self.problem: str | None = None
        """Why the files on disk are not the config in use."""
        self._secrets: set[str] = set()
        self._reloading_threads: set[int] = set()
        self._load()

    @property
    def current(self) -> Config:
        """The config, which is read again first if one of its files has changed."""
        if (changed := _stamps(self._files) != self._stamps) or self._in_doubt:
            # Wording a fault asks for the language, and so comes back here.
            if (thread := threading.get_ident()) in self._reloading_threads:
                return self._loaded.config
            self._reloading_threads.add(thread)
            try:
                self._reload(changed)
            finally:
                self._reloading_threads.discard(thread)
        return self._loaded.config

    @property
    def environment(self) -> Mapping[str, str]:
        return self._loaded.environment

    @property
    def files(self) -> tuple[Path, ...]:
        """Those that the config was read from, with the ones that it includes or takes a token from."""
        return tuple(self._files)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._loaded.warnings

    @property
    def bus_token(self) -> str | None:
        file = self.home.bus_token_file
        return file.read_text().strip() if file.exists() else None

    def _reload(self, changed: bool) -> None:
        before = self._loaded.config
        try:
            self._load()
        except ConfigError as error:
            if changed or self.problem != str(error):
                logger.error("Keeping the last good config. %s", error)
            self.problem = str(error)
            return
        if changed or self._loaded.config != before:
            logger.info("Reloaded the config.")
            for warning in lapse_warnings(self._loaded.config):
                logger.warning("%s", warning)

    def _load(self) -> None:
        began = time.time_ns()
        self._files = [self.home.config_file, self.home.env_file, pin_file(self.home).path]
        try:
            self._loaded: Loaded = load(self.home, self._files)
            if self._pins_owner:
                pin_owner(self._loaded.config, self.home)
        finally:
            self._files = list(dict.fromkeys(self._files))
            self._stamps = _stamps(self._files)
            # A file that may have been saved while we read it is read again next time.
            self._in_doubt: bool = any(stamp and not stamp.is_settled(began) for stamp in self._stamps)
        self.problem = None
        # A key that was just replaced may still be valid, so it stays hidden.
        self._secrets |= self._loaded.secrets | {self.bus_token or ""}
        self.redactor = Redactor(self._secrets)


def _stamps(files: list[Path]) -> list[Stamp | None]:
    return [stamp_of(file) for file in files]
