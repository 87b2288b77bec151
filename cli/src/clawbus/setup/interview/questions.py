"""The questions in their order. A flag answers its question, and nothing here writes."""

import math
from contextlib import suppress
from dataclasses import astuple
from zoneinfo import available_timezones

from clawbus.language import locale_language
from clawbus.setup.interview.answers import Answers, ExistingHome, Flags
from clawbus.setup.interview.dialogue import BadAnswer, Dialogue
from clawbus.setup.interview.model import choose_model
from clawbus.setup.interview.telegram import choose_bot
from clawbus.setup.new_home import desktop_folder
from clawbus_common.config.loading import load, read_environment
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.base import zone_named
from clawbus_common.config.source import Key
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

NO_LIMIT = ("none", "不限")
CHINA = ("beijing", "asia/beijing", "china", "北京", "北京时间", "上海", "中国")


def read_existing_home(home: Home) -> ExistingHome:
    """Reads the home's config, or the defaults if it has none."""
    if home.config_file.exists():
        loaded = load(home)
        return ExistingHome(home, False, loaded.config, loaded.environment)
    environment = read_environment(home)
    return ExistingHome(
        home, True, Config.model_validate({"language": locale_language(environment)}), environment
    )


def gather(dialogue: Dialogue, existing: ExistingHome, flags: Flags, *, check: bool) -> Answers:
    """Asks what the flags leave open, and returns the answers."""
    # Flags on a home that is set up are a change to it, and not a wish to go through everything again.
    ask_all = dialogue.can_ask and (existing.is_new or all(flag is None for flag in astuple(flags)))
    # First, so that a slip in a flag costs no answers and no request.
    settings: dict[Key, object] = {}
    if flags.timezone is not None:
        settings["agents", "defaults", "userTimezone"] = _zone(flags.timezone)
    if flags.budget is not None:
        settings["budget", "dailyUsd"] = _dollars(flags.budget)

    if ask_all and not flags.language:
        dialogue.language = dialogue.choose(
            "Language / 语言", {"en": "English", "zh": "中文"}, dialogue.language
        )
    if ask_all:
        dialogue.say(
            tr("\nEnter takes what is in brackets. Nothing is saved until the end, so Ctrl-C is safe.")
        )
    about_model = any((flags.provider, flags.model, flags.api_key, flags.base_url, flags.region))
    model = choose_model(dialogue, existing, flags, check=check) if ask_all or about_model else None
    team = flags.team or (_ask_team(dialogue, existing) if ask_all else "solo")
    bot = choose_bot(dialogue, existing, flags, offer=ask_all)
    if ask_all and flags.timezone is None:
        settings |= _ask_zone(dialogue, existing)
    if ask_all and flags.budget is None:
        settings |= _ask_budget(dialogue, existing)
    desktop = flags.desktop
    if ask_all and desktop is None and not existing.config.terminals.output_dirs:
        desktop = _ask_desktop(dialogue, existing)
    return Answers(
        dialogue.language,
        model,
        None if team == "solo" else team,
        bot,
        settings,
        desktop_folder() if desktop else None,
    )


def _ask_team(dialogue: Dialogue, existing: ExistingHome) -> str:
    labels = {
        "solo": tr("One assistant") if existing.is_new else tr("Keep the agents as they are"),
        "trio": tr("Three: a companion, work and study"),
        "seven": tr("Seven: a front desk, two leads, planning, research, coding and QA"),
    }
    return dialogue.choose(tr("Which team?"), labels, "solo")


def _ask_zone(dialogue: Dialogue, existing: ExistingHome) -> dict[Key, object]:
    now = "UTC"
    # The machine's zone may have no name, as with TZ=CST-8.
    with suppress(ValueError, LookupError):
        now = zone_named(str(existing.config.timezone)).key
    print()
    zone = dialogue.ask(
        tr("Time zone, for reminders and budgets"),
        now,
        _zone,
    )
    return {("agents", "defaults", "userTimezone"): zone} if existing.is_new or zone != now else {}


def _zone(answer: str) -> str:
    """Takes a zone's name in any case, or only its city."""
    wanted = answer.strip().lower().replace(" ", "_")
    zones = sorted(available_timezones() - {"localtime"})
    spellings = {zone.rpartition("/")[2].lower(): zone for zone in reversed(zones)}
    spellings |= {zone.lower(): zone for zone in zones} | dict.fromkeys(CHINA, "Asia/Shanghai")
    # Etc/GMT+8 is eight hours behind GMT, the opposite of what anyone who types GMT+8 means.
    if wanted not in spellings or wanted.startswith(("gmt+", "gmt-")):
        raise BadAnswer(tr("That is not a time zone. Write one such as Asia/Shanghai or Europe/Berlin."))
    return spellings[wanted]


def _ask_budget(dialogue: Dialogue, existing: ExistingHome) -> dict[Key, object]:
    now = existing.config.budget.daily_usd
    print()
    dollars = dialogue.ask(
        tr("The most to spend in a day, in US dollars"),
        tr("none") if now is None else str(now).removesuffix(".0"),
        _dollars,
    )
    return {} if dollars == now else {("budget", "dailyUsd"): dollars}


def _dollars(answer: str) -> float | None:
    if answer.strip().lower() in (*NO_LIMIT, tr("none")):
        return None
    with suppress(ValueError):
        dollars = float(answer.strip().strip("$").removesuffix("美元"))
        if math.isfinite(dollars) and dollars >= 0:
            return int(dollars) if dollars.is_integer() else dollars
    raise BadAnswer(tr("A budget is a number of dollars, such as 2.5, or `none` for no limit."))


def _ask_desktop(dialogue: Dialogue, existing: ExistingHome) -> bool:
    folder = desktop_folder()
    question = tr(
        "May tasks from voice terminals and MCP clients put their files in {folder}?", folder=folder
    )
    # On a second run, Enter must not turn an earlier no into a yes.
    return dialogue.confirm(question, default=existing.is_new)
