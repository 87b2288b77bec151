"""What was said in a group since the bot last took a turn there. These calls block, for a lock and the disk."""

from contextlib import suppress
from datetime import UTC, datetime

from pydantic import TypeAdapter

from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Frozen
from clawbus_common.events.channel import MessageReceived
from clawbus_common.home.paths import Home
from clawbus_common.home.state_file import StateFile

LONGEST_NAME = 64
LONGEST_REMARK = 1000
LONGEST_TOTAL = 12_000
MOST_PLACES = 500


class Remark(Frozen):
    id: str
    time: datetime
    sender: str
    name: str
    text: str


REMARKS = TypeAdapter(list[Remark])


class Overheard:
    """One bot's notes on one group or topic. Give it the address with the group's first id."""

    def __init__(self, home: Home, place: Address) -> None:
        name = subjects.token(place.model_dump_json())
        self._file = StateFile(home.root / "state" / "overheard" / f"{name}.json", REMARKS)

    def add(self, message: MessageReceived, limit: int) -> None:
        remark = Remark(
            id=message.id,
            time=datetime.now(UTC),
            sender=message.sender.id,
            name=_one_line(message.sender.name, LONGEST_NAME),
            text=_one_line(message.text, LONGEST_REMARK),
        )
        with self._file.changing() as remarks:
            if not remarks:
                self._make_room()
            if all(earlier.id != remark.id for earlier in remarks):
                remarks.append(remark)
            while len(remarks) > limit or sum(len(each.text) for each in remarks) > LONGEST_TOTAL:
                del remarks[0]

    def before(self, time: datetime) -> list[Remark]:
        return [remark for remark in self._file.read() if remark.time <= time]

    def drop(self, told: list[Remark]) -> None:
        with self._file.changing() as remarks:
            remarks[:] = [remark for remark in remarks if remark not in told]

    def erase(self) -> None:
        if self._file.path.exists():
            with self._file.changing() as remarks:
                remarks.clear()

    def _make_room(self) -> None:
        """Where all groups are allowed, anyone can add the bot to ever more of them."""
        with suppress(FileNotFoundError):
            files = sorted(self._file.path.parent.glob("*.json"), key=lambda file: -file.stat().st_mtime)
            for file in files[MOST_PLACES - 1 :]:
                file.unlink()


def _one_line(text: str, limit: int) -> str:
    """So that nobody can write a line in another's name. Half an emoji is not valid UTF-8."""
    line = " ".join(text.encode(errors="replace").decode().split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"
