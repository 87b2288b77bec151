"""Who is in each team, and what each may use."""

from dataclasses import dataclass
from typing import Any, Literal

from clawbus_common.text.i18n import translatable, translate

HISTORY_LIMIT = 20
NOTES = ("group:fs", "group:memory")
DELEGATION_TOOLS = ("sessions_spawn", "subagents")
SPECIALISTS = ("planner", "research", "coding", "qa")


@dataclass(frozen=True)
class Role:
    """One agent of a ready-made team."""

    id: str
    tier: Literal["low", "mid", "high"]
    description: str
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    """For main, which must keep the tools that the owner adds, such as those of MCP servers."""
    delegates_to: tuple[str, ...] = ()

    def settings(self, language: str) -> dict[str, Any]:
        """Returns the role's keys for its entry in `agents.list`."""
        return {
            "description": translate(language, self.description),
            "model": f"tier/{self.tier}",
            "historyLimit": HISTORY_LIMIT,
            "tools": {"allow": list(self.allow)} if self.allow else {"deny": list(self.deny)},
        }


SEVEN = (
    Role(
        "main",
        "low",
        translatable("Talks with the user, and grades each request."),
        deny=("group:runtime", "group:web"),
        delegates_to=("ceo", *SPECIALISTS),
    ),
    Role(
        "ceo",
        "mid",
        translatable("Takes complex work that needs several specialists, and returns it checked."),
        allow=(*NOTES, *DELEGATION_TOOLS),
        delegates_to=("coordinator",),
    ),
    Role(
        "coordinator",
        "low",
        translatable("Splits decided work among the specialists, and gathers the results."),
        allow=(*NOTES, *DELEGATION_TOOLS),
        delegates_to=SPECIALISTS,
    ),
    Role("planner", "mid", translatable("Plans and architecture."), allow=NOTES),
    Role(
        "research",
        "high",
        translatable("Searches the web and compares options."),
        allow=(*NOTES, "group:web"),
    ),
    Role(
        "coding",
        "high",
        translatable("Writes code and runs commands."),
        allow=(*NOTES, "group:runtime"),
    ),
    Role("qa", "mid", translatable("Checks and tests finished work."), allow=(*NOTES, "group:runtime")),
)

TRIO = (
    Role(
        "main",
        "mid",
        translatable("Reviews work, and alone writes shared memory and the decision log."),
        deny=("group:runtime",),
        delegates_to=("work", "study"),
    ),
    Role(
        "work",
        "high",
        translatable("Working tasks, code, commands and automation."),
        allow=(*NOTES, "group:runtime", "group:web", "sessions_send", "message", "cron"),
    ),
    Role(
        "study",
        "mid",
        translatable("Study plans, lessons and exercises."),
        allow=(*NOTES, "group:web", "sessions_send", "message", "cron"),
    ),
)

TEAMS = {"trio": TRIO, "seven": SEVEN}
