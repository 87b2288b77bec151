"""The arguments and output of `clawbus chat`."""

from typing import Annotated

import typer

MessageOption = Annotated[
    str | None, typer.Option("--message", "-m", help="Send one message, and print the answer.")
]
AgentOption = Annotated[str | None, typer.Option("--agent", help="The agent; the default one if left out.")]
SessionOption = Annotated[
    str | None, typer.Option("--session", help="A session's key or name; `main` if left out.")
]


def chat(message: MessageOption = None, agent: AgentOption = None, session: SessionOption = None) -> None:
    """Talk to an agent."""
    from clawbus.chat.modes import run_chat
    from clawbus.host.attach import with_log

    with_log(lambda config, log: run_chat(config, log, message, agent, session))
