"""What an import tells its user at the end. It names secrets, and never holds one."""

from dataclasses import dataclass, field


@dataclass
class ImportReport:
    source: str
    home: str
    dry_run: bool
    agents: list[str] = field(default_factory=list)
    bots: list[str] = field(default_factory=list)
    bindings: int = 0
    paired_people: int = 0
    owners: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    """From here on, the counts are of what this run added."""
    files: int = 0
    skills: int = 0
    jobs: int = 0
    sessions: int = 0
    messages: int = 0
    converted: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    behaviour: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    switching: list[str] = field(default_factory=list)

    def text(self) -> str:
        came = [
            f"Agents: {_named(self.agents)}",
            f"Telegram bots: {_named(self.bots)}; bindings: {self.bindings}; paired people: {self.paired_people}",
            f"Owner: {_named(self.owners)}",
            f"New secrets and variables in .env: {_named(self.secrets)}",
            f"New or updated files: {self.files:,}; skills among them: {self.skills}",
            f"New jobs: {self.jobs}",
            f"Conversations: {self.sessions:,}, with {self.messages:,} new messages",
        ]
        sections = {
            "Would come over" if self.dry_run else "Came over": came,
            "Converted": self.converted,
            "Not supported, and left out": self.unsupported,
            "What works differently": self.behaviour,
            "Needs your attention": self.problems,
            "Switching": self.switching,
        }
        head = "Dry run: nothing was written. It would import" if self.dry_run else "Imported"
        blocks = ("\n  - ".join((title, *dict.fromkeys(lines))) for title, lines in sections.items() if lines)
        return "\n\n".join((f"{head} {self.source} into {self.home}.", *blocks))


def _named(names: list[str]) -> str:
    return ", ".join(names) or "none"
