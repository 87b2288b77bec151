"""Remembers who the owner is, so that no edit of `allowFrom` hands their memory and rights to another.

The pin is in `state/`, where it outlasts a config that is rewritten by hand. These calls block.
"""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel, TypeAdapter

from clawbus_common.home.paths import Home
from clawbus_common.home.state_file import StateFile
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    from clawbus_common.config.schema import Config

logger = logging.getLogger(__name__)

HOW_TO_CHANGE = "clawbus config set commands.ownerAllowFrom '[\"telegram:ID\"]'"


class Pin(BaseModel):
    """The owner so far, as `state/owner.json` holds it."""

    people: tuple[str, ...] = ()
    is_settled: bool = False
    """Whether a router has started with it. Until then, the log may know better."""


PINS = TypeAdapter(list[Pin])


def pin_file(home: Home) -> StateFile[Pin]:
    return StateFile(home.root / "state" / "owner.json", PINS)


def read_pin(home: Home) -> Pin:
    return next(iter(pin_file(home).read()), Pin())


def apply_pin(config: "Config", home: Home) -> None:
    """Tells a config who the owner has been so far. Call it before anything asks the config for its owners."""
    pin = read_pin(home)
    # In a home that has never run, a mistyped id is simply corrected.
    if pin.is_settled or home.log.exists() or any(map(config.is_listed, pin.people)):
        config.pin(pin.people)


def pin_owner(config: "Config", home: Home) -> None:
    """Notes the config's owner. A config without one leaves the pin, for when that person is listed again."""
    if (people := config.named_owners) and set(people) != set(read_pin(home).people):
        try:
            with pin_file(home).changing() as pins:
                present = next(iter(pins), Pin())
                # Another process may have pinned someone since this config was loaded.
                if config.commands.owner_allow_from and (staying := set(present.people) & set(people)):
                    # Naming a second owner for a while does not make them one for good.
                    people = tuple(person for person in people if person in staying)
                if config.commands.owner_allow_from or not any(map(config.is_listed, present.people)):
                    pins[:] = [present.model_copy(update={"people": people})]
        except OSError as error:
            logger.warning("Cannot note the owner in %s: %s.", pin_file(home).path, error.strerror)


def settle_pin(home: Home, people: Sequence[str]) -> None:
    """Fixes the pin to these people, unless a router has settled it before."""
    with pin_file(home).changing() as pins:
        if not (pins and pins[0].is_settled):
            pins[:] = [Pin(people=tuple(people), is_settled=True)]


def lapse_warnings(config: "Config") -> list[str]:
    """Returns a warning if the pinned owner is in no `allowFrom` any more, so that there is no owner."""
    if config.named_owners or not config.pinned_owners:
        return []
    return [
        tr(
            "Nobody on Telegram is the owner, because {pinned_owners} is in no allowFrom any more. "
            "List them again, or name another: {how_to_change}",
            pinned_owners=", ".join(config.pinned_owners),
            how_to_change=HOW_TO_CHANGE,
        )
    ]
