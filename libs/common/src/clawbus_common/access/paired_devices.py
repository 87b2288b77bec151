"""Which voice terminals may connect, and which wait with an activation code.

Anyone can claim a MAC address, so the owner approves a code, which stands for one MAC with one Client-Id.
That client's token is derived from its Client-Id, and only digests are kept. These calls block.
"""

import hmac
import secrets
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

from clawbus_common.access.device_chats import chat_of
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.devices import mac_address
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Frozen
from clawbus_common.home.paths import Home
from clawbus_common.home.state_file import StateFile
from clawbus_common.text.i18n import tr

CODE_DIGITS = 6
CODE_LASTS = timedelta(hours=1)
MOST_WAITING = 20


class DeviceCredential(Frozen):
    """What is kept of one device's token."""

    mac: str
    digest: str
    """The SHA-256 of the token."""
    salt: str | None = None
    """With the Client-Id, it gives the token. Unset if no OTA check may have the token."""

    def token_for(self, mac: str, client: str) -> str | None:
        """Returns the token, if this MAC and Client-Id are those that it was derived for."""
        token = self.salt and _derived(self.salt, client)
        return token if token and self.admits(mac, token) else None

    def admits(self, mac: str, token: str) -> bool:
        return mac == self.mac and hmac.compare_digest(_digest(token), self.digest)


class PairedDevice(DeviceCredential):
    """A device that may connect."""

    since: datetime

    def as_json(self, config: Config) -> dict[str, Any]:
        person = chat_of(config, self.mac).account
        return {"mac": self.mac, "status": "paired", "speaksFor": person, "pairedAt": self.since}


class WaitingDevice(DeviceCredential):
    """A device that shows an activation code, and waits for the owner to approve it."""

    code: str
    caller: str
    """The network address that asked."""
    expires: datetime

    def as_json(self) -> dict[str, Any]:
        return {
            "mac": self.mac,
            "status": "waiting",
            "code": self.code,
            "from": self.caller,
            "expiresAt": self.expires,
        }


class Devices:
    """The paired and the waiting devices, under `state/devices/`."""

    def __init__(self, home: Home, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._clock = clock
        folder = home.root / "state" / "devices"
        self._paired = StateFile(folder / "paired.json", TypeAdapter(list[PairedDevice]))
        # A folder is a lock, and approving holds both.
        self._waiting = StateFile(folder / "waiting" / "codes.json", TypeAdapter(list[WaitingDevice]))

    def paired(self) -> list[PairedDevice]:
        return self._paired.read()

    def waiting(self) -> list[WaitingDevice]:
        return [each for each in self._waiting.read() if each.expires > self._clock()]

    def admits(self, mac: str, token: str) -> bool:
        """Whether this is a paired device's token."""
        return any(device.admits(mac, token) for device in self.paired())

    def add(self, mac: str) -> str:
        """Pairs a device with no code, and returns the token to give it. That ends its earlier token."""
        token = secrets.token_hex(24)
        self._pair(PairedDevice(mac=mac, digest=_digest(token), since=self._clock()))
        return token

    def approve(self, code: str) -> PairedDevice:
        """Pairs the device that shows this code."""
        with self._waiting.changing() as waiting:
            if not (asked := next((each for each in self.waiting() if each.code == code.strip()), None)):
                raise ClawbusError(
                    tr(
                        "No device is waiting with the code {code!r}. Give the code that the device shows; "
                        "it lasts an hour, and restarting the device gives a new one.",
                        code=code[:40],
                    )
                )
            device = PairedDevice(mac=asked.mac, digest=asked.digest, salt=asked.salt, since=self._clock())
            self._pair(device)
            waiting.remove(asked)
            return device

    def remove(self, mac: str) -> None:
        with self._waiting.changing() as waiting, self._paired.changing() as paired:
            if not any(each.mac == mac for each in (*paired, *waiting)):
                raise ClawbusError(tr("There is no device {mac}. See `clawbus devices list`.", mac=mac))
            paired[:] = [each for each in paired if each.mac != mac]
            waiting[:] = [each for each in waiting if each.mac != mac]

    def check_in(self, mac: str, client: str, caller: str) -> str | WaitingDevice:
        """Answers an OTA check with the token of an approved client, or else with the code that it is to show."""
        with self._waiting.changing() as waiting:
            if token := self._hand_out(mac, client):
                return token
            waiting[:] = self.waiting()
            if known := next((each for each in waiting if each.token_for(mac, client)), None):
                return known
            if len(waiting) >= MOST_WAITING:
                # Whoever floods the list pushes out only their own codes.
                counts = Counter(each.caller for each in waiting)
                waiting.remove(max(waiting, key=lambda each: counts[each.caller]))
            code, salt = _code(), secrets.token_hex(16)
            while any(each.code == code for each in waiting):
                code = _code()
            digest, expires = _digest(_derived(salt, client)), self._clock() + CODE_LASTS
            waiting.append(
                WaitingDevice(mac=mac, digest=digest, salt=salt, code=code, caller=caller, expires=expires)
            )
            return waiting[-1]

    def is_approved(self, mac: str, client: str) -> bool:
        return any(device.token_for(mac, client) for device in self.paired())

    def _hand_out(self, mac: str, client: str) -> str | None:
        with self._paired.changing() as paired:
            for index, device in enumerate(paired):
                if token := device.token_for(mac, client):
                    if _follows_from(mac, client):
                        paired[index] = device.model_copy(update={"salt": None})
                    return token
        return None

    def _pair(self, device: PairedDevice) -> None:
        with self._paired.changing() as paired:
            paired[:] = [*(each for each in paired if each.mac != device.mac), device]


def checked_mac(typed: str) -> str:
    """Returns a typed MAC address in its usual spelling, or raises `ClawbusError`."""
    try:
        return mac_address(typed)
    except ValueError as error:
        raise ClawbusError(
            tr("{text!r} is not a MAC address: {error}.", text=typed[:40], error=error)
        ) from None


def _follows_from(mac: str, client: str) -> bool:
    """Whether a Client-Id may be computed from the MAC, in which case it gets the token only once.

    Firmware draws its Client-Id at random.
    """
    with suppress(ValueError):
        if UUID(client).version in (1, 3, 5):
            return True
    return mac.replace(":", "") in client.lower().replace(":", "").replace("-", "")


def _code() -> str:
    return f"{secrets.randbelow(10**CODE_DIGITS):0{CODE_DIGITS}}"


def _derived(salt: str, client: str) -> str:
    return hmac.new(salt.encode(), client.encode(), sha256).hexdigest()


def _digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()
