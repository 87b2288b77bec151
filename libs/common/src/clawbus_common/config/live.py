"""The config as it is on disk now, or else the last good one."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path

from clawbus_common.config.loading import Loaded, load
from clawbus_common.config.ownership import lapse_warnings, pin_file, pin_owner
from clawbus_common.config.schema import Config
from clawbus_common.config.source import ConfigError
from clawbus_common.home import Home
from clawbus_common.redaction import Redactor

logger = logging.getLogger(__name__)


class LiveConfig:
    def __init__(self, home: Home) -> None:
        """Raises `ConfigError` unless the config is good to begin with."""
        self.home = home
        self.problem: str | None = None
        """Why the files on disk are not the config in use."""
        self._secrets: set[str] = set()
        self._load()

    @property
    def current(self) -> Config:
        if _stamps(self._files) != self._stamps:
            try:
                self._load()
                logger.info("Reloaded the config.")
                for warning in lapse_warnings(self._loaded.config):
                    logger.warning("%s", warning)
            except ConfigError as error:
                self.problem = str(error)
                logger.error("Keeping the last good config. %s", error)
        return self._loaded.config

    @property
    def environment(self) -> Mapping[str, str]:
        return self._loaded.environment

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._loaded.warnings

    @property
    def bus_token(self) -> str | None:
        file = self.home.bus_token_file
        return file.read_text().strip() if file.exists() else None

    def _load(self) -> None:
        began = time.time_ns()
        self._files = [self.home.config_file, self.home.env_file, pin_file(self.home).path]
        try:
            self._loaded: Loaded = load(self.home, self._files)
            pin_owner(self._loaded.config, self.home)
        finally:
            self._files = list(dict.fromkeys(self._files))
            self._stamps = _stamps(self._files)
            # A file that was saved while we read it is read again next time.
            if any(stamp and began <= stamp[0] <= time.time_ns() for stamp in self._stamps):
                self._stamps = []
        self.problem = None
        # A key that was just replaced may still be valid, so it stays hidden.
        self._secrets |= self._loaded.secrets | {self.bus_token or ""}
        self.redactor = Redactor(self._secrets)


def _stamps(files: list[Path]) -> list[tuple[int, int, int] | None]:
    return [_stamp(file) for file in files]


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino
