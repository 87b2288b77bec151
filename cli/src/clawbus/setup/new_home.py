"""Makes whatever a home is missing, and overwrites nothing."""

import json
import secrets
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from string import Template

import dotenv

from clawbus.language import locale_language
from clawbus.output import note
from clawbus.settings.presets import MODEL_FOR_KEY
from clawbus_common.config.editing import editing
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import GATEWAY_TOKEN_VARIABLE, read_environment
from clawbus_common.home import durable
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import DEFAULT_MODEL, FALLBACK_MODEL, prepare_workspace

LOCAL_MODELS = {"primary": f"local/{DEFAULT_MODEL}", "fallbacks": [f"local/{FALLBACK_MODEL}"]}


def prepare_home(home: Home, language: str | None = None, *, model: str | None = None) -> LiveConfig:
    """Makes the home's config, tokens and workspaces where they are missing, and loads the config.

    `language` and `model` are for a new config. Left out, they follow the environment.
    """
    durable.make_folder(home.root, 0o700)
    prepare_bus_token(home)
    if not home.config_file.exists():
        _write_first_config(home, language, model)
    if not (ignore_file := home.root / ".gitignore").exists():
        durable.create(
            ignore_file, files("clawbus.setup").joinpath("home.gitignore").read_text(encoding="utf-8")
        )
    config = LiveConfig(home)
    if not config.current.gateway.auth.token:
        save_secret(home, GATEWAY_TOKEN_VARIABLE, _new_token())
    for agent in config.current.agents.all:
        prepare_workspace(config.current, home, agent)
    return config


def prepare_bus_token(home: Home) -> None:
    """Writes the broker's token, unless there is one."""
    durable.make_folder(home.run, 0o700)
    # A broker that is given an empty token lets anyone in.
    if not (home.bus_token_file.exists() and home.bus_token_file.read_text().strip("\0 \n")):
        durable.write(home.bus_token_file, _new_token())


def desktop_folder() -> str:
    """Returns the desktop folder, which Linux names in the user's language."""
    names = ("Desktop", "桌面")
    return f"~/{next((name for name in names if (Path.home() / name).is_dir()), names[0])}"


def allow_output(home: Home, folder: str, *, unless_set: bool = False) -> None:
    """Adds a folder to `terminals.outputDirs`."""
    key = ("terminals", "outputDirs")
    with editing(home) as edit:
        if not (unless_set and edit.get(key) is not None):
            edit.append(key, folder)


def save_secret(home: Home, name: str, value: str) -> None:
    """Sets a variable in `.env`, even while there is no valid config."""
    home.env_file.touch(mode=0o600)
    dotenv.set_key(
        home.env_file,
        name,
        value,
        quote_mode="never" if value.isprintable() and " " not in value else "always",
    )
    durable.sync(home.env_file)
    durable.sync(home.root)


def _new_token() -> str:
    # NATS reads an unquoted token that starts with a digit as a number.
    return f"cb{secrets.token_hex(24)}"


def _write_first_config(home: Home, language: str | None, model: str | None) -> None:
    environment = read_environment(home)
    choice = {"primary": model} if model else _model_from(environment, home)
    template = Template(files("clawbus.setup").joinpath("first_config.json5").read_text(encoding="utf-8"))
    text = template.substitute(model=json.dumps(choice), language=language or locale_language(environment))
    durable.write(home.config_file, text)


def _model_from(environment: Mapping[str, str], home: Home) -> Mapping[str, object]:
    for variable, ref in MODEL_FOR_KEY.items():
        if variable in environment:
            # The gateway may later be started from a shell that lacks the key.
            save_secret(home, variable, environment[variable])
            note(
                tr(
                    "Found {variable}, so the model is {ref}. The key is saved in {env_file}.",
                    variable=variable,
                    ref=ref,
                    env_file=home.env_file,
                )
            )
            return {"primary": ref}
    note(
        tr(
            "Found no provider's key, so the model will run on this machine: {primary}.",
            primary=LOCAL_MODELS["primary"],
        )
    )
    return LOCAL_MODELS
