"""The arguments and output of `clawbus config`."""

import json
from typing import Annotated

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.text.i18n import tr

app = typer.Typer(help="Read, change and check clawbus.json.", no_args_is_help=True)

KeyArgument = Annotated[str, typer.Argument(help="Such as gateway.port or agents.list.main.model.")]


@app.command()
def get(
    key: Annotated[str, typer.Argument(help="Such as gateway.port. Without it, the whole config.")] = "",
    show_secrets: Annotated[bool, typer.Option("--show-secrets", help="Print keys and tokens too.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print a setting, or its default if it is not set."""
    from clawbus.settings.reading import read_setting
    from clawbus_common.home.paths import Home

    value = read_setting(Home.from_environment(), key, show_secrets=show_secrets)
    if as_json:
        print_json(value)
    else:
        print(harmless(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)))


@app.command(
    "set",
    # A group's id starts with a minus sign.
    context_settings={"ignore_unknown_options": True},
)
def set_(
    key: KeyArgument,
    value: Annotated[str, typer.Argument(help="Text or JSON5. - reads standard input.")],
    as_json: JsonFlag = False,
) -> None:
    """Change a setting, if the result is valid. Comments are kept, and a key or token goes to .env."""
    import sys

    from clawbus.settings.changing import set_setting
    from clawbus_common.home.paths import Home

    text = sys.stdin.read().strip() if value == "-" else value
    key, notes = set_setting(Home.from_environment(), key, text)
    _report(tr("Set {key}.", key=key), key, notes, as_json=as_json)


@app.command()
def unset(key: KeyArgument, as_json: JsonFlag = False) -> None:
    """Remove a setting, so that its default holds."""
    from clawbus.settings.changing import unset_setting
    from clawbus_common.home.paths import Home

    key, notes = unset_setting(Home.from_environment(), key)
    _report(tr("Removed {key}.", key=key), key, notes, as_json=as_json)


@app.command()
def validate(as_json: JsonFlag = False) -> None:
    """Check the config, and give the file, line, key and fix of each fault."""
    from clawbus.settings.validation import validated
    from clawbus_common.config.loading import InvalidConfig
    from clawbus_common.config.source import ConfigError, dotted
    from clawbus_common.home.paths import Home

    home = Home.from_environment()
    try:
        warnings = validated(home)
    except ConfigError as error:
        if as_json:
            problems = [
                {"file": str(each.file), "line": each.line, "key": dotted(each.key), "message": each.message}
                for each in (error.problems if isinstance(error, InvalidConfig) else ())
            ]
            print_json({"valid": False, "error": str(error), "problems": problems})
        raise
    if as_json:
        print_json({"valid": True, "warnings": warnings})
        return
    for warning in warnings:
        note(tr("Warning: {warning}", warning=warning))
    print(tr("{config_file} is valid.", config_file=home.config_file))


@app.command()
def schema(as_json: JsonFlag = True) -> None:
    """Print the config's JSON Schema, for an editor."""
    from clawbus_common.config.keys import SCHEMA_FILE

    print(SCHEMA_FILE.read_text(encoding="utf-8"), end="")


def _report(headline: str, key: str, notes: list[str], *, as_json: bool) -> None:
    if as_json:
        print_json({"key": key, "notes": notes})
        return
    print(harmless(headline))
    for line in notes:
        note(line)
