"""A command as its handler gets it, and what the handlers share."""

from dataclasses import dataclass
from typing import Literal, TypeVar

from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events.messages import InputMessage
from clawbus_common.events.steering import CommandAnswered, Preferences, Verdict
from clawbus_common.text.slash_commands import argument_of
from clawbus_runner.context.turn_context import TurnContext

Choice = TypeVar("Choice", bound=str)


@dataclass(frozen=True)
class Invocation:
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
            raise ClawbusError(f"Only the owner can do that with /{self.message.command}.")


def choose(word: str, choices: tuple[Choice, ...]) -> Choice:
    for choice in choices:
        if choice == word.lower():
            return choice
    raise ClawbusError(f"{word[:40]!r} is none of: {', '.join(choices)}.")


def listed(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
