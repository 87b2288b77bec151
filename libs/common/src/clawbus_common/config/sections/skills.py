"""The `skills` section: where skills come from, and their settings."""

from typing import Any

from pydantic import Field, field_validator

from clawbus_common.config.sections.base import HttpUrl, Section, Trimmed
from clawbus_common.text.i18n import tr


class SkillEntry(Section):
    enabled: bool = True
    """`false` switches the skill off."""
    api_key: str | None = None
    """The value of the variable that the skill names as its `primaryEnv`."""
    env: dict[str, str] = Field(default_factory=dict)
    """Further variables. A command gets one only if its grant names it."""
    config: dict[str, Any] = Field(default_factory=dict)
    """The skill's own settings, which its requirements may refer to."""

    @field_validator("api_key", mode="before")
    @classmethod
    def _not_a_reference(cls, value: Any) -> Any:
        if isinstance(value, dict):
            raise ValueError(tr('write the key as "${NAME}", and put NAME=... in .env'))
        return value


class SkillLoading(Section):
    extra_dirs: list[Trimmed] = Field(default_factory=list)
    """Further folders of skills."""
    allow_symlink_targets: list[Trimmed] = Field(default_factory=list)
    """Folders into which a skill's symlink may lead."""


class Skills(Section):
    hub_url: HttpUrl | None = None
    """The address of a mirror of ClawHub."""
    allow_bundled: list[Trimmed] | None = None
    """Allow only these of the bundled skills."""
    load: SkillLoading = SkillLoading()
    """Where skills are looked for."""
    entries: dict[str, SkillEntry] = Field(default_factory=dict)
    """Settings for each skill, by its name."""
