"""The list of skills in the system prompt."""

from clawbus_runner.context import truncation
from clawbus_runner.skills.catalog import Skill
from clawbus_runner.texts import TEXTS

LONGEST_SECTION = 16_000
# Descriptions get shorter, all alike, before any skill is left out.
DESCRIPTION_LENGTHS = (1024, 300, 150, 60)


def skill_list(skills: list[Skill]) -> tuple[str, truncation.Truncation | None]:
    """Returns the list for the prompt, and what had to go for it to fit."""
    offered = [skill for skill in skills if skill.eligible and skill.model_invocable]
    if not offered:
        return "", None
    for length in DESCRIPTION_LENGTHS:
        lines = [
            f"- {skill.name}: {_shortened(skill.description, length)} ({skill.file})" for skill in offered
        ]
        if len(section := "\n".join([TEXTS["skills"], *lines])) <= LONGEST_SECTION:
            is_whole = length == DESCRIPTION_LENGTHS[0]
            return section, None if is_whole else truncation.of_skills(len(offered), (), length)
    kept = section[: LONGEST_SECTION - 100].rpartition("\n")[0]
    left_out = [skill.name for skill in offered[kept.count("\n") - section.count("\n") :]]
    notice = f"[{len(left_out)} more skills did not fit. The user can run one with /skill NAME.]"
    return f"{kept}\n{notice}", truncation.of_skills(len(offered), left_out, length)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
