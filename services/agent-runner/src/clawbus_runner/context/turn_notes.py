"""The notes that a turn begins with, besides those on its attachments."""

from clawbus_common.errors import ClawbusError
from clawbus_common.events.history import NoteAdded
from clawbus_common.events.messages import CommandExit, MessageAccepted
from clawbus_common.text.i18n import tr
from clawbus_common.text.slash_commands import argument_of
from clawbus_runner.context.recall import recall
from clawbus_runner.context.turn_context import TurnContext
from clawbus_runner.core.state import Turn
from clawbus_runner.skills.catalog import instructions


async def notes_for(context: TurnContext, turn: Turn, spoken: list[str]) -> list[NoteAdded]:
    """Returns the note of the skill that the user chose, or what memory recalls of the message."""
    if turn.message.pipeline or turn.reports or isinstance(turn.message, CommandExit):
        return []
    # Recall reaches into past conversations, and strangers choose a hook's words.
    if context.occasion and context.occasion.kind != "job":
        return []
    if turn.message.command:
        return [skill_note(context, turn.message)] if turn.message.command == "skill" else []
    recalled = await recall(
        context.resources.log, context, "\n".join([*(each.message.text for each in turn.messages), *spoken])
    )
    return [recalled] if recalled else []


def skill_note(context: TurnContext, message: MessageAccepted) -> NoteAdded:
    name = argument_of(message.text).split()[0]
    usable = {skill.name.lower(): skill for skill in context.skills if skill.user_invocable}
    if name.lower() not in usable:
        raise ClawbusError(
            tr(
                "There is no skill {name!r} here. The skills are: {skills}.",
                name=name[:60],
                skills=", ".join(usable) or tr("none"),
            )
        )
    text = (
        f"[Clawbus] For the request above, the user chose this skill:\n\n{instructions(usable[name.lower()])}"
    )
    return NoteAdded(kind="skill", text=text)
