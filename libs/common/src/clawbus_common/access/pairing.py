"""How a stranger gets in: by a code that the owner approves, or by the link that set-up gave the owner.

Nothing that a stranger wrote is kept, not even their name. These calls block, for a lock and the disk.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from pydantic import TypeAdapter

from clawbus_common.config.editing import ConfigEdit, editing
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Address, Frozen
from clawbus_common.events.channel import MessageReceived
from clawbus_common.home.paths import Home
from clawbus_common.home.state_file import StateFile
from clawbus_common.text.i18n import tr

ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
CODE_LENGTH = 8
CODE_LASTS = timedelta(hours=1)
INVITATION_LASTS = timedelta(days=1)
MOST_WAITING = 3


class PairingRequest(Frozen):
    """A stranger who has been given a code, and waits for the owner to approve it."""

    code: str
    chat: Address
    sender: str
    message: str
    """The id of the message that was answered with the code."""
    expires: datetime

    @property
    def person(self) -> str:
        return f"{self.chat.channel}:{self.sender}"

    def as_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "channel": self.chat.channel,
            "accountId": self.chat.account,
            "id": self.sender,
            "expiresAt": self.expires,
        }


@dataclass(frozen=True)
class Admission:
    """An approved request, and who the owners are after it."""

    request: PairingRequest
    owners: list[str]
    former_owners: list[str]
    """Those who were the owner without being named in `commands.ownerAllowFrom`."""

    def as_json(self) -> dict[str, Any]:
        return self.request.as_json() | {"owner": self.request.person in self.owners}


class Invitation(Frozen):
    """The digest of the secret in the owner's set-up link."""

    digest: str
    expires: datetime


class Pairing:
    """The waiting requests and the open invitation, under `state/pairing/`."""

    def __init__(self, home: Home, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._home = home
        self._clock = clock
        folder = home.root / "state" / "pairing"
        self._requests = StateFile(folder / "requests.json", TypeAdapter(list[PairingRequest]))
        self._invitations = StateFile(folder / "invitations.json", TypeAdapter(list[Invitation]))

    def waiting(self) -> list[PairingRequest]:
        """Lists the requests whose codes have not expired."""
        return [request for request in self._requests.read() if request.expires > self._clock()]

    def ask(self, message: MessageReceived) -> PairingRequest | None:
        """Gives a stranger a code. Returns `None` if they were told one before, or too many are waiting."""
        chat = message.address
        with self._changing() as requests:
            here = [r for r in requests if (r.chat.channel, r.chat.account) == (chat.channel, chat.account)]
            if theirs := next((request for request in here if request.sender == message.sender.id), None):
                # The same message again means that we may have crashed before telling them.
                return theirs if theirs.message == message.id else None
            if len(here) >= MOST_WAITING:
                return None
            code = "".join(secrets.choice(ALPHABET) for _ in range(CODE_LENGTH))
            expires = self._clock() + CODE_LASTS
            requests.append(
                PairingRequest(
                    code=code, chat=chat, sender=message.sender.id, message=message.id, expires=expires
                )
            )
            return requests[-1]

    def approve(self, code: str, *, as_owner: bool) -> Admission:
        """Writes the person who has this code into the config, as a guest or as an owner."""
        with self._changing() as requests:
            if not (request := next((r for r in requests if r.code == code.strip().upper()), None)):
                raise ClawbusError(
                    tr(
                        "Nobody is waiting with the code {code!r}. A code lasts an hour; after that, "
                        "writing to the bot gives a new one. See `clawbus pairing list`.",
                        code=code[:40],
                    )
                )
            with editing(self._home) as edit:
                before = edit.loaded().config.owners
                (save_owner if as_owner else _save_guest)(edit, request.chat, request.sender)
                after = edit.loaded().config.owners
            requests.remove(request)
        return Admission(request, sorted(after), sorted(before - after))

    def invite(self) -> str:
        """Returns a secret that makes whoever first sends it to a bot the owner. It ends any earlier one."""
        secret = secrets.token_hex(16)
        with self._invitations.changing() as invitations:
            invitations[:] = [Invitation(digest=_digest(secret), expires=self._clock() + INVITATION_LASTS)]
        return secret

    def redeem(self, message: MessageReceived) -> bool:
        """Whether the message held the invitation, so that its sender is now the owner."""
        digest = _digest(message.text.removeprefix("/start").strip())
        with self._invitations.changing() as invitations:
            if not any(each.digest == digest and each.expires > self._clock() for each in invitations):
                return False
            with editing(self._home) as edit:
                save_owner(edit, message.address, message.sender.id)
            invitations.clear()
        with self._changing() as requests:
            requests[:] = [request for request in requests if request.chat != message.address]
        return True

    @contextmanager
    def _changing(self) -> Iterator[list[PairingRequest]]:
        with self._requests.changing() as requests:
            requests[:] = [request for request in requests if request.expires > self._clock()]
            yield requests


def save_owner(edit: ConfigEdit, chat: Address, person: str) -> None:
    """Names a person as an owner in the config, and lets them write to the bot."""
    edit.append(("commands", "ownerAllowFrom"), f"{chat.channel}:{person}")
    bot = edit.loaded().config.channels.account_of(chat)
    # An empty list lets the owner in already.
    if bot and bot.allow_from and not {"*", person} & set(bot.allow_from):
        own = ("channels", chat.channel, "accounts", chat.account, "allowFrom")
        edit.append(own if edit.get(own) is not None else ("channels", chat.channel, "allowFrom"), person)


def _save_guest(edit: ConfigEdit, chat: Address, person: str) -> None:
    """Adds a person to the bot's `dmAllowFrom`.

    `allowFrom` would also open groups, may imply the owner, and shuts out an owner who is not in it.
    """
    if not (bot := edit.loaded().config.channels.account_of(chat)):
        raise ClawbusError(
            tr(
                "The account {account!r} is no longer enabled in channels.{channel}.",
                account=chat.account,
                channel=chat.channel,
            )
        )
    key = ("channels", chat.channel, "accounts", chat.account, "dmAllowFrom")
    # A list of its own replaces the one that the account inherited.
    for each in [*(bot.dm_allow_from if edit.get(key) is None else ()), person]:
        edit.append(key, each)


def _digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()
