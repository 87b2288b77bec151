"""What an import tells its user at the end. It names secrets, and never holds one."""

from dataclasses import dataclass, field

from clawbus_common.text.i18n import tr


@dataclass
class ImportReport:
    """What an import brought, converted and left out. `--json` prints these fields."""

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
    granted: list[str] = field(default_factory=list)
    offers: list[str] = field(default_factory=list)
    switching: list[str] = field(default_factory=list)

    def text(self) -> str:
        """Returns the report for a person to read."""
        came = [
            tr("Agents: {agents}", agents=_named(self.agents)),
            tr(
                "Telegram bots: {bots}; bindings: {bindings}; paired people: {paired_people}",
                bots=_named(self.bots),
                bindings=self.bindings,
                paired_people=self.paired_people,
            ),
            tr("Owner: {owners}", owners=_named(self.owners)),
            tr("New secrets and variables in .env: {secrets}", secrets=_named(self.secrets)),
            tr(
                "New or updated files: {files:,}; skills among them: {skills}",
                files=self.files,
                skills=self.skills,
            ),
            tr("New jobs: {jobs}", jobs=self.jobs),
            tr(
                "Conversations: {sessions:,}, with {messages:,} new messages",
                sessions=self.sessions,
                messages=self.messages,
            ),
        ]
        sections = {
            tr("Would come over") if self.dry_run else tr("Came over"): came,
            tr("Converted"): self.converted,
            tr("Not supported, and left out"): self.unsupported,
            tr("What works differently"): self.behaviour,
            tr("Needs your attention"): self.problems,
            tr("Granted"): self.granted,
            tr("Waiting for your yes"): self.offers,
            tr("Switching"): self.switching,
        }
        head = (
            tr(
                "Dry run: nothing was written. It would import {source} into {home}.",
                source=self.source,
                home=self.home,
            )
            if self.dry_run
            else tr("Imported {source} into {home}.", source=self.source, home=self.home)
        )
        blocks = ("\n  - ".join((title, *dict.fromkeys(lines))) for title, lines in sections.items() if lines)
        return "\n\n".join((head, *blocks))


def _named(names: list[str]) -> str:
    return ", ".join(names) or tr("none")
