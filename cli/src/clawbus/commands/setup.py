"""The arguments and output of `clawbus init` and `clawbus start`."""

import sys
from typing import Annotated, Literal

import typer

from clawbus.commands.chat import AgentOption, MessageOption, chat
from clawbus.output import note
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr, use_language

ProviderName = Literal[
    "anthropic", "openai", "gemini", "deepseek", "qwen", "kimi", "openrouter", "ollama", "custom", "local"
]


def init(
    *,
    language: Annotated[Literal["en", "zh"] | None, typer.Option(help="Else from LANG.")] = None,
    provider: Annotated[
        ProviderName | None,
        typer.Option(help="`custom` is any OpenAI-compatible address.", case_sensitive=False),
    ] = None,
    model: Annotated[str | None, typer.Option(help="The provider's name for it; else the preset's.")] = None,
    api_key: Annotated[
        str | None, typer.Option(help="Goes to .env. - reads a line of standard input.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(help="For ollama and custom, or another address for a preset.")
    ] = None,
    region: Annotated[
        Literal["china", "international"] | None, typer.Option(help="Where a Qwen or Kimi key was issued.")
    ] = None,
    check: Annotated[bool, typer.Option(help="Try the key with one tiny request.")] = True,
    team: Annotated[
        Literal["solo", "trio", "seven"] | None,
        typer.Option(help="A ready-made team, added to what is there."),
    ] = None,
    telegram: Annotated[bool | None, typer.Option(help="Whether to connect a bot.")] = None,
    telegram_token: Annotated[
        str | None, typer.Option(help="From @BotFather. - reads a line, after the key's.")
    ] = None,
    telegram_owner: Annotated[
        str | None, typer.Option(help="Your numeric id; else you get a link to open.")
    ] = None,
    telegram_proxy: Annotated[
        str | None, typer.Option(help="http://host:port or socks5://host:port.")
    ] = None,
    telegram_api_root: Annotated[str | None, typer.Option(help="A Bot API server of your own.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Asia/Shanghai; else the machine's.")] = None,
    budget: Annotated[str | None, typer.Option(help="Dollars a day, or `none`. A new home has 10.")] = None,
    desktop: Annotated[
        bool | None, typer.Option(help="Let terminals' tasks put files on the desktop.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing, as without a terminal.")] = False,
) -> None:
    """Set up the home, with a few questions. Each has a flag, and what you wrote or set stays."""
    from clawbus.setup.interview.answers import Flags
    from clawbus.setup.interview.dialogue import Dialogue
    from clawbus.setup.interview.questions import gather, read_existing_home
    from clawbus.setup.interview.saving import save
    from clawbus_common.home.paths import Home

    existing = read_existing_home(Home.from_environment())
    can_ask = not yes and sys.stdin.isatty() and sys.stdout.isatty()
    dialogue = Dialogue(language or existing.config.language, can_ask)
    use_language(lambda: dialogue.language)
    try:
        flags = Flags(
            language=language,
            provider=provider,
            model=model,
            api_key=_secret("--api-key", api_key),
            base_url=base_url,
            region=region,
            team=team,
            telegram=telegram,
            telegram_token=_secret("--telegram-token", telegram_token),
            telegram_owner=telegram_owner,
            telegram_proxy=telegram_proxy,
            telegram_api_root=telegram_api_root,
            timezone=timezone,
            budget=budget,
            desktop=desktop,
        )
        answers = gather(dialogue, existing, flags, check=check)
    except (KeyboardInterrupt, EOFError):
        note(tr("\nStopped. Nothing was saved."))
        raise typer.Exit(130) from None
    save(dialogue, existing.home, answers)


def _secret(option: str, given: str | None) -> str | None:
    from getpass import getpass

    from clawbus.setup.interview.dialogue import as_pasted

    if given is None:
        return None
    if given == "-":
        given = getpass(f"{option}: ") if sys.stdin.isatty() else sys.stdin.readline()
    if not (secret := as_pasted(given)):
        raise ClawbusError(tr("{option} is empty.", option=option))
    return secret


def start(message: MessageOption = None, agent: AgentOption = None) -> None:
    """Set up if need be, and chat. Unless a gateway is running, one runs for as long as the chat."""
    from clawbus.host.temporary_gateway import temporary_gateway
    from clawbus.setup.new_home import prepare_home
    from clawbus_common.home.paths import Home

    with temporary_gateway(prepare_home(Home.from_environment())):
        chat(message, agent)
