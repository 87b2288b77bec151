"""Writes the answers into the home, and says what is there now."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from clawbus.output import harmless, note
from clawbus.settings.presets import OLLAMA_WINDOW
from clawbus.settings.validation import validated_editing
from clawbus.setup.interview.answers import Answers, ChosenModel
from clawbus.setup.interview.dialogue import Dialogue
from clawbus.setup.new_home import LOCAL_MODELS, prepare_home
from clawbus.setup.teams.install import install_team
from clawbus.setup.teams.roles import TEAMS
from clawbus.setup.telegram_bot import owners_link, put_bot
from clawbus_common.config.editing import ConfigEdit, literal
from clawbus_common.config.loading import STARTING_ENVIRONMENT, load
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import key_variable


def save(dialogue: Dialogue, home: Home, answers: Answers) -> None:
    """Sets up the home with the answers, and prints what to do next."""
    with _uninterrupted():
        prepare_home(home, answers.language, model=answers.model.ref if answers.model else None)
        with validated_editing(home) as edit:
            if answers.language != edit.loaded().config.language:
                edit.set(("language",), answers.language)
            if answers.model:
                _put_provider(edit, answers.model)
                _put_default_model(edit, answers.model)
            if answers.bot:
                put_bot(edit, home, answers.bot.wanted)
            for key, value in answers.settings.items():
                edit.set(key, value)
            if answers.desktop:
                edit.append(("terminals", "outputDirs"), answers.desktop)
        if answers.team:
            for remark in install_team(home, answers.team, answers.language):
                note(remark)
        _report(dialogue, home, answers)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignores the signals to stop within the block.

    Writing takes a moment, and a Ctrl-C in it would leave half a team.
    """
    signals = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM)
    before = [signal.signal(number, signal.SIG_IGN) for number in signals]
    try:
        yield
    finally:
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)


def _put_provider(edit: ConfigEdit, chosen: ChosenModel) -> None:
    place = ("models", "providers", chosen.provider)
    before = edit.loaded()
    provider, _ = before.config.models.lookup(chosen.ref)
    if chosen.base_url and chosen.base_url != provider.base_url:
        edit.set((*place, "baseUrl"), literal(chosen.base_url))
    elif provider.base_url and not chosen.base_url:
        edit.remove((*place, "baseUrl"))
    if chosen.key and chosen.key != provider.api_key:
        usual = variable = key_variable(chosen.provider)
        if STARTING_ENVIRONMENT.get(usual, chosen.key) != chosen.key:
            # The shell's value would win over the one in .env.
            variable = f"CLAWBUS_{usual}"
        edit.set_variable(variable, chosen.key)
        if variable != usual or edit.get(place) is not None:
            edit.set((*place, "apiKey"), f"${{{variable}}}")
    if chosen.provider == "ollama" and all(model.id != chosen.model_id for model in provider.models):
        edit.append((*place, "models"), {"id": literal(chosen.model_id), "contextWindow": OLLAMA_WINDOW})


def _put_default_model(edit: ConfigEdit, chosen: ChosenModel) -> None:
    key = ("agents", "defaults", "model")
    written = edit.get(key)
    has_own_fallbacks = isinstance(written, dict) and written != LOCAL_MODELS and "fallbacks" in written
    if has_own_fallbacks:
        edit.set((*key, "primary"), literal(chosen.ref))
    elif chosen.ref == LOCAL_MODELS["primary"]:
        edit.set(key, LOCAL_MODELS)
    else:
        edit.set(key, {"primary": literal(chosen.ref)})


def _report(dialogue: Dialogue, home: Home, answers: Answers) -> None:
    config = load(home).config
    model = config.model_chain(config.agents.default)[0]
    if dialogue.can_ask:
        print()
    dialogue.say(tr("{home} is ready, with the model {model}.", home=home.root, model=model))
    if answers.model and answers.model.ref != model:
        agent, ref = config.agents.default.id, answers.model.ref
        dialogue.say(
            tr("{agent} keeps a model of its own. The default one is now {ref}.", agent=agent, ref=ref)
        )
    if answers.bot or (answers.model and answers.model.key):
        dialogue.say(tr("Keys and tokens are in {env_file}.", env_file=home.env_file))
    if answers.team:
        _report_team(dialogue, answers.team)
    if answers.desktop:
        dialogue.say(
            tr("Tasks may put their files in {desktop} (terminals.outputDirs).", desktop=answers.desktop)
        )
    elif not config.terminals.output_dirs:
        dialogue.say(tr("To let tasks from terminals put files on the desktop: `clawbus init --desktop`."))
    if answers.bot and not config.owners:
        dialogue.say(
            tr(
                "To become the bot's owner, open this link within a day and press Start. Show it to "
                "nobody else."
            )
        )
        print(harmless(f"  {owners_link(home, answers.bot.username)}"))
    dialogue.say(
        tr("`clawbus start` opens a chat. `clawbus gateway start` keeps Clawbus running, as a bot needs.")
    )


def _report_team(dialogue: Dialogue, team: str) -> None:
    members = ", ".join(role.id for role in TEAMS[team])
    dialogue.say(tr("The team is {members}.", members=members))
    dialogue.say(tr("Each role uses a tier, which is the default model until you set it in models.tiers."))
    if team == "trio":
        dialogue.say(tr("To give one its own Telegram bot: `clawbus channels add telegram --agent work`."))
