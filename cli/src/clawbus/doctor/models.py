"""Checks that each model has a provider and a price, and tries those in use and one of each other provider."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from clawbus.doctor.findings import Finding
from clawbus.setup.key_trial import try_keys
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.errors import ClawbusError
from clawbus_common.events.session import Json
from clawbus_runner.models.litellm_setup import import_litellm
from clawbus_runner.models.routes import Routes
from clawbus_runner.models.spellings import through_openrouter
from clawbus_runner.money.prices import price_of

NOTICE = timedelta(days=30)


async def check_models(live: LiveConfig, *, offline: bool) -> list[Finding]:
    config, litellm = live.current, import_litellm()
    findings, first_of_provider, needed = [], dict[str, str](), list[str]()
    in_use = {ref for agent in config.agents.all for ref in config.model_chain(agent)}
    for named in dict.fromkeys(_models_named(config)):
        ref = through_openrouter(named, config.models, live.environment)
        provider = ref.partition("/")[0]
        if provider == "local" and provider not in config.models.providers:
            findings.append(Finding("models", "ok", f"{ref} runs on this machine, for free."))
            continue
        try:
            Routes(litellm).route(ref, config.models)
        except ClawbusError as error:
            findings.append(Finding("models", "error" if named in in_use else "warning", f"{ref}: {error}"))
            continue
        first_of_provider.setdefault(provider, ref)
        needed += [ref] if named in in_use else []
        if ending := _retirement(Routes(litellm).catalogue_entry(ref), config, provider):
            findings.append(Finding("models", "warning", f"{ref} {ending}. Choose a newer model."))
        if price_of(litellm, config.models, ref):
            findings.append(Finding("models", "ok", f"{ref} has a price."))
        else:
            problem = (
                f"{ref} has no known price, so only budget.dailyTokens limits it. "
                f"Check its name, or give it a `cost` in models.providers.{provider}.models."
            )
            findings.append(Finding("models", "warning", problem))
    for agent in config.agents.all:
        if (embedder := config.memory_search(agent).model_ref or "").endswith("/"):
            problem = f"{agent.id} has no embedding model of {embedder[:-1]}. Set memorySearch.model."
            findings.append(Finding("models", "warning", problem))
    if offline:
        return [*findings, Finding("keys", "skipped", "No provider was contacted.")]
    for ref, refusal in (await try_keys(live, [*first_of_provider.values(), *needed])).items():
        if refusal:
            findings.append(
                Finding("keys", "error" if ref in needed else "warning", f"{ref}: {refusal.reason}")
            )
        else:
            findings.append(Finding("keys", "ok", f"{ref} answered."))
    return findings


def _retirement(known: Json, config: Config, provider: str) -> str | None:
    """The catalogue's date is the maker's own, and says nothing of another host."""
    listed, date = config.models.providers.get(provider), known.get("deprecation_date")
    is_the_maker = provider == known.get("litellm_provider") or not (listed and listed.base_url)
    if not (date and is_the_maker) or date > str(datetime.now(UTC).date() + NOTICE):
        return None
    return f"is listed as retired from {date}"


def _models_named(config: Config) -> Iterator[str]:
    """Those that agents answer with come first."""
    names = [*config.known_models, config.budget.downgrade_to, config.agents.defaults.compaction.model]
    names += [config.agents.defaults.heartbeat.model, *(hook.model for hook in config.hooks.values())]
    for agent in config.agents.all:
        hired = config.subagents(agent).model
        names += [agent.budget.downgrade_to, hired.primary, *(hired.fallbacks or ())]
        names += [agent.heartbeat.model] if agent.heartbeat else []
    return (ref for name in names if name for ref in config.models_named(name))
