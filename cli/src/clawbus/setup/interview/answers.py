"""What the flags say, what the home already has, and what is to be saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from clawbus.setup.telegram_bot import BotRequest
from clawbus_common.config.schema import Config
from clawbus_common.config.source import Key
from clawbus_common.home.paths import Home


@dataclass(frozen=True)
class Flags:
    """The options of `clawbus init`. `None` is one that was not given."""

    language: str | None
    provider: str | None
    model: str | None
    api_key: str | None
    base_url: str | None
    region: str | None
    team: str | None
    telegram: bool | None
    telegram_token: str | None
    telegram_owner: str | None
    telegram_proxy: str | None
    telegram_api_root: str | None
    timezone: str | None
    budget: str | None
    desktop: bool | None


@dataclass(frozen=True)
class ExistingHome:
    """The home as it is before `init` changes it."""

    home: Home
    is_new: bool
    config: Config
    """All defaults in a new home."""
    environment: Mapping[str, str]


@dataclass(frozen=True)
class ChosenModel:
    """The default model to save, with its provider's address and key."""

    provider: str
    model_id: str
    base_url: str | None = None
    key: str | None = field(default=None, repr=False)

    @property
    def ref(self) -> str:
        return f"{self.provider}/{self.model_id}"


@dataclass(frozen=True)
class ChosenBot:
    """A bot whose token Telegram has accepted."""

    wanted: BotRequest
    username: str


@dataclass(frozen=True)
class Answers:
    """All that `init` is to save. `None` leaves a thing as it is."""

    language: str
    model: ChosenModel | None
    team: str | None
    bot: ChosenBot | None
    settings: Mapping[Key, object]
    desktop: str | None
