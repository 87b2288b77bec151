"""Where things live in a Clawbus home."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Home:
    """The folder that holds one installation's config, log and files: `CLAWBUS_HOME`, or `~/.clawbus`."""

    root: Path

    @classmethod
    def from_environment(cls) -> Self:
        return cls(Path(os.environ.get("CLAWBUS_HOME") or "~/.clawbus").expanduser().resolve())

    @property
    def config_file(self) -> Path:
        return self.root / "clawbus.json"

    @property
    def env_file(self) -> Path:
        return self.root / ".env"

    @property
    def log(self) -> Path:
        return self.root / "log"

    @property
    def projections(self) -> Path:
        return self.root / "projections"

    @property
    def run(self) -> Path:
        """Locks, addresses and the broker's credentials: all made anew when missing."""
        return self.root / "run"

    @property
    def gateway_log(self) -> Path:
        """What the processes report, as text. The events are in `log`."""
        return self.root / "logs" / "gateway.log"

    @property
    def gateway_lock(self) -> Path:
        return self.run / "gateway.lock"

    @property
    def gateway_failure(self) -> Path:
        """Why the gateway last ended, until it is ready again."""
        return self.run / "gateway.failure"

    @property
    def bus_url_file(self) -> Path:
        return self.run / "bus.url"

    @property
    def bus_token_file(self) -> Path:
        return self.run / "bus.token"

    def resolve(self, configured: str) -> Path:
        """Returns the real path for one from the config. Relative ones start at the home."""
        return (self.root / Path(configured).expanduser()).resolve()
