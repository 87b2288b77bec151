"""Describes, for the owner, what had to be left out of an agent's prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

from clawbus_common.config.sections.agents import AgentDefaults
from clawbus_common.events.session import ModelSpec
from clawbus_common.text.i18n import tr

SKILLS, TOOLS, OF_GUESTS = "Skills", "Tools", "Guests"
MOST_NAMED = 30


@dataclass(frozen=True)
class Truncation:
    """One part of the prompt that was cut or left out."""

    part: str
    """A file's name, or a section's."""
    text: str
    """What happened and what the owner can do, in the home's language."""
    for_any_model: bool = False

    def notice(self, agent_id: str) -> str:
        return tr("Agent {agent}: {problem}", agent=agent_id, problem=self.text)


def over_cap(name: str, length: int, cap: int, defaults: AgentDefaults) -> Truncation:
    """Describes a file that is longer than the config allows."""
    key = "bootstrapMaxChars" if cap == defaults.bootstrap_max_chars else "bootstrapTotalMaxChars"
    text = tr(
        "{name} is too long, so its middle is cut from the prompt: {cap:,} of {length:,} characters fit. "
        "Shorten it, or raise agents.defaults.{key}.",
        name=name,
        cap=cap,
        length=length,
        key=key,
    )
    return Truncation(name, text, for_any_model=True)


def over_window(name: str, model: ModelSpec) -> Truncation:
    """Describes a section that is too long for one model."""
    if name == SKILLS:
        text = tr(
            "The skill list is cut to fit the context window of {model}. "
            "Shorten it, or use a model with a larger window.",
            model=model.ref,
        )
    else:
        text = tr(
            "{name} is cut to fit the context window of {model}. Shorten it, or use a model with a larger window.",
            name=name,
            model=model.ref,
        )
    return Truncation(name, text)


def unreadable(name: str, problem: str) -> Truncation:
    """Describes a file that could not be read whole."""
    text = tr("{name} is not wholly in the prompt. {problem}", name=name, problem=problem)
    return Truncation(name, text, for_any_model=True)


def of_guests(truncation: Truncation) -> Truncation:
    """Restates the truncation of a guest's or a group's file, so that all such count as one part."""
    text = tr("In the folder of a guest or a group, under audiences/: {problem}", problem=truncation.text)
    return Truncation(OF_GUESTS, text)


def of_skills(total: int, left_out: Sequence[str], longest: int) -> Truncation:
    """Describes a skill list whose descriptions were shortened, and which may lack some skills."""
    if left_out:
        text = tr(
            "The skill list is too long for the prompt, so descriptions are cut at {longest} characters, "
            "and {count} of {total} skills are left out: {names}. "
            "Remove some, or choose with the agent's `skills` in the config.",
            longest=longest,
            count=len(left_out),
            total=total,
            names=_named(left_out),
        )
    else:
        text = tr(
            "The skill list is too long for the prompt, so descriptions are cut at {longest} characters. "
            "Remove some, or choose with the agent's `skills` in the config.",
            longest=longest,
        )
    return Truncation(SKILLS, text, for_any_model=True)


def of_tools(kept: int, left_out: Sequence[str], model: str, *, by_count: bool) -> Truncation:
    """Describes the tools that a model does not get, because of their number or else their size."""
    values = {"model": model, "kept": kept, "count": len(left_out), "names": _named(left_out)}
    if by_count:
        cause = tr("{model} takes at most {kept} tools, so {count} are left out: {names}.", **values)
    else:
        cause = tr("{model} has room for only {kept} tools, so {count} are left out: {names}.", **values)
    advice = tr("/tools lists them all. Choose with an MCP server's toolFilter, or with tools.deny.")
    return Truncation(TOOLS, f"{cause} {advice}")


def _named(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:MOST_NAMED]) + (", …" if len(names) > MOST_NAMED else "")
