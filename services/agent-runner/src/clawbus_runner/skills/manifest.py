"""Reads a SKILL.md: YAML front matter, which may hold JSON5, and then the instructions."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import json5
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel

from clawbus_common.config.source import dotted
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

FILE_NAMES = ("SKILL.md", "skill.md")
LARGEST_FILE = 256 * 1024
LONGEST_FRONT_MATTER = 16 * 1024

FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
JSON5_METADATA = re.compile(r"^metadata:\s*(?=\{)", re.MULTILINE)
# Published skills have ": " and " #" in unquoted prose, which YAML would refuse or cut.
PROSE = re.compile(r"^(description|argument-hint):[ \t]+(?=[^\s\"'|>])", re.MULTILINE)


class BrokenSkill(ClawbusError):
    """A SKILL.md cannot be read. The message says why."""


def _as_list(value: Any) -> Any:
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else value


Words = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Line = Annotated[str, BeforeValidator(lambda v: " ".join(v.split()) if isinstance(v, str) else v)]


class FrontMatterModel(BaseModel):
    """A part of the front matter, in which a blank value counts as missing."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {name: value for name, value in data.items() if value not in (None, "", "null", [])}
        return data


class Requires(FrontMatterModel):
    bins: Words = ()
    any_bins: Words = ()
    env: Words = ()
    config: Words = ()


class Gates(FrontMatterModel):
    """What a skill needs in order to be offered."""

    os: Words = ()
    always: bool = False
    requires: Requires = Requires()
    primary_env: str | None = None
    skill_key: str | None = None


class Metadata(FrontMatterModel):
    gates: Gates = Field(Gates(), validation_alias=AliasChoices("clawbus", "openclaw", "clawdbot", "clawdis"))


class Manifest(FrontMatterModel):
    """The front matter of a SKILL.md."""

    name: Line = Field("", max_length=100)
    description: Line = Field(min_length=1)
    user_invocable: bool = Field(True, validation_alias="user-invocable")
    hidden_from_model: bool = Field(False, validation_alias="disable-model-invocation")
    metadata: Metadata = Metadata()

    @property
    def gates(self) -> Gates:
        return self.metadata.gates


def parse(data: bytes) -> tuple[Manifest, str]:
    """Returns a SKILL.md's front matter and its body. Raises `BrokenSkill`."""
    if len(data) > LARGEST_FILE:
        raise BrokenSkill(tr("SKILL.md is larger than 256 KB; move the details to files beside it"))
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BrokenSkill(tr("SKILL.md is not UTF-8 text; save it as UTF-8")) from None
    if not (found := FRONT_MATTER.match(text)):
        raise BrokenSkill(tr("SKILL.md must start with its name and description between two lines of ---"))
    if len(found[1]) > LONGEST_FRONT_MATTER:
        raise BrokenSkill(tr("the front matter of SKILL.md is longer than 16 KB"))
    # Text copied from a web page, or typed in Chinese, has spaces that YAML takes for letters.
    return _manifest(re.sub("[\u00a0\u3000]", " ", found[1])), text[found.end() :].strip()


@lru_cache(maxsize=1024)
def _manifest(front_matter: str) -> Manifest:
    try:
        return Manifest.model_validate(_fields(front_matter))
    except RecursionError:
        raise BrokenSkill(tr("the front matter of SKILL.md is nested too deeply")) from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        if problem["type"] == "missing":
            raise BrokenSkill(tr("the front matter of SKILL.md has no description")) from None
        raise BrokenSkill(
            tr("{key} in SKILL.md is wrong: {cause}", key=dotted(problem["loc"]), cause=problem["msg"])
        ) from None


def _fields(front_matter: str) -> dict[str, Any]:
    import yaml

    metadata = None
    if found := JSON5_METADATA.search(front_matter):
        # What is not JSON5 may still be YAML in braces.
        metadata, error, end = json5.parse(front_matter, start=found.end(), consume_trailing=False)
        if not error:
            front_matter = front_matter[: found.start()] + front_matter[end:]
    try:
        fields = yaml.load(PROSE.sub(r"\1: >-\n ", front_matter), yaml.BaseLoader) or {}
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.buffer.splitlines()[mark.line].strip("\0 ") if mark else ""
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        if line:
            problem = tr(
                "the front matter of SKILL.md is not valid YAML near {line!r}: {cause}",
                line=line[:60],
                cause=cause,
            )
        else:
            problem = tr("the front matter of SKILL.md is not valid YAML: {cause}", cause=cause)
        raise BrokenSkill(problem) from None
    if not isinstance(fields, dict):
        raise BrokenSkill(tr("the front matter of SKILL.md must be lines of key: value"))
    if isinstance(fields.get("metadata"), str):
        with suppress(ValueError):
            metadata = json5.loads(fields["metadata"])
    return fields if metadata is None else fields | {"metadata": metadata}
