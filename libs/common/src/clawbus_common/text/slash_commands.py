"""The slash commands, which are the same on every channel, and how to find one in a message."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from clawbus_common.text.i18n import translatable


@dataclass(frozen=True)
class SlashCommand:
    """What `/help` and the menus say of a slash command, and when it runs."""

    usage: str
    description: str
    """In English. Show it through `tr` or `translate`."""
    timing: Literal["at_once", "in_order", "as_turn"] = "at_once"
    """`at_once` passes a running turn, `in_order` waits for earlier messages, and `as_turn` calls a model."""


COMMANDS = {
    "new": SlashCommand("[model]", translatable("Start afresh"), "in_order"),
    "stop": SlashCommand("", translatable("Stop the work, and drop waiting messages")),
    "compact": SlashCommand("[what to keep]", translatable("Summarise the conversation so far"), "as_turn"),
    "status": SlashCommand("", translatable("Model, context and what is running")),
    "usage": SlashCommand("", translatable("What was spent, and the budgets")),
    "context": SlashCommand("", translatable("What fills the context")),
    "model": SlashCommand("[provider/id|default]", translatable("Show or change the model"), "in_order"),
    "think": SlashCommand("[off|low|medium|high]", translatable("How hard the model thinks"), "in_order"),
    "verbose": SlashCommand("[off|on|full]", translatable("How much of the tools you see")),
    "tools": SlashCommand("", translatable("The tools that the agent has here")),
    "skill": SlashCommand("[name [request]]", translatable("List skills, or use one"), "as_turn"),
    "subagents": SlashCommand("[list|log ID|kill ID|kill all]", translatable("See or end sub-agents")),
    "pipeline": SlashCommand("[name task]", translatable("List pipelines, or run one")),
    "approve": SlashCommand(
        "[code] [task|once|always|deny]", translatable("Answer a request to run a command")
    ),
    "group": SlashCommand("[own|off]", translatable("Make this group your own, or an ordinary one")),
    "whoami": SlashCommand("", translatable("Who you are to this agent")),
    "help": SlashCommand("", translatable("This list")),
}
ALIASES = {"reset": "new", "commands": "help", "models": "model", "thinking": "think", "skills": "skill"}


def command_in(text: str, reset_triggers: Iterable[str] = ()) -> str | None:
    """Returns the name of the command that a message starts with. A message that is a reset trigger is `new`.

    Anything else that starts with a slash, such as a path, is a message for the model.
    """
    if any(text.strip().lower() == trigger.lower() for trigger in reset_triggers):
        return "new"
    words = text.split(maxsplit=1)
    if not words or not words[0].startswith("/"):
        return None
    name = words[0][1:].lower()
    # Telegram sends this by itself when someone first opens a bot.
    if name == "start" and len(words) == 1:
        return "help"
    name = ALIASES.get(name, name)
    return name if name in COMMANDS else None


def takes_attachments(command: str | None) -> bool:
    """Whether a message's files and quotation are of use: most commands reach no model."""
    return command in (None, "skill", "pipeline")


def argument_of(text: str) -> str:
    """Returns what follows a command's name."""
    return "".join(text.split(maxsplit=1)[1:]).strip()
