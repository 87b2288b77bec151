"""Lets the code that offers things talk to the owner."""

import sys

import typer

from clawbus.output import harmless, note


class Terminal:
    """Tells and asks on standard error."""

    @property
    def can_ask(self) -> bool:
        return sys.stdin.isatty()

    def tell(self, text: str) -> None:
        note(text)

    def confirm(self, question: str) -> bool:
        return typer.confirm(harmless(question), err=True)

    def ask_secret(self, question: str) -> str:
        return str(typer.prompt(question, "", hide_input=True, show_default=False, err=True)).strip()
