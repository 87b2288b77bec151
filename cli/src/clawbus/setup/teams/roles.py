"""Who is in each team, and what each may use."""

from dataclasses import dataclass
from typing import Any, Literal

HISTORY_LIMIT = 20
NOTES = ("group:fs", "group:memory")
DELEGATION_TOOLS = ("sessions_spawn", "subagents")
SPECIALISTS = ("planner", "research", "coding", "qa")


@dataclass(frozen=True)
class Role:
    id: str
    tier: Literal["low", "mid", "high"]
    en: str
    zh: str
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    """For main, which must keep the tools that the owner adds, such as those of MCP servers."""
    delegates_to: tuple[str, ...] = ()

    def settings(self, language: str) -> dict[str, Any]:
        return {
            "description": self.zh if language == "zh" else self.en,
            "model": f"tier/{self.tier}",
            "historyLimit": HISTORY_LIMIT,
            "tools": {"allow": list(self.allow)} if self.allow else {"deny": list(self.deny)},
        }


SEVEN = (
    Role(
        "main",
        "low",
        "Talks with the user, and grades each request.",
        "与用户对话，给每个请求分级。",
        deny=("group:runtime", "group:web"),
        delegates_to=("ceo", *SPECIALISTS),
    ),
    Role(
        "ceo",
        "mid",
        "Takes complex work that needs several specialists, and returns it checked.",
        "承接需要多位专员的复杂任务，验收后交回。",
        allow=(*NOTES, *DELEGATION_TOOLS),
        delegates_to=("coordinator",),
    ),
    Role(
        "coordinator",
        "low",
        "Splits decided work among the specialists, and gathers the results.",
        "把定下的工作分给专员，并汇总结果。",
        allow=(*NOTES, *DELEGATION_TOOLS),
        delegates_to=SPECIALISTS,
    ),
    Role("planner", "mid", "Plans and architecture.", "方案与架构。", allow=NOTES),
    Role(
        "research",
        "high",
        "Searches the web and compares options.",
        "上网查资料，比较选项。",
        allow=(*NOTES, "group:web"),
    ),
    Role(
        "coding",
        "high",
        "Writes code and runs commands.",
        "写代码，运行命令。",
        allow=(*NOTES, "group:runtime"),
    ),
    Role("qa", "mid", "Checks and tests finished work.", "检查并测试成果。", allow=(*NOTES, "group:runtime")),
)

TRIO = (
    Role(
        "main",
        "mid",
        "Reviews work, and alone writes shared memory and the decision log.",
        "审查成果；共享记忆和决策日志只由它来写。",
        deny=("group:runtime",),
        delegates_to=("work", "study"),
    ),
    Role(
        "work",
        "high",
        "Working tasks, code, commands and automation.",
        "工作任务、代码、命令和自动化。",
        allow=(*NOTES, "group:runtime", "group:web", "sessions_send", "message", "cron"),
    ),
    Role(
        "study",
        "mid",
        "Study plans, lessons and exercises.",
        "学习计划、讲解和练习。",
        allow=(*NOTES, "group:web", "sessions_send", "message", "cron"),
    ),
)

TEAMS = {"trio": TRIO, "seven": SEVEN}
