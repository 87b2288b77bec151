"""What an agent's prompt has only in part, in words for the owner."""

from collections.abc import Sequence
from dataclasses import dataclass

from clawbus_common.config.sections.agents import AgentDefaults
from clawbus_common.events.session import ModelSpec

SKILLS, TOOLS, OF_GUESTS = "Skills", "Tools", "Guests"
MOST_NAMED = 30


@dataclass(frozen=True)
class Cut:
    part: str
    """A file's name, or a section's."""
    en: str
    zh: str
    """Each is what follows the agent's name."""
    for_any_model: bool = False


def over_cap(name: str, length: int, cap: int, defaults: AgentDefaults) -> Cut:
    key = "bootstrapMaxChars" if cap == defaults.bootstrap_max_chars else "bootstrapTotalMaxChars"
    return Cut(
        name,
        f"{name} is too long, so its middle is cut from the prompt: {cap:,} of {length:,} characters fit. "
        f"Shorten it, or raise agents.defaults.{key}.",
        f"{name} 太长，放进提示词时中间被截掉了：{length:,} 个字符只放得下 {cap:,} 个。"
        f"请精简它，或调高 agents.defaults.{key}。",
        for_any_model=True,
    )


def over_window(name: str, model: ModelSpec) -> Cut:
    en, zh = ("The skill list", "技能列表") if name == SKILLS else (name, name)
    return Cut(
        name,
        f"{en} is cut to fit the context window of {model.ref}. Shorten it, or use a model with a larger window.",
        f"为了放进 {model.ref} 的上下文窗口，{zh} 被截断了。请精简它，或改用窗口更大的模型。",
    )


def unreadable(name: str, problem: str) -> Cut:
    return Cut(
        name, f"{name} is not wholly in the prompt. {problem}", f"{name} 没有完整放进提示词。{problem}", True
    )


def of_guests(cut: Cut) -> Cut:
    return Cut(
        OF_GUESTS,
        f"In the folder of a guest or a group, under audiences/: {cut.en}",
        f"audiences/ 下某位访客或某个群的 {cut.zh}",
    )


def of_skills(total: int, left_out: Sequence[str], longest: int) -> Cut:
    en = f"The skill list is too long for the prompt, so descriptions are cut at {longest} characters"
    zh = f"技能列表太长，每条描述只保留了 {longest} 个字符"
    if left_out:
        en += f", and {len(left_out)} of {total} skills are left out: {_named(left_out)}"
        zh += f"，{total} 个技能中有 {len(left_out)} 个没有列出：{_named(left_out)}"
    return Cut(
        SKILLS,
        f"{en}. Remove some, or choose with the agent's `skills` in the config.",
        f"{zh}。请删掉一些，或在配置里用该智能体的 `skills` 来挑选。",
        for_any_model=True,
    )


def of_tools(kept: int, left_out: Sequence[str], model: str, *, by_count: bool) -> Cut:
    en = f"takes at most {kept} tools" if by_count else f"has room for only {kept} tools"
    zh = f"最多接受 {kept} 个工具" if by_count else f"的上下文只放得下 {kept} 个工具"
    return Cut(
        TOOLS,
        f"{model} {en}, so {len(left_out)} are left out: {_named(left_out)}. "
        "/tools lists them all. Choose with an MCP server's toolFilter, or with tools.deny.",
        f"{model} {zh}，所以有 {len(left_out)} 个没有提供：{_named(left_out)}。"
        "/tools 会列出全部。可以用 MCP 服务器的 toolFilter 或 tools.deny 来挑选。",
    )


def _named(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:MOST_NAMED]) + (", …" if len(names) > MOST_NAMED else "")
