"""Keeps what is said in a group between the bot's turns there. Only this service reads or writes these files.

The lines reach the router inside the `message.received` that asks for the next turn. Until then they stay out
of the log, where strangers could fill the disk, and where a line that is dropped would stay in the broker's
files. These calls block, for a lock and the disk.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from pydantic import TypeAdapter

from clawbus_common.config.live import LiveConfig
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.events.channel import MessageReceived, OverheardLine
from clawbus_common.home import durable
from clawbus_common.home.state_file import StateFile

LONGEST_NAME = 64
LONGEST_LINE = 1000
LONGEST_TOTAL = 12_000
MOST_CHATS = 500


class WaitingLine(OverheardLine):
    """A line as its file holds it, with what is needed to tell Telegram's repeats."""

    id: str
    update_id: int = 0

    def as_event(self) -> OverheardLine:
        return OverheardLine(time=self.time, sender=self.sender, name=self.name, text=self.text)


LINES = TypeAdapter(list[WaitingLine])


class OverheardStore:
    """One bounded file for each bot in each group or topic. A group that moves keeps its file."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._folder = config.home.root / "state" / "telegram-groups"

    def add(self, message: MessageReceived, update_id: int, sent: datetime, limit: int) -> None:
        """Keeps a message, unless it is kept already, and drops the oldest lines that no longer fit."""
        line = WaitingLine(
            id=message.id,
            update_id=update_id,
            time=sent,
            sender=message.sender.id,
            name=_one_line(message.sender.name, LONGEST_NAME),
            text=_one_line(message.text, LONGEST_LINE),
        )
        with self._file(message.address).changing() as lines:
            if not lines:
                self._drop_quietest_chats()
            if all(earlier.id != line.id for earlier in lines):
                lines.append(line)
            while len(lines) > limit or sum(len(each.text) for each in lines) > LONGEST_TOTAL:
                del lines[0]

    def before(self, chat: Address, update_id: int, sent: datetime) -> list[WaitingLine]:
        """Returns the lines that came before a message, oldest first.

        Later ones are there when Telegram repeats the message after a crash. Its id alone cannot tell them,
        since ids start anew after a quiet week.
        """
        return [line for line in self._file(chat).read() if line.update_id < update_id or line.time < sent]

    def drop(self, chat: Address, taken: Collection[WaitingLine]) -> None:
        """Removes lines that the log now holds."""
        with self._file(chat).changing() as lines:
            lines[:] = [line for line in lines if line not in taken]

    def erase(self, chat: Address) -> None:
        """Removes all of a chat's lines from the disk."""
        self.migrate()
        if self._folder.is_dir():
            with self._file(chat).changing() as lines:
                lines.clear()

    def migrate(self) -> None:
        """Takes over the files that version 0.1.0 kept in `state/overheard`. After a crash, it goes on."""
        old = self._config.home.root / "state" / "overheard"
        # There is no such folder, or another process is moving it.
        with suppress(FileNotFoundError):
            for file in list(old.iterdir()):
                if file.suffix == ".json":
                    durable.make_folder(self._folder, 0o700)
                    durable.replace(file, self._folder / file.name)
                else:
                    file.unlink()
            old.rmdir()

    def _file(self, chat: Address) -> StateFile[WaitingLine]:
        first = self._config.current.channels.first_address(chat)
        # Named by these fields alone, so that a new field of an address loses no file.
        name = subjects.token(first.model_dump_json(include={"channel", "account", "chat", "thread"}))
        return StateFile(self._folder / f"{name}.json", LINES)

    def _drop_quietest_chats(self) -> None:
        """Makes room for one more file. Where all groups are allowed, anyone can add the bot to ever more."""
        with suppress(FileNotFoundError):
            files = sorted(self._folder.glob("*.json"), key=lambda file: -file.stat().st_mtime)
            for file in files[MOST_CHATS - 1 :]:
                file.unlink()


def _one_line(text: str, limit: int) -> str:
    """Folds a text into one short line of valid UTF-8, so that nobody can write a line in another's name."""
    line = " ".join(text.encode(errors="replace").decode().split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"
