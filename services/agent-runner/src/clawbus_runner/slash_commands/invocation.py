"""A command as its handler gets it, and what the handlers share."""

from dataclasses import dataclass
from typing import Literal, TypeVar

from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events.messages import InputMessage
from clawbus_common.events.steering import CommandAnswered, Preferences, Verdict
from clawbus_common.text.i18n import tr
from clawbus_common.text.slash_commands import argument_of
from clawbus_runner.context.turn_context import TurnContext

Choice = TypeVar("Choice", bound=str)


@dataclass(frozen=True)
class Invocation:
    """One slash command, with the session that it was sent in."""

    request: str
    message: InputMessage
    context: TurnContext
    log: Log

    @property
    def argument(self) -> str:
        return argument_of(self.message.text)

    def answer(
        self,
        text: str,
        *,
        effect: Literal["reset", "stop"] | None = None,
        verdict: tuple[str, Verdict] | None = None,
        kills: tuple[str, ...] = (),
        **changed: str | None,
    ) -> CommandAnswered:
        """Returns the command's result. `changed` names the preferences that it sets."""
        preferences = Preferences(**(dict(self.context.state.preferences) | changed)) if changed else None
        return CommandAnswered(
            request=self.request,
            text=text,
            effect=effect,
            verdict=verdict,
            kills=kills,
            preferences=preferences,
        )

    def require_owner(self) -> None:
        if not self.message.from_owner:
            raise ClawbusError(
                tr("Only the owner can do that with /{command}.", command=self.message.command)
            )


def choose(word: str, choices: tuple[Choice, ...]) -> Choice:
    """Returns the choice that a word names, in any case, or raises an error that lists them."""
    for choice in choices:
        if choice == word.lower():
            return choice
    raise ClawbusError(tr("{word!r} is none of: {choices}.", word=word[:40], choices=", ".join(choices)))


def listed(lines: list[str]) -> str:
    """Formats lines as a Markdown list."""
    return "\n".join(f"- {line}" for line in lines)
