"""The list of skills in the system prompt."""

import json

from clawbus_runner.context import truncation
from clawbus_runner.skills.catalog import Skill
from clawbus_runner.texts import TEXTS

LONGEST_SECTION = 16_000
# Descriptions get shorter, all alike, before any skill is left out.
DESCRIPTION_LENGTHS = (1024, 300, 150, 60)
ABOUT_NEEDS = "Pass a skill's `needs` to exec, or its commands may get no key and reach no host."


def skill_list(skills: list[Skill]) -> tuple[str, truncation.Truncation | None]:
    """Returns the list for the prompt, and what had to go for it to fit."""
    offered = [skill for skill in skills if skill.eligible and skill.model_invocable]
    if not offered:
        return "", None
    heading = [TEXTS["skills"], *([ABOUT_NEEDS] if any(map(_needs, offered)) else [])]
    for length in DESCRIPTION_LENGTHS:
        lines = [
            f"- {skill.name}: {_shortened(skill.description, length)} ({skill.file}){_needs(skill)}"
            for skill in offered
        ]
        if len(section := "\n".join([*heading, *lines])) <= LONGEST_SECTION:
            is_whole = length == DESCRIPTION_LENGTHS[0]
            return section, None if is_whole else truncation.of_skills(len(offered), (), length)
    kept = section[: LONGEST_SECTION - 100].rpartition("\n")[0]
    left_out = [skill.name for skill in offered[kept.count("\n") - section.count("\n") :]]
    notice = f"[{len(left_out)} more skills did not fit. The user can run one with /skill NAME.]"
    return f"{kept}\n{notice}", truncation.of_skills(len(offered), left_out, length)


def _needs(skill: Skill) -> str:
    """Spells what a skill's commands need as `exec` takes it. Once granted, it costs no question."""
    named = {"env": skill.keys, "hosts": skill.needs.hosts}
    needs = {field: values for field, values in named.items() if values}
    return f" needs={json.dumps(needs, separators=(',', ':'))}" if needs else ""


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
