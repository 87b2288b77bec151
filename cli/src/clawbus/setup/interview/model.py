"""Asks for a provider, a model and a key, and tries them."""

import asyncio
import itertools
import re
from collections.abc import Mapping
from dataclasses import replace

from clawbus.output import note
from clawbus.settings.presets import OLLAMA_URL, OLLAMA_WINDOW, PRESETS, Preset
from clawbus.setup.interview.answers import ChosenModel, ExistingHome, Flags
from clawbus.setup.interview.dialogue import BadAnswer, Dialogue
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.models import Provider
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr, translatable
from clawbus_common.text.redaction import Redactor
from clawbus_runner.public import DEFAULT_MODEL, Cause, Refusal, key_variable, try_keys

KEEP = "keep"
KEY = re.compile(r"[!-~]{1,4096}")
UNUSABLE = translatable("The model cannot be used.")
HEADLINES: dict[Cause, str] = {
    "key": translatable("The key was refused."),
    "key_limit": translatable("The key is at its limit."),
    "credit": translatable("The account has no credit."),
    "quota": translatable("The quota is used up."),
    "region": translatable("This region is blocked."),
    "account": translatable("The account cannot be used."),
    "permission": translatable("The key lacks permission."),
    "address": translatable("The address is wrong."),
    "firewall": translatable("The request was blocked."),
    "certificate": translatable("The connection is not trusted."),
    "proxy": translatable("The proxy failed."),
    "network": translatable("The provider did not answer."),
    "busy": translatable("The provider is busy."),
    "outage": translatable("The provider did not answer."),
}


def choose_model(
    dialogue: Dialogue, existing: ExistingHome, flags: Flags, *, check: bool
) -> ChosenModel | None:
    """Asks for the model until one works.

    `None` keeps the home's model, or leaves a new home's to the keys in the environment.
    """
    name = flags.provider or ("custom" if flags.base_url and not dialogue.can_ask else None)
    if not (name or dialogue.can_ask) and (flags.model or flags.api_key or flags.region):
        raise ClawbusError(
            tr("Say whose model or key it is, with --provider {names}.", names="|".join(PRESETS))
        )
    while (name := name or _ask_provider(dialogue, existing)) != KEEP:
        if name == "local":
            return _local(existing, flags)
        chosen = _details(dialogue, existing, name, flags)
        if tried := _with_key(dialogue, existing, PRESETS[name], chosen, flags.api_key, check=check):
            return tried
        # What was given for one provider, its key above all, must not go to the next.
        name, flags = None, replace(flags, model=None, api_key=None, base_url=None, region=None)
    return None


def _ask_provider(dialogue: Dialogue, existing: ExistingHome) -> str:
    if not dialogue.can_ask:
        return KEEP
    labels = {name: tr(preset.label) for name, preset in PRESETS.items()}
    found = [name for name, preset in PRESETS.items() if _known_key(existing, preset.provider)]
    for name in found:
        labels[name] = tr("{labels} (a key was found)", labels=labels[name])
    default = found[0] if found else "local"
    if not existing.is_new:
        model = next(iter(existing.config.model_chain(existing.config.agents.default)), "")
        labels[KEEP], default = tr("Keep {model}", model=model), KEEP
    return dialogue.choose(tr("Whose model should answer?"), labels, default)


def _known_key(existing: ExistingHome, provider: str) -> str | None:
    listed = existing.config.models.providers.get(provider)
    return (listed and listed.api_key) or existing.environment.get(key_variable(provider))


def _local(existing: ExistingHome, flags: Flags) -> ChosenModel:
    if flags.api_key or flags.base_url:
        raise ClawbusError(
            tr("The local model takes no key or address. For a server, use --provider custom.")
        )
    if "local" in existing.config.models.providers:
        raise ClawbusError(
            tr("models.providers.local hides the local model. Give that provider another name.")
        )
    return ChosenModel("local", (flags.model or DEFAULT_MODEL).removeprefix("local/"))


def _details(dialogue: Dialogue, existing: ExistingHome, name: str, flags: Flags) -> ChosenModel:
    def address(text: str) -> str:
        if not re.fullmatch(r"https?://[^\s/@?#]+[^\s?#]*", text) or "@" in text:
            raise BadAnswer(
                tr("Give the address (--base-url) like http://192.168.1.5:8000/v1, with no key in it.")
            )
        return text.rstrip("/").removesuffix("/chat/completions")

    def model_id(text: str) -> str:
        if not re.fullmatch(r"\S{1,200}", text):
            raise BadAnswer(tr("Give the model's name (--model) as the provider lists it."))
        # OpenRouter has models of its own, such as openrouter/auto.
        return text if name == "openrouter" and text.count("/") == 1 else text.removeprefix(f"{provider}/")

    preset, listed = PRESETS[name], existing.config.models.providers
    saved_url = listed[preset.provider].base_url if preset.provider in listed else None
    if flags.base_url:
        url: str | None = address(flags.base_url)
    elif not preset.keys_at:
        usual = saved_url or (OLLAMA_URL if name == "ollama" else None)
        url = dialogue.ask(tr("Address"), usual, address)
    elif preset.regions and (flags.region or not saved_url):
        url = preset.regions[flags.region or _ask_region(dialogue, existing, preset)]
    else:
        url = saved_url
    provider = _name_for(listed, url) if name == "custom" else preset.provider
    if flags.model:
        return ChosenModel(provider, model_id(flags.model), url)
    # Someone who comes back with a new key keeps the model that they chose.
    in_use = existing.config.agents.defaults.model.primary or ""
    offered = in_use.partition("/")[2] if in_use.startswith(f"{provider}/") else preset.model
    return ChosenModel(provider, dialogue.ask(tr("Model"), offered, model_id), url)


def _ask_region(dialogue: Dialogue, existing: ExistingHome, preset: Preset) -> str:
    labels = {
        "china": tr("Mainland China"),
        "international": tr("International"),
    }
    default = "china" if dialogue.language == "zh" else "international"
    if not existing.is_new and _known_key(existing, preset.provider):
        default = next(region for region, url in preset.regions.items() if url is None)
    return dialogue.choose(tr("Where was the key issued?"), labels, default)


def _name_for(listed: Mapping[str, Provider], url: str | None) -> str:
    """Names a custom provider. Each address is a provider of its own, so that none gets another's key."""
    names = (f"custom{number if number > 1 else ''}" for number in itertools.count(1))
    return next(name for name in names if name not in listed or listed[name].base_url == url)


def _with_key(
    dialogue: Dialogue,
    existing: ExistingHome,
    preset: Preset,
    chosen: ChosenModel,
    key: str | None,
    *,
    check: bool,
) -> ChosenModel | None:
    """Gets a key for the model, and tries it. `None` goes back to the list of providers."""
    known = _known_key(existing, chosen.provider)
    if not key and known:
        key = dialogue.secret(tr("API key, or Enter for the one found")) or known
    elif not key and preset.provider == "custom":
        key = dialogue.secret(tr("API key, or Enter if it needs none"))
    elif not key and preset.keys_at:
        if not dialogue.can_ask:
            raise ClawbusError(
                tr("Give the key with --api-key, or in {variable}.", variable=key_variable(preset.provider))
            )
        dialogue.say(tr("Keys come from {keys_at}.", keys_at=preset.keys_at))
        if not (key := _ask_key(dialogue)):
            return None
    while refusal := _try(dialogue, existing, chosen := replace(chosen, key=key or None), check=check):
        problem = f"{tr(HEADLINES.get(refusal.cause, UNUSABLE))} {_detail(refusal)}".strip()
        if not dialogue.can_ask:
            raise ClawbusError(
                tr("Nothing was saved. {problem} To save it untried, add --no-check.", problem=problem)
            )
        note(problem)
        if refusal.cause == "key":
            if not (key := _ask_key(dialogue)):
                return None
        elif (step := _ask_next_step(dialogue, refusal)) != "retry":
            return chosen if step == "save" else None
    return chosen


def _detail(refusal: Refusal) -> str:
    if refusal.cause != "key":
        return refusal.reason[:1].upper() + refusal.reason[1:]
    # Only the provider's own words: ours point to a config that is not written yet.
    return f"({refusal.said})" if refusal.said else ""


def _ask_key(dialogue: Dialogue) -> str:
    return dialogue.secret(tr("API key, or Enter to go back"))


def _ask_next_step(dialogue: Dialogue, refusal: Refusal) -> str:
    labels = {
        "back": tr("Choose the provider and model again"),
        "retry": tr("Try again"),
        "save": tr("Save it anyway"),
    }
    return dialogue.choose(tr("What now?"), labels, "back")


def _try(dialogue: Dialogue, existing: ExistingHome, chosen: ChosenModel, *, check: bool) -> Refusal | None:
    if chosen.key and not KEY.fullmatch(chosen.key):
        hint = tr("A key has no spaces, and only ASCII.")
        if not check and not dialogue.can_ask:
            raise ClawbusError(tr("That is not a key. {hint}", hint=hint))
        return Refusal("key", hint, hint)
    if not check:
        return None
    dialogue.say(tr("Trying {ref}…", ref=chosen.ref))
    refusal = asyncio.run(try_keys(_Unsaved(existing, chosen), [chosen.ref]))[chosen.ref]
    if not refusal:
        dialogue.say(tr("It answers."))
    return refusal


class _Unsaved(LiveConfig):
    """The home as it would be with this model, held in memory so that a wrong key never reaches the disk."""

    def __init__(self, existing: ExistingHome, chosen: ChosenModel) -> None:
        self.home = existing.home
        self.redactor = Redactor({chosen.key or ""})
        self._existing = existing
        models = existing.config.models
        provider, model = models.lookup(chosen.ref)
        if chosen.provider == "ollama" and not model.context_window:
            model = model.model_copy(update={"context_window": OLLAMA_WINDOW})
        changes = {"base_url": chosen.base_url, "api_key": chosen.key, "models": [model]}
        providers = {chosen.provider: provider.model_copy(update=changes)}
        self._config = Config(models=models.model_copy(update={"providers": providers}))

    @property
    def current(self) -> Config:
        return self._config

    @property
    def environment(self) -> Mapping[str, str]:
        return self._existing.environment
