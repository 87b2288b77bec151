"""Questions in the user's language. With nobody to ask, each takes its default."""

import getpass
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from clawbus.output import harmless, note
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

T = TypeVar("T")
YES = ("y", "yes", "是", "好")
NO = ("n", "no", "否", "不")


class BadAnswer(ClawbusError):
    """An answer that must be given again. Its message never quotes it, since it may be a key pasted in the wrong
    place.
    """


@dataclass
class Dialogue:
    """Asks questions at the terminal. `language` is the one that `init` speaks, and will save."""

    language: str
    can_ask: bool

    def say(self, text: str) -> None:
        print(harmless(text), flush=True)

    def ask(self, question: str, default: str | None, parse: Callable[[str], T]) -> T:
        """Asks until `parse` raises no `BadAnswer`."""
        if not self.can_ask:
            return parse(default or "")
        while True:
            answer = _plain(input(harmless(f"{question} [{default}]: " if default else f"{question}: ")))
            try:
                return parse(default if default and answer.lower() in ("", *YES) else answer)
            except BadAnswer as error:
                note(str(error))

    def choose(self, question: str, labels: Mapping[str, str], default: str) -> str:
        """Takes a choice's number, name or label."""
        if not self.can_ask:
            return default
        print(f"\n{question}")
        spellings: dict[str, str] = {}
        for number, (name, label) in enumerate(labels.items(), 1):
            print(harmless(f"  {number:>2}. {label}"))
            spellings |= dict.fromkeys((str(number), name, _plain(label).lower()), name)

        def parse(answer: str) -> str:
            if answer.lower() not in spellings:
                last = len(labels)
                raise BadAnswer(tr("Type a number from 1 to {last}.", last=last))
            return spellings[answer.lower()]

        return self.ask(tr("Choice"), str(list(labels).index(default) + 1), parse)

    def confirm(self, question: str, *, default: bool) -> bool:
        while self.can_ask and (answer := _plain(input(f"\n{question} [{'Y/n' if default else 'y/N'}]: "))):
            if answer.lower() in YES + NO:
                return answer.lower() in YES
            note(tr("Type y or n."))
        return default

    def secret(self, question: str) -> str:
        if not self.can_ask:
            return ""
        return as_pasted(getpass.getpass(tr("{question} (not shown): ", question=question)))


def as_pasted(secret: str) -> str:
    """Strips the spaces, quotes and invisible marks that come with a pasted secret."""
    return secret.strip().strip("\ufeff\u200b\"'“”").strip()


def _plain(answer: str) -> str:
    """Trims an answer, and normalises the full-width digits and letters that a Chinese keyboard may give."""
    return unicodedata.normalize("NFKC", answer).strip()
